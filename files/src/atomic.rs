//! Replacing a file whole or not at all.

use std::fs::{self, File};
use std::io::{BufWriter, Write};
use std::path::Path;

use sinew_ops_core::{Error, Result};

const DRAFT_SUFFIX: &str = ".partial";

/// Makes `path` hold what `write` writes, or else leaves it as it was.
///
/// The bytes go to a draft beside the file, which is flushed to the disk and renamed over it. So the file is whole
/// wherever the process dies, and whoever has the old one open or mapped goes on seeing that.
pub fn replace_file(path: impl AsRef<Path>, write: impl FnOnce(&mut dyn Write) -> Result<()>) -> Result<()> {
    replace_file_unbuffered(&path, |draft| {
        let mut buffered = BufWriter::new(draft);
        write(&mut buffered)?;
        buffered.flush().map_err(|source| Error::io(path.as_ref(), source))
    })
}

/// [`replace_file`] for a writer that needs the draft itself, to read it back or to seek in it.
pub fn replace_file_unbuffered(path: impl AsRef<Path>, write: impl FnOnce(&mut File) -> Result<()>) -> Result<()> {
    let path = path.as_ref();
    let failed = |source| Error::io(path, source);
    let folder = folder_of(path);
    let mut prefix = path.file_name().unwrap_or_default().to_owned();
    prefix.push(format!(".{}-", std::process::id()));
    // A file that `tempfile` opened itself would be readable only by its owner.
    let create = |draft: &Path| File::create_new(draft);
    let mut draft =
        tempfile::Builder::new().prefix(&prefix).suffix(DRAFT_SUFFIX).make_in(folder, create).map_err(failed)?;

    write(draft.as_file_mut())?;
    draft.as_file().sync_all().map_err(failed)?;
    draft.into_temp_path().persist(path).map_err(|failure| failed(failure.error))?;
    // This makes the rename last. Not every system can open a folder.
    let _ = File::open(folder).and_then(|folder| folder.sync_all());
    Ok(())
}

/// [`replace_file`] with bytes that are at hand.
pub fn save(path: &Path, bytes: &[u8]) -> Result<()> {
    replace_file(path, |file| file.write_all(bytes).map_err(|source| Error::io(path, source)))
}

/// Removes the drafts that saves of this file left when their process was killed. No save of it may be under way.
pub fn remove_drafts(path: &Path) {
    let consists_of = |text: &str, allowed: fn(&u8) -> bool| !text.is_empty() && text.as_bytes().iter().all(allowed);
    let is_draft = |name: &str| {
        let tag = name.strip_prefix(path.file_name()?.to_str()?)?.strip_prefix('.')?.strip_suffix(DRAFT_SUFFIX)?;
        let (process, random) = tag.split_once('-')?;
        Some(consists_of(process, u8::is_ascii_digit) && consists_of(random, u8::is_ascii_alphanumeric))
    };
    // A draft that stays does no harm beyond its size.
    let Ok(entries) = fs::read_dir(folder_of(path)) else { return };
    for entry in entries.flatten().filter(|entry| entry.file_name().to_str().and_then(is_draft) == Some(true)) {
        let _ = fs::remove_file(entry.path());
    }
}

fn folder_of(file: &Path) -> &Path {
    file.parent().filter(|folder| !folder.as_os_str().is_empty()).unwrap_or(Path::new("."))
}
