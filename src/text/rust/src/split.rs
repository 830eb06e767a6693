//! Runs a tokenizer's stages up to its model, which the crate offers only one by one.

use tokenizers::piece_normalizers::{PrependScheme, WhitespaceMatch};
use tokenizers::pipeline::{
    PieceNormalizer, PreTokenize, PreTokenizerScratch, Segment, SpecialSegmentIterator, normalize_all,
};
use tokenizers::{Result, Tokenizer};

/// Each record starts with a u32: this bit and an added token's index, or the length of the word that follows.
const ADDED_TOKEN: u32 = 1 << 31;

fn rewrite_spaces(tokenizer: &Tokenizer, piece: &str, is_first: bool) -> Result<String> {
    match tokenizer.get_piece_normalizer() {
        None => Ok(piece.into()),
        Some(PieceNormalizer::PrefixSpace(_)) => Ok(format!(" {}", piece.strip_prefix(' ').unwrap_or(piece))),
        Some(PieceNormalizer::Metaspace(style)) if style.whitespace_match() == WhitespaceMatch::OnlySpace => {
            let mark = style.delimiter().to_string();
            let text = piece.replace(' ', &mark);
            let prefixed =
                style.prepend() == PrependScheme::Always || (style.prepend() == PrependScheme::First && is_first);
            Ok(if prefixed && !text.starts_with(&mark) { mark + &text } else { text })
        }
        Some(_) => Err("the tokenizer's handling of spaces is not supported".into()),
    }
}

pub fn split(tokenizer: &Tokenizer, text: &str, parse_control: bool) -> Result<Vec<u8>> {
    let added = tokenizer.get_added_vocabulary();
    let (mut records, mut words, mut scratch) = (Vec::new(), Vec::new(), PreTokenizerScratch::default());
    for segment in SpecialSegmentIterator::new(text, added, false, !parse_control) {
        let (run, run_offset) = match segment {
            Segment::Text { text, input_offset } => (normalize_all(tokenizer.get_normalizers(), text)?, input_offset),
            Segment::SpecialToken(index) => {
                records.extend((ADDED_TOKEN | index).to_ne_bytes());
                continue;
            }
        };
        for segment in SpecialSegmentIterator::new(&run, added, true, !parse_control) {
            match segment {
                Segment::SpecialToken(index) => records.extend((ADDED_TOKEN | index).to_ne_bytes()),
                Segment::Text { text, input_offset } => {
                    let piece = rewrite_spaces(tokenizer, text, run_offset == 0 && input_offset == 0)?;
                    i32::try_from(piece.len()).map_err(|_| "it is too long")?;
                    words.clear();
                    tokenizer.get_pre_tokenizer().pre_tokenize(&piece, &mut scratch, &mut words)?;
                    for word in words.iter().map(|span| &piece[span.range()]) {
                        records.extend((word.len() as u32).to_ne_bytes());
                        records.extend(word.as_bytes());
                    }
                }
            }
        }
    }
    Ok(records)
}
