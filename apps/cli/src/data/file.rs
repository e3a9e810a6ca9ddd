//! A data file's bytes, unzipped.

use std::fmt::Display;
use std::fs::File;
use std::hint::black_box;
use std::io::{self, Read};
use std::path::{Path, PathBuf};

use flate2::read::MultiGzDecoder;
use sinew_registry::{Error, Result};

use super::idx;

/// The most bytes in a data file, once unzipped.
pub(super) const MAX_BYTES: u64 = 1 << 30;
/// The most bytes in one line of text. A million characters fit, however JSON escapes them.
pub(super) const MAX_LINE: usize = 16 << 20;
/// What a row or a word takes beside its numbers, with its label, its places in lists and its prediction.
const BYTES_PER_EXAMPLE: usize = 128;

pub(crate) struct DataFile {
    pub(super) path: PathBuf,
    pub(super) bytes: Vec<u8>,
}

impl DataFile {
    /// Reads a whole file, gzipped or not. The path `-` is standard input, and a folder has no bytes.
    pub(crate) fn open(path: &Path) -> Result<Self> {
        let (path, bytes) = if path == Path::new("-") {
            (Path::new("standard input"), unzip(&mut io::stdin().lock()))
        } else if path.is_dir() {
            (path, Ok(Vec::new()))
        } else {
            (path, read_file(path))
        };
        Ok(Self { path: path.to_owned(), bytes: bytes.map_err(|error| Error::io(path, error))? })
    }

    pub(crate) fn is_folder(&self) -> bool {
        self.bytes.is_empty() && self.path.is_dir()
    }

    /// The contents as UTF-8, without a byte-order mark.
    pub(super) fn text(&self) -> Result<&str> {
        if self.is_folder() {
            return Err(self.error("this is a directory, but the model does not take images"));
        }
        if self.bytes.starts_with(b"\x89PNG") || self.bytes.starts_with(&[0xff, 0xd8, 0xff]) {
            return Err(self.error("this is an image, but text was expected"));
        }
        if self.bytes.starts_with(b"PK\x03\x04") {
            return Err(self.error("this is a zip archive or a workbook; unpack it, or save the sheet as CSV"));
        }
        let is_long =
            |line: &[u8]| line.len() > MAX_LINE && line.split(|&byte| byte == b'\r').any(|part| part.len() > MAX_LINE);
        if let Some(index) = self.bytes.split(|&byte| byte == b'\n').position(is_long) {
            return Err(self.error_at(index + 1, format!("the line is past the limit of {} MiB", MAX_LINE >> 20)));
        }
        let text = str::from_utf8(&self.bytes).map_err(|error| {
            let line = 1 + self.bytes[..error.valid_up_to()].iter().filter(|&&byte| byte == b'\n').count();
            self.error_at(line, "this is not UTF-8 text; save the file as UTF-8")
        })?;
        Ok(text.trim_start_matches('\u{feff}'))
    }

    /// Fails if so many rows or words and so many more bytes would not fit. Running out later would abort the process.
    pub(super) fn expect_room(&self, examples: usize, bytes: usize) -> Result<()> {
        let (mut room, bytes) = (Vec::<u8>::new(), examples.saturating_mul(BYTES_PER_EXAMPLE).saturating_add(bytes));
        let outcome = room.try_reserve_exact(bytes);
        black_box(room);
        outcome.map_err(|_| self.error(format!("out of memory: this data needs about {} MiB", bytes >> 20)))
    }

    pub(crate) fn error(&self, message: impl Display) -> Error {
        Error::invalid(message).within(self.path.display())
    }

    pub(super) fn error_at(&self, line: usize, message: impl Display) -> Error {
        Error::invalid(message).within(format!("{}:{line}", self.path.display()))
    }
}

fn read_file(path: &Path) -> io::Result<Vec<u8>> {
    let mut file = File::open(path)?;
    if file.metadata()?.len() > MAX_BYTES {
        return Err(too_large());
    }
    unzip(&mut file)
}

fn unzip(source: &mut dyn Read) -> io::Result<Vec<u8>> {
    let mut magic = Vec::new();
    source.take(2).read_to_end(&mut magic)?;
    let whole = magic.as_slice().chain(source);
    if magic != [0x1f, 0x8b] {
        return read_all(&mut { whole });
    }
    read_all(&mut MultiGzDecoder::new(whole))
        .map_err(|error| io::Error::new(error.kind(), format!("cannot unzip: {error}")))
}

/// Stops early where the start shows that the file will be refused, since a small one may unzip without end.
fn read_all(source: &mut dyn Read) -> io::Result<Vec<u8>> {
    let (mut bytes, mut step) = (Vec::new(), 1 << 16);
    loop {
        let start = bytes.len();
        bytes.try_reserve_exact(step + 1)?;
        let is_over = source.take(step as u64).read_to_end(&mut bytes)? < step;
        if bytes.len() as u64 > MAX_BYTES {
            return Err(too_large());
        }
        let is_hopeless = match idx::length(&bytes) {
            Some(declared) => bytes.len() as u64 > declared,
            None => step > MAX_LINE && !bytes[start..].iter().any(|byte| b"\r\n".contains(byte)),
        };
        if is_over || is_hopeless {
            bytes.shrink_to_fit();
            return Ok(bytes);
        }
        step = (4 * step).min(MAX_LINE + 4);
    }
}

fn too_large() -> io::Error {
    io::Error::other(format!("the data is past the limit of {} GiB", MAX_BYTES >> 30))
}
