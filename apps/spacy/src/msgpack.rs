//! spaCy's MessagePack files.

use std::path::Path;

use rmpv::Value;
use sinew_ops_core::{Error, Result};

/// Reads the file at `path` and passes its value to `parse`. Errors name the file.
pub(crate) fn read<T>(path: &Path, parse: impl FnOnce(&Value) -> Result<T>) -> Result<T> {
    let bytes = std::fs::read(path).map_err(|error| Error::io(path, error))?;
    let value = rmpv::decode::read_value(&mut &bytes[..])
        .map_err(|error| Error::invalid(format_args!("the file is cut short or is not MessagePack ({error})")));
    value.and_then(|value| parse(&value)).map_err(|error| error.within(path.display()))
}

pub(crate) fn entries<'a>(value: &'a Value, what: &str) -> Result<&'a [(Value, Value)]> {
    value.as_map().map(Vec::as_slice).ok_or_else(|| Error::invalid(format_args!("{what} is missing or is not a map")))
}

pub(crate) fn text<'a>(value: &'a Value, what: &str) -> Result<&'a str> {
    value.as_str().ok_or_else(|| Error::invalid(format_args!("{what} is missing or is not a string")))
}
