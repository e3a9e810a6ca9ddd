//! A data file's bytes, unzipped.

use std::fmt::Display;
use std::fs::File;
use std::io::{self, Read};
use std::path::{Path, PathBuf};

use flate2::read::MultiGzDecoder;
use sinew_registry::{Error, Result};

/// The most bytes in a data file, once unzipped.
pub(super) const MAX_BYTES: u64 = 1 << 30;
/// The most bytes in one line of text.
const MAX_LINE: usize = 16 << 20;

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
        let text = str::from_utf8(&self.bytes).map_err(|error| {
            let line = 1 + self.bytes[..error.valid_up_to()].iter().filter(|&&byte| byte == b'\n').count();
            self.error_at(line, "this is not UTF-8 text; save the file as UTF-8")
        })?;
        if let Some(index) = text.split('\n').position(|line| line.len() > MAX_LINE) {
            return Err(self.error_at(index + 1, format!("the line is past the limit of {} MiB", MAX_LINE >> 20)));
        }
        Ok(text.trim_start_matches('\u{feff}'))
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
    let mut bytes = Vec::new();
    if magic == [0x1f, 0x8b] {
        let unzipped = MultiGzDecoder::new(whole).take(MAX_BYTES + 1).read_to_end(&mut bytes);
        unzipped.map_err(|error| io::Error::new(error.kind(), format!("cannot unzip: {error}")))?;
    } else {
        whole.take(MAX_BYTES + 1).read_to_end(&mut bytes)?;
    }
    if bytes.len() as u64 > MAX_BYTES { Err(too_large()) } else { Ok(bytes) }
}

fn too_large() -> io::Error {
    io::Error::other(format!("the data is past the limit of {} GiB", MAX_BYTES >> 30))
}
