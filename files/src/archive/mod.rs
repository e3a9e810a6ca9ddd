//! The tensors of a safetensors file, or of several shards, by name.

mod index;
#[cfg(target_os = "linux")]
mod lease;
#[cfg(target_os = "linux")]
pub(crate) mod lent;
#[cfg(target_os = "linux")]
pub(crate) mod mapping;
mod shard;

use std::collections::BTreeMap;
use std::fmt::{self, Debug};
use std::path::{Path, PathBuf};

use sinew_ops_core::{Device, Error, Result, Tensor};

use self::shard::Shard;
use crate::expect_regular;

const SINGLE: &str = "model.safetensors";
const INDEX: &str = "model.safetensors.index.json";

/// An open safetensors file, or a set of shards. Opening reads only the headers.
///
/// ```
/// # use sinew_files::{Archive, Tensor, save_safetensors};
/// # use sinew_ops_cpu::cpu;
/// # let folder = tempfile::tempdir().unwrap();
/// # let tensors = [("bias".to_owned(), Tensor::new([1.0f32, 2.0], cpu())?)].into();
/// # save_safetensors(folder.path().join("model.safetensors"), &tensors)?;
/// let archive = Archive::open_folder(&folder)?;
/// assert!(archive.names().eq(["bias"]));
/// assert_eq!(archive.tensor("bias", cpu())?.shape(), [2]);
/// # Ok::<(), sinew_files::Error>(())
/// ```
///
/// On Linux a file is mapped into memory, and its large tensors are lent instead of copied. They behave as any other:
/// they outlive the archive, a write to one goes to a copy, and they keep their values when the file is replaced,
/// overwritten or removed. That takes a lease on the file, which Linux gives to its owner on a local file system.
/// Any other file is read, one tensor at a time.
pub struct Archive {
    path: PathBuf,
    shards: Vec<Shard>,
    /// Which shard holds each tensor.
    places: BTreeMap<String, usize>,
}

impl Archive {
    /// Opens a safetensors file, or the shards that a file named `….index.json` lists.
    pub fn open(path: impl AsRef<Path>) -> Result<Self> {
        let path = path.as_ref().to_owned();
        if path.as_os_str().as_encoded_bytes().ends_with(b".index.json") {
            return index::open(path);
        }
        let shard = Shard::open(&path)?;
        let places = shard.header.names().into_iter().map(|name| (name, 0)).collect();
        Ok(Self { path, shards: vec![shard], places })
    }

    /// Opens a folder's `model.safetensors`, or else its `model.safetensors.index.json`.
    pub fn open_folder(folder: impl AsRef<Path>) -> Result<Self> {
        let (single, index) = (folder.as_ref().join(SINGLE), folder.as_ref().join(INDEX));
        let path = if !single.exists() && index.exists() { index } else { single };
        expect_regular(&path)?;
        Self::open(path)
    }

    /// The tensors' names, in order.
    pub fn names(&self) -> impl ExactSizeIterator<Item = &str> {
        self.places.keys().map(String::as_str)
    }

    /// Whether there is a tensor of this name.
    pub fn contains(&self, name: &str) -> bool {
        self.places.contains_key(name)
    }

    /// An entry in the file's metadata, or in that of the first shard that has it.
    pub fn metadata(&self, key: &str) -> Option<&str> {
        self.shards.iter().find_map(|shard| shard.header.metadata(key))
    }

    /// One tensor.
    pub fn tensor(&self, name: &str, device: Device) -> Result<Tensor> {
        match self.places.get(name) {
            Some(&place) => self.shards[place].tensor(name, device),
            None => Err(Error::invalid(format_args!("there is no tensor {name:?}")).within(self.path.display())),
        }
    }

    /// Every tensor.
    pub fn tensors(&self, device: Device) -> Result<BTreeMap<String, Tensor>> {
        self.names().map(|name| Ok((name.to_owned(), self.tensor(name, device)?))).collect()
    }
}

impl Debug for Archive {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Archive").field("path", &self.path).field("names", &self.places.keys()).finish()
    }
}
