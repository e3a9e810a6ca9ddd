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
mod buffer;
mod npy;
mod raw;
mod read;
mod safetensors;
mod stream;

pub use archive::Archive;
pub use atomic::{remove_drafts, replace_file, replace_file_unbuffered, save};
pub use npy::{from_npy, load_npy, map_npy, save_npy, to_npy};
pub use read::{expect_regular, load, load_json, load_regular, utf8};
#[doc(no_inline)]
pub use sinew_ops_core::{Device, Error, ErrorKind, Result, Tensor};

pub use self::safetensors::{
    from_safetensors, load_safetensors, safetensors_metadata, save_safetensors, save_safetensors_with, to_safetensors,
    to_safetensors_with,
};
