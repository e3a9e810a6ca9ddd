//! spaCy's MessagePack files.

use std::path::Path;

use rmpv::Value;
use sinew_ops_core::{Error, Result};
use sinew_registry::files::guard::{check_msgpack, load_at_most};

/// The most bytes in a file that holds no parameters.
pub(crate) const MAX_BYTES: u64 = 128 << 20;

/// Reads the file at `path` and passes its value to `parse`. Errors name the file.
pub(crate) fn read<T>(path: &Path, parse: impl FnOnce(&Value) -> Result<T>) -> Result<T> {
    load_at_most(path, MAX_BYTES, |mut bytes| {
        check_msgpack(bytes)?;
        parse(&rmpv::decode::read_value(&mut bytes).map_err(Error::invalid)?)
    })
}

pub(crate) fn entries<'a>(value: &'a Value, what: &str) -> Result<&'a [(Value, Value)]> {
    value.as_map().map(Vec::as_slice).ok_or_else(|| Error::invalid(format_args!("{what} is missing or is not a map")))
}

pub(crate) fn text<'a>(value: &'a Value, what: &str) -> Result<&'a str> {
    value.as_str().ok_or_else(|| Error::invalid(format_args!("{what} is missing or is not a string")))
}
