//! Sets minijinja up as transformers sets up Jinja.

use std::ffi::{CString, c_char};
use std::io::{self, Write};

use minijinja::syntax::SyntaxConfig;
use minijinja::{Environment, Error, ErrorKind, Value};

use crate::python;

/// Like C's `strftime`, for the present time.
pub type FormatNow = extern "C" fn(out: *mut u8, capacity: usize, format: *const c_char) -> usize;

// What a template may spend before it counts as a runaway: a fixed amount, and more for each byte of the chat.
const STEPS: u64 = 2_000_000;
const STEPS_PER_BYTE: u64 = 200;
const OUTPUT_BYTES: usize = 16 << 20;
const OUTPUT_BYTES_PER_BYTE: usize = 16;
const RECURSION: usize = 200;

struct LimitedOutput {
    bytes: Vec<u8>,
    limit: usize,
}

impl Write for LimitedOutput {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        if bytes.len() > self.limit - self.bytes.len() {
            return Err(io::ErrorKind::FileTooLarge.into());
        }
        self.bytes.write(bytes)
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

fn describe(error: Error) -> String {
    match (error.kind(), error.detail()) {
        (ErrorKind::OutOfFuel, _) => "it runs for too long".into(),
        (ErrorKind::WriteFailure, _) => "it writes too much".into(),
        (ErrorKind::InvalidOperation, Some(detail)) => detail.into(),
        _ => error.to_string(),
    }
}

pub fn render(source: &str, variables: &str, format_now: FormatNow) -> tokenizers::Result<Vec<u8>> {
    let mut environment = Environment::new();
    environment.set_syntax(SyntaxConfig::builder().trim_blocks(true).lstrip_blocks(true).build()?);
    environment.set_fuel(Some(STEPS + STEPS_PER_BYTE * variables.len() as u64));
    environment.set_recursion_limit(RECURSION);
    python::install(&mut environment);
    environment.add_function("raise_exception", |message: String| Err::<(), _>(python::invalid(message)));
    environment.add_function("strftime_now", move |format: String| {
        let (format, mut text) = (CString::new(format).unwrap_or_default(), [0; 1024]);
        let size = format_now(text.as_mut_ptr(), text.len(), format.as_ptr());
        String::from_utf8_lossy(&text[..size]).into_owned()
    });

    let limit = variables.len().saturating_mul(OUTPUT_BYTES_PER_BYTE).saturating_add(OUTPUT_BYTES);
    let mut output = LimitedOutput { bytes: Vec::new(), limit };
    let variables: Value = serde_json::from_str(variables)?;
    let template = environment.template_from_named_str("template", source).map_err(describe)?;
    template.render_captured_to(variables, &mut output).map_err(describe)?;
    Ok(output.bytes)
}
