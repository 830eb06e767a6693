//! The C interface that ../../bindings.cpp declares. A function that returns false leaves a message in `out`.
//!
//! Safety, for all of them: pointers are valid for the call, and whatever is freed came from this library.
#![allow(clippy::missing_safety_doc)]

mod grammar;
mod python;
mod split;
mod template;

use std::panic::{self, AssertUnwindSafe};
use std::sync::Once;
use std::{ptr, slice, str};

use tokenizers::{Result, Tokenizer};

#[repr(C)]
pub struct Bytes {
    data: *const u8,
    size: usize,
}

impl Bytes {
    fn bytes(&self) -> &[u8] {
        if self.size == 0 { &[] } else { unsafe { slice::from_raw_parts(self.data, self.size) } }
    }

    fn text(&self) -> Result<&str> {
        Ok(str::from_utf8(self.bytes())?)
    }
}

/// Hands the result of `work`, its error or its panic to the caller.
fn answer(out: &mut Bytes, work: impl FnOnce() -> Result<Vec<u8>>) -> bool {
    static SILENCE_PANICS: Once = Once::new();
    SILENCE_PANICS.call_once(|| panic::set_hook(Box::new(|_| {})));
    let result = panic::catch_unwind(AssertUnwindSafe(work)).unwrap_or_else(|cause| {
        let message = cause.downcast_ref::<String>().map(String::as_str).or(cause.downcast_ref::<&str>().copied());
        Err(message.unwrap_or("an internal error").into())
    });
    let succeeded = result.is_ok();
    let bytes = result.unwrap_or_else(|error| error.to_string().into_bytes()).into_boxed_slice();
    *out = Bytes { size: bytes.len(), data: Box::into_raw(bytes).cast() };
    succeeded
}

#[unsafe(no_mangle)]
pub unsafe extern "C" fn weft_bytes_free(bytes: &Bytes) {
    drop(unsafe { Box::from_raw(ptr::slice_from_raw_parts_mut(bytes.data.cast_mut(), bytes.size)) });
}

#[unsafe(no_mangle)]
pub extern "C" fn weft_tokenizer_new(json: &Bytes, tokenizer: &mut *mut Tokenizer, out: &mut Bytes) -> bool {
    answer(out, || {
        *tokenizer = Box::into_raw(Box::new(tokenizers::from_str(json.text()?)?));
        Ok(Vec::new())
    })
}

#[unsafe(no_mangle)]
pub unsafe extern "C" fn weft_tokenizer_free(tokenizer: *mut Tokenizer) {
    drop(unsafe { Box::from_raw(tokenizer) });
}

#[unsafe(no_mangle)]
pub extern "C" fn weft_tokenizer_split(
    tokenizer: &Tokenizer,
    text: &Bytes,
    parse_control: bool,
    out: &mut Bytes,
) -> bool {
    answer(out, || split::split(tokenizer, text.text()?, parse_control))
}

#[unsafe(no_mangle)]
pub extern "C" fn weft_template_render(
    source: &Bytes,
    variables: &Bytes,
    format_now: template::FormatNow,
    out: &mut Bytes,
) -> bool {
    answer(out, || template::render(source.text()?, variables.text()?, format_now))
}
