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
//! The `load_` and `save_` functions take a path instead. The crate has no kernels, so the [`Device`] comes from
//! `sinew-ops-cpu` or `sinew-ops-cuda`.
//!
//! Sizes that a file declares are checked against its length before anything is allocated for them. A save that
//! fails or is interrupted leaves the previous file whole. This crate never unpickles anything.
#![forbid(unsafe_code)]

#[doc(hidden)]
pub mod guard;
mod npy;
mod safetensors;

use std::fs::{self, File};
use std::io::Write;
use std::path::Path;
use std::sync::atomic::{AtomicU64, Ordering};

pub use npy::{from_npy, load_npy, save_npy, to_npy};
#[doc(no_inline)]
pub use sinew_ops_core::{Device, Error, ErrorKind, Result, Tensor};

pub use self::safetensors::{from_safetensors, load_safetensors, save_safetensors, to_safetensors};
// These and the functions below are not public API: `sinew-layers` and `sinew-train` build their own files on them.
#[doc(hidden)]
pub use self::safetensors::{safetensors_metadata, to_safetensors_with};

/// Reads a file and parses it. An error names the file.
#[doc(hidden)]
pub fn load<T>(path: &Path, parse: impl FnOnce(&[u8]) -> Result<T>) -> Result<T> {
    parse(&fs::read(path).map_err(|source| Error::io(path, source))?).map_err(|error| error.within(path.display()))
}

/// Writes beside the file, then renames over it, so that it is replaced whole or not at all.
#[doc(hidden)]
pub fn save(path: &Path, bytes: &[u8]) -> Result<()> {
    static SAVES: AtomicU64 = AtomicU64::new(0);
    let mut draft = path.as_os_str().to_owned();
    draft.push(format!(".{}-{}.partial", std::process::id(), SAVES.fetch_add(1, Ordering::Relaxed)));
    let mut file = File::create_new(&draft).map_err(|source| Error::io(path, source))?;
    let written = file.write_all(bytes).and_then(|()| file.sync_all());
    drop(file);
    written.and_then(|()| fs::rename(&draft, path)).map_err(|source| {
        // The first error is the one to report.
        let _ = fs::remove_file(&draft);
        Error::io(path, source)
    })
}

/// Removes what [`save`]s of this file left beside it when their process was killed. No save of it may be under way.
#[doc(hidden)]
pub fn remove_drafts(path: &Path) {
    let is_number = |text: &str| !text.is_empty() && text.bytes().all(|byte| byte.is_ascii_digit());
    let is_draft = |name: &str| {
        let numbers = name.strip_prefix(path.file_name()?.to_str()?)?.strip_prefix('.')?.strip_suffix(".partial")?;
        numbers.split_once('-').map(|(process, save)| is_number(process) && is_number(save))
    };
    // A draft that stays does no harm beyond its size.
    let Ok(entries) = fs::read_dir(path.with_file_name(".")) else { return };
    for entry in entries.flatten().filter(|entry| entry.file_name().to_str().and_then(is_draft) == Some(true)) {
        let _ = fs::remove_file(entry.path());
    }
}
