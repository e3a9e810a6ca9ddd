//! The safetensors format.

mod entry;
mod header;

use std::collections::BTreeMap;
use std::path::Path;

use sinew_ops_core::{Device, Error, Result, Tensor};

pub(crate) use self::entry::Entry;
pub(crate) use self::header::Header;
use self::header::lay_out;
use crate::Archive;

/// Loads every tensor of a `.safetensors` file. On the CPU, large ones are lent by an [`Archive`].
pub fn load_safetensors(path: impl AsRef<Path>, device: Device) -> Result<BTreeMap<String, Tensor>> {
    Archive::open(path)?.tensors(device)
}

/// Writes a `.safetensors` file, one tensor at a time. A file that is there is replaced whole or not at all.
pub fn save_safetensors(path: impl AsRef<Path>, tensors: &BTreeMap<String, Tensor>) -> Result<()> {
    lay_out(tensors, None)?.save(path.as_ref())
}

/// [`save_safetensors`] with an entry in the file's metadata, which [`Archive::metadata`] reads.
pub fn save_safetensors_with(
    path: impl AsRef<Path>,
    tensors: &BTreeMap<String, Tensor>,
    key: &str,
    value: &str,
) -> Result<()> {
    lay_out(tensors, Some((key, value)))?.save(path.as_ref())
}

/// Reads the content of a `.safetensors` file. Its header may take 100 MB at most.
pub fn from_safetensors(bytes: &[u8], device: Device) -> Result<BTreeMap<String, Tensor>> {
    let header = Header::read(bytes, bytes.len() as u64)?;
    let mut tensors = BTreeMap::new();
    for name in header.names() {
        let tensor = header.entry(&name).and_then(|entry| entry.copy_from(bytes, device));
        let tensor = tensor.map_err(|error| within(error, &name))?;
        tensors.insert(name, tensor);
    }
    Ok(tensors)
}

/// The content of a `.safetensors` file. Equal tensors give equal bytes.
pub fn to_safetensors(tensors: &BTreeMap<String, Tensor>) -> Result<Vec<u8>> {
    lay_out(tensors, None)?.to_bytes()
}

/// [`to_safetensors`] with an entry in the file's metadata. Several would come in a different order each time.
pub fn to_safetensors_with(tensors: &BTreeMap<String, Tensor>, key: &str, value: &str) -> Result<Vec<u8>> {
    lay_out(tensors, Some((key, value)))?.to_bytes()
}

/// An entry in the metadata of the content of a `.safetensors` file.
pub fn safetensors_metadata(bytes: &[u8], key: &str) -> Result<Option<String>> {
    Ok(Header::read(bytes, bytes.len() as u64)?.metadata(key).map(str::to_owned))
}

pub(crate) fn within(error: Error, name: &str) -> Error {
    error.within(format_args!("tensor {name:?}"))
}
