//! llguidance's matcher, over a vocabulary and an encoder that C++ supplies.

use std::slice;
use std::sync::Arc;

use llguidance::toktrie::{TokEnv, TokRxInfo, TokTrie, TokenizerEnv};
use llguidance::{Matcher, ParserFactory};

use crate::{Bytes, answer};

/// Writes at most `text.size` tokens that spell the text, and returns how many.
type Encode = extern "C" fn(context: usize, text: &Bytes, tokens: *mut u32) -> usize;

struct Vocabulary {
    trie: TokTrie,
    encode: Encode,
    context: usize,
}

impl TokenizerEnv for Vocabulary {
    fn tok_trie(&self) -> &TokTrie {
        &self.trie
    }

    // The model's own encoder cannot spell half a character, or text that it would normalize.
    fn tokenize_bytes(&self, text: &[u8]) -> Vec<u32> {
        let mut tokens = vec![0; text.len()];
        let count = (self.encode)(self.context, &Bytes { data: text.as_ptr(), size: text.len() }, tokens.as_mut_ptr());
        tokens.truncate(count);
        if self.trie.decode_raw(&tokens) == text { tokens } else { self.trie.greedy_tokenize(text) }
    }
}

#[repr(C)]
pub struct Tokens {
    words: *const Bytes, // the last one ends a text
    count: u32,
    encode: Encode,
    context: usize,
}

#[unsafe(no_mangle)]
pub unsafe extern "C" fn weft_compiler_new(tokens: &Tokens, made: &mut *mut ParserFactory, out: &mut Bytes) -> bool {
    answer(out, || {
        let words = unsafe { slice::from_raw_parts(tokens.words, tokens.count as usize) };
        let words: Vec<_> = words.iter().map(|word| word.bytes().to_vec()).collect();
        let trie = TokTrie::from(&TokRxInfo::new(tokens.count, tokens.count - 1), &words);
        let vocabulary: TokEnv = Arc::new(Vocabulary { trie, encode: tokens.encode, context: tokens.context });
        let mut factory = ParserFactory::new_simple(&vocabulary)?;
        factory.quiet().limits_mut().verbose_errors = false;
        *made = Box::into_raw(Box::new(factory));
        Ok(Vec::new())
    })
}

#[unsafe(no_mangle)]
pub unsafe extern "C" fn weft_compiler_free(compiler: *mut ParserFactory) {
    drop(unsafe { Box::from_raw(compiler) });
}

#[unsafe(no_mangle)]
pub extern "C" fn weft_matcher_new(
    compiler: &ParserFactory,
    grammar: &Bytes,
    made: &mut *mut Matcher,
    out: &mut Bytes,
) -> bool {
    answer(out, || {
        let parser = compiler.create_parser(serde_json::from_str(grammar.text()?)?)?;
        *made = Box::into_raw(Box::new(Matcher::new(Ok(parser))));
        Ok(Vec::new())
    })
}

#[unsafe(no_mangle)]
pub extern "C" fn weft_matcher_copy(matcher: &Matcher) -> *mut Matcher {
    Box::into_raw(Box::new(matcher.deep_clone()))
}

#[unsafe(no_mangle)]
pub unsafe extern "C" fn weft_matcher_free(matcher: *mut Matcher) {
    drop(unsafe { Box::from_raw(matcher) });
}

#[repr(u8)]
#[allow(dead_code)] // made only in C++
pub enum Question {
    Accept,
    Forced,
    Mask,
    Complete,
    Ended,
}

/// Answers in 32-bit words.
#[unsafe(no_mangle)]
pub extern "C" fn weft_matcher_ask(matcher: &mut Matcher, question: Question, token: u32, out: &mut Bytes) -> bool {
    answer(out, || {
        let words = match question {
            Question::Accept => vec![matcher.try_consume_tokens(&[token])? as u32],
            Question::Forced => matcher.compute_ff_tokens(),
            Question::Mask => matcher.compute_mask_or_eos()?.as_slice().to_vec(),
            Question::Complete => vec![matcher.is_accepting()?.into()],
            Question::Ended => vec![matcher.is_stopped().into()],
        };
        matcher.get_error().map_or(Ok(()), Err)?;
        Ok(words.iter().flat_map(|word| word.to_ne_bytes()).collect())
    })
}
