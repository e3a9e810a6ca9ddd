//! Tensors in files: safetensors and NumPy's `.npy`.
//!
//! ```
//! use std::collections::BTreeMap;
//!
//! use sinew_files::{Tensor, from_npy, from_safetensors, to_npy, to_safetensors};
//! use sinew_ops_cpu::cpu;
//!
//! let weights = Tensor::new([[1, 2], [3, 4]], cpu())?;
//! assert_eq!(from_npy(&to_npy(&weights)?, cpu())?.to_vec::<i32>()?, [1, 2, 3, 4]);
//!
//! let bytes = to_safetensors(&BTreeMap::from([("weights".to_owned(), weights)]))?;
//! assert_eq!(from_safetensors(&bytes, cpu())?["weights"].shape(), [2, 2]);
//! # Ok::<(), sinew_files::Error>(())
//! ```
//!
//! The `load_` and `save_` functions take a path instead. An [`Archive`] gives the tensors of a large or sharded model
//! one by one, mapped into memory. The crate has no kernels, so the [`Device`] comes from `sinew-ops-cpu` or
//! `sinew-ops-cuda`.
//!
//! Sizes that a file declares are checked against its length before anything is allocated for them. A save that
//! fails or is interrupted leaves the previous file whole. This crate never unpickles anything.

mod archive;
mod atomic;
#[doc(hidden)]
pub mod guard;
mod npy;
mod raw;
mod safetensors;
mod stream;

use std::fs;
use std::path::Path;

pub use archive::Archive;
pub use atomic::replace_file;
pub use npy::{from_npy, load_npy, save_npy, to_npy};
#[doc(no_inline)]
pub use sinew_ops_core::{Device, Error, ErrorKind, Result, Tensor};

pub use self::safetensors::{
    from_safetensors, load_safetensors, save_safetensors, save_safetensors_with, to_safetensors,
};
// These and the function below are not public API: `sinew-layers` and `sinew-train` build their own files on them.
#[doc(hidden)]
pub use self::{
    atomic::{remove_drafts, save},
    safetensors::{safetensors_metadata, to_safetensors_with},
};

/// Reads a file and parses it. An error names the file.
#[doc(hidden)]
pub fn load<T>(path: &Path, parse: impl FnOnce(&[u8]) -> Result<T>) -> Result<T> {
    parse(&fs::read(path).map_err(|source| Error::io(path, source))?).map_err(|error| error.within(path.display()))
}
