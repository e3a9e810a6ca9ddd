//! One open safetensors file.

use std::fs::File;
use std::io::{self, Read, Seek, SeekFrom};
use std::path::{Path, PathBuf};
use std::sync::{Mutex, PoisonError};
use std::time::SystemTime;

use sinew_ops_core::{Device, Error, Result, Tensor};

#[cfg(target_os = "linux")]
use super::{lent, mapping::Mapping};
use crate::safetensors::{Header, within};

pub(super) struct Shard {
    path: PathBuf,
    pub(super) header: Header,
    source: Source,
}

enum Source {
    #[cfg(target_os = "linux")]
    Mapped(std::sync::Arc<Mapping>),
    File(Reader),
    /// All that a pipe gave, which can be read only once.
    Bytes(Vec<u8>),
}

impl Shard {
    pub(super) fn open(path: &Path) -> Result<Self> {
        let source = Source::open(path).map_err(|source| Error::io(path, source))?;
        let header = match &source {
            #[cfg(target_os = "linux")]
            Source::Mapped(mapping) => Header::read(mapping.bytes(), mapping.bytes().len() as u64),
            Source::File(reader) => reader.header(),
            Source::Bytes(bytes) => Header::read(&bytes[..], bytes.len() as u64),
        };
        Ok(Self { path: path.to_owned(), header: header.map_err(|error| error.within(path.display()))?, source })
    }

    pub(super) fn tensor(&self, name: &str, device: Device) -> Result<Tensor> {
        let tensor = self.header.entry(name).and_then(|entry| match &self.source {
            #[cfg(target_os = "linux")]
            Source::Mapped(mapping) => lent::tensor(mapping, &entry, device),
            Source::File(reader) => entry.read(device, |bytes| reader.read_at(entry.bytes.start, bytes)),
            Source::Bytes(bytes) => entry.copy_from(bytes, device),
        });
        tensor.map_err(|error| within(error, name).within(self.path.display()))
    }
}

impl Source {
    fn open(path: &Path) -> io::Result<Self> {
        let mut file = File::open(path)?;
        if !file.metadata()?.is_file() {
            let mut bytes = Vec::new();
            file.read_to_end(&mut bytes)?;
            return Ok(Self::Bytes(bytes));
        }
        #[cfg(target_os = "linux")]
        if let Some(mapping) = Mapping::new(&file) {
            return Ok(Self::Mapped(mapping));
        }
        Ok(Self::File(Reader { opened: Version::of(&file)?, file: Mutex::new(file) }))
    }
}

/// A file that is not mapped.
struct Reader {
    file: Mutex<File>,
    opened: Version,
}

/// What a write to a file changes.
#[derive(PartialEq)]
struct Version {
    length: u64,
    modified: Option<SystemTime>,
}

impl Version {
    fn of(file: &File) -> io::Result<Self> {
        let about = file.metadata()?;
        Ok(Self { length: about.len(), modified: about.modified().ok() })
    }
}

impl Reader {
    fn header(&self) -> Result<Header> {
        Header::read(&*self.file.lock().unwrap_or_else(PoisonError::into_inner), self.opened.length)
    }

    fn read_at(&self, start: usize, bytes: &mut [u8]) -> Result<()> {
        let mut file = self.file.lock().unwrap_or_else(PoisonError::into_inner);
        let outcome = file.seek(SeekFrom::Start(start as u64)).and_then(|_| file.read_exact(bytes));
        if Version::of(&file).map_err(Error::invalid)? != self.opened {
            return Err(Error::invalid("the file was changed after it was opened; open it again"));
        }
        outcome.map_err(Error::invalid)
    }
}
