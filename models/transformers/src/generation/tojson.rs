//! The filter `tojson` of chat templates, which writes what Python's `json.dumps` does.

use minijinja::value::{Kwargs, ValueKind};
use minijinja::{Error, ErrorKind, State, Value};
use sinew_registry::Json;

/// Both lie beyond any real template's. A value can hold itself.
const MAX_INDENT: usize = 64;
const MAX_DEPTH: usize = 64;

struct Style {
    indent: Option<usize>,
    between_items: String,
    after_key: String,
    sorts_keys: bool,
}

pub(super) fn tojson(state: &State, value: &Value, options: Kwargs) -> Result<String, Error> {
    let indent: Option<usize> = options.get("indent")?;
    if indent.is_some_and(|indent| indent > MAX_INDENT) {
        return Err(invalid(format!("`indent` is more than {MAX_INDENT}")));
    }
    let usual = || vec![if indent.is_some() { "," } else { ", " }.to_owned(), ": ".to_owned()];
    let separators = options.get::<Option<Vec<String>>>("separators")?.unwrap_or_else(usual);
    let [between_items, after_key] = separators.try_into().map_err(|_| invalid("expected two `separators`"))?;
    let sorts_keys = options.get::<Option<bool>>("sort_keys")? == Some(true);
    let is_ascii = options.get::<Option<bool>>("ensure_ascii")? == Some(true);
    options.assert_all_used()?;
    let text = Style { indent, between_items, after_key, sorts_keys }.write(value, 0, state)?;
    Ok(if is_ascii { escape_to_ascii(&text) } else { text })
}

impl Style {
    fn write(&self, value: &Value, depth: usize, state: &State) -> Result<String, Error> {
        if depth > MAX_DEPTH {
            return Err(invalid(format!("the value is more than {MAX_DEPTH} levels deep")));
        }
        let size = value.as_str().map_or(0, str::len) + self.between_items.len() + self.after_key.len();
        state.consume_fuel((size + depth * self.indent.unwrap_or(0)) as u64 / 16 + 1)?;
        let inner = |value: &Value| self.write(value, depth + 1, state);
        match value.kind() {
            ValueKind::Seq | ValueKind::Iterable => {
                let items = value.try_iter()?.map(|item| inner(&item)).collect::<Result<Vec<_>, _>>()?;
                Ok(format!("[{}]", self.join(&items, depth)))
            }
            ValueKind::Map => {
                let mut keys: Vec<_> = value.try_iter()?.collect();
                if self.sorts_keys {
                    keys.sort();
                }
                let entry = |key: &Value| {
                    Ok([inner(&key.to_string().into())?, inner(&value.get_item(key)?)?].join(&self.after_key))
                };
                Ok(format!("{{{}}}", self.join(&keys.iter().map(entry).collect::<Result<Vec<_>, Error>>()?, depth)))
            }
            ValueKind::String => Ok(Json::from(value.as_str()).to_string()),
            ValueKind::Bool => Ok(value.is_true().to_string()),
            ValueKind::Number => Ok(value.to_string()),
            ValueKind::None => Ok("null".into()),
            other => Err(invalid(format!("JSON has no form for a value that is {other}"))),
        }
    }

    fn join(&self, items: &[String], depth: usize) -> String {
        let Some(indent) = self.indent.filter(|_| !items.is_empty()) else { return items.join(&self.between_items) };
        let line = |depth: usize| format!("\n{}", " ".repeat(indent * depth));
        [line(depth + 1), items.join(&format!("{}{}", self.between_items, line(depth + 1))), line(depth)].concat()
    }
}

fn escape_to_ascii(text: &str) -> String {
    let escape = |unit: u16| if unit < 0x7F { char::from(unit as u8).to_string() } else { format!("\\u{unit:04x}") };
    text.encode_utf16().map(escape).collect()
}

fn invalid(message: impl Into<String>) -> Error {
    Error::new(ErrorKind::InvalidOperation, message.into())
}
