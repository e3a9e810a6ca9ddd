//! Reading a whole file for a parser, with errors that name it.

use std::fs;
use std::path::Path;

use sinew_ops_core::{Error, Result};

/// Reads a file and parses it. An error names the file, also if it doesn't fit in memory.
pub fn load<T>(path: &Path, parse: impl FnOnce(&[u8]) -> Result<T>) -> Result<T> {
    let bytes = fs::read(path).map_err(|source| Error::io(path, source))?;
    parse(&bytes).map_err(|error| error.within(path.display()))
}

/// [`load`] for a file that came with a model, which must be [regular](expect_regular).
pub fn load_regular<T>(path: &Path, parse: impl FnOnce(&[u8]) -> Result<T>) -> Result<T> {
    expect_regular(path)?;
    load(path, parse)
}

/// [`load_regular`] for JSON. `parse` gets it as UTF-8, without a byte-order mark.
pub fn load_json<T>(path: &Path, parse: impl FnOnce(&[u8]) -> Result<T>) -> Result<T> {
    load_regular(path, |bytes| parse(utf8(bytes)?.trim_start_matches('\u{feff}').as_bytes()))
}

/// Fails if `path` is a folder, a device or a pipe, or a link to one. The last two may never end.
pub fn expect_regular(path: &Path) -> Result<()> {
    match fs::metadata(path) {
        Ok(about) if about.is_file() => Ok(()),
        Ok(_) => Err(Error::invalid("this is not a regular file").within(path.display())),
        Err(error) => Err(Error::io(path, error)),
    }
}

/// The bytes as text, or an error that names the first line that is not UTF-8.
pub fn utf8(bytes: &[u8]) -> Result<&str> {
    str::from_utf8(bytes).map_err(|error| {
        let line = 1 + bytes[..error.valid_up_to()].iter().filter(|&&byte| byte == b'\n').count();
        Error::invalid(format_args!("line {line} is not UTF-8 text; save the file as UTF-8"))
    })
}
