//! The places where minijinja and Python's Jinja would write different text.

use minijinja::value::{Kwargs, ValueKind};
use minijinja::{Environment, Error, ErrorKind, Value};
use minijinja_contrib::pycompat;

const MAX_JSON_DEPTH: usize = 128;
const MAX_JSON_INDENT: usize = 256;

pub fn invalid(message: impl Into<String>) -> Error {
    Error::new(ErrorKind::InvalidOperation, message.into())
}

fn is_space(c: char) -> bool {
    c.is_whitespace() || ('\x1c'..='\x1f').contains(&c)
}

/// Python's `str`, which writes 1e-05 and 1e+16.
fn to_text(value: &Value) -> String {
    if value.kind() == ValueKind::Number
        && !value.is_integer()
        && let Some((digits, exponent)) = format!("{value:?}").split_once('e')
        && let Ok(exponent) = exponent.parse::<i32>()
    {
        return format!("{digits}e{exponent:+03}");
    }
    value.to_string()
}

/// The arguments of Python's `json.dumps`.
struct JsonStyle {
    ensure_ascii: bool,
    indent: Option<String>,
    comma: String,
    colon: String,
    sort_keys: bool,
}

impl JsonStyle {
    fn quote(&self, text: &str, out: &mut String) {
        for c in serde_json::Value::from(text).to_string().chars() {
            if self.ensure_ascii && c > '~' {
                out.extend(c.encode_utf16(&mut [0; 2]).iter().map(|unit| format!("\\u{unit:04x}")));
            } else {
                out.push(c);
            }
        }
    }

    fn new_line(&self, depth: usize, out: &mut String) {
        if let Some(indent) = &self.indent {
            out.extend(["\n", &indent.repeat(depth)]);
        }
    }

    fn write(&self, value: &Value, depth: usize, out: &mut String) -> Result<(), Error> {
        match value.kind() {
            _ if depth > MAX_JSON_DEPTH => return Err(invalid("tojson was given a value nested too deeply")),
            ValueKind::None => out.push_str("null"),
            ValueKind::Bool => out.push_str(if value.is_true() { "true" } else { "false" }),
            ValueKind::Number => out.push_str(&to_text(value)),
            ValueKind::String => self.quote(value.as_str().unwrap_or_default(), out),
            ValueKind::Seq | ValueKind::Iterable | ValueKind::Map => self.write_items(value, depth, out)?,
            kind => return Err(invalid(format!("tojson was given a value that is {kind}"))),
        }
        Ok(())
    }

    fn write_items(&self, value: &Value, depth: usize, out: &mut String) -> Result<(), Error> {
        let is_map = value.kind() == ValueKind::Map;
        let mut items: Vec<Value> = value.try_iter()?.collect();
        if is_map && self.sort_keys {
            items.sort();
        }
        out.push(if is_map { '{' } else { '[' });
        for (index, item) in items.iter().enumerate() {
            out.push_str(if index > 0 { &self.comma } else { "" });
            self.new_line(depth + 1, out);
            if is_map {
                self.quote(&to_text(item), out);
                out.push_str(&self.colon);
            }
            self.write(&if is_map { value.get_item(item)? } else { item.clone() }, depth + 1, out)?;
        }
        if !items.is_empty() {
            self.new_line(depth, out);
        }
        out.push(if is_map { '}' } else { ']' });
        Ok(())
    }
}

fn tojson(value: &Value, ensure_ascii: Option<Value>, options: Kwargs) -> Result<String, Error> {
    let indent = match options.get::<Option<Value>>("indent")? {
        Some(indent) if indent.is_integer() => Some(" ".repeat(indent.as_usize().unwrap_or(0).min(MAX_JSON_INDENT))),
        indent => indent.map(|text| text.to_string()),
    };
    let (comma, colon) = match options.get::<Option<Value>>("separators")? {
        Some(pair) => (pair.get_item_by_index(0)?.to_string(), pair.get_item_by_index(1)?.to_string()),
        None => (if indent.is_some() { "," } else { ", " }.into(), ": ".into()),
    };
    let ensure_ascii = ensure_ascii.or(options.get("ensure_ascii")?).is_some_and(|flag| flag.is_true());
    let sort_keys = options.get::<Option<Value>>("sort_keys")?.is_some_and(|flag| flag.is_true());
    options.assert_all_used()?;
    let mut out = String::new();
    JsonStyle { ensure_ascii, indent, comma, colon, sort_keys }.write(value, 0, &mut out)?;
    Ok(out)
}

pub fn install(environment: &mut Environment) {
    environment.set_formatter(|out, _, value| Ok(out.write_str(&to_text(value))?));
    environment.add_filter("tojson", tojson);
    environment.add_filter("string", |value: &Value| to_text(value));
    environment.add_filter("trim", |value: &Value, set: Option<&str>| {
        to_text(value).trim_matches(|c| set.map_or(is_space(c), |set| set.contains(c))).to_string()
    });
    environment.add_test("iterable", |value: &Value| !value.is_none() && value.try_iter().is_ok());
    environment.add_test("sequence", |value: &Value| value.is_undefined() || value.len().is_some());
    environment.set_unknown_method_callback(|state, value, method, arguments| {
        match (value.as_str(), method, arguments) {
            (Some(text), "strip", []) => Ok(text.trim_matches(is_space).into()),
            (Some(text), "lstrip", []) => Ok(text.trim_start_matches(is_space).into()),
            (Some(text), "rstrip", []) => Ok(text.trim_end_matches(is_space).into()),
            _ => pycompat::unknown_method_callback(state, value, method, arguments),
        }
    });
}
