//! Tensors in files: NumPy's `.npy`, and with the `safetensors` feature, `.safetensors`.
//!
//! Sizes that a file declares are checked against its length before anything is allocated for them. A save that
//! fails or is interrupted leaves the previous file whole.

mod bytes;
mod npy;
#[cfg(feature = "safetensors")]
mod safetensors;

use std::fs::{self, File};
use std::io::Write;
use std::path::Path;
use std::sync::atomic::{AtomicU64, Ordering};

pub use npy::{from_npy, load_npy, save_npy, to_npy};

#[cfg(feature = "safetensors")]
pub use self::safetensors::{
    from_safetensors, load_safetensors, safetensors_metadata, save_safetensors, to_safetensors, to_safetensors_with,
};
use crate::{Error, Result};

/// Reads a file and parses it. An error names the file.
pub fn load<T>(path: &Path, parse: impl FnOnce(&[u8]) -> Result<T>) -> Result<T> {
    parse(&fs::read(path).map_err(|source| Error::io(path, source))?).map_err(|error| error.within(path.display()))
}

/// Writes beside the file, then renames over it, so that it is replaced whole or not at all.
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
