//! spaCy's MessagePack files.

use std::path::Path;

use rmpv::Value;
use sinew_ops_core::{Error, Result};
use sinew_registry::files::load_regular;

/// Reads the file at `path` and passes its value to `parse`. Errors name the file.
pub(crate) fn read<T>(path: &Path, parse: impl FnOnce(&Value) -> Result<T>) -> Result<T> {
    load_regular(path, |mut bytes| match rmpv::decode::read_value(&mut bytes) {
        Ok(value) if bytes.is_empty() => parse(&value),
        Ok(_) => Err(Error::invalid(format_args!("{} bytes follow its end", bytes.len()))),
        Err(error) => Err(Error::invalid(format_args!("cut short, or not MessagePack: {error}"))),
    })
}

pub(crate) fn entries<'a>(value: &'a Value, what: &str) -> Result<&'a [(Value, Value)]> {
    value.as_map().map(Vec::as_slice).ok_or_else(|| Error::invalid(format_args!("{what} is missing or is not a map")))
}

pub(crate) fn text<'a>(value: &'a Value, what: &str) -> Result<&'a str> {
    value.as_str().ok_or_else(|| Error::invalid(format_args!("{what} is missing or is not a string")))
}

pub(crate) fn items<'a>(value: &'a Value, what: &str) -> Result<&'a [Value]> {
    value
        .as_array()
        .map(Vec::as_slice)
        .ok_or_else(|| Error::invalid(format_args!("{what} is missing or is not a list")))
}

pub(crate) fn number(value: &Value, what: &str) -> Result<u64> {
    value.as_u64().ok_or_else(|| Error::invalid(format_args!("{what} is missing or is not a whole number")))
}
