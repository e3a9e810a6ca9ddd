//! Replaces a set of files in a folder all at once, and touches nothing else there.
//!
//! The new files are written into `.sinew-writing`. Renaming that to `.sinew-written` is the moment they take effect,
//! since readers look there first. They are then moved up one by one, and the next save finishes any move that was cut
//! short. Swapping whole folders instead would take the user's own files along, and cannot be done on a mount point.

use std::fs::{self, File};
use std::io;
use std::path::{Path, PathBuf};

use crate::{Error, Result};

const WRITING: &str = ".sinew-writing";
const WRITTEN: &str = ".sinew-written";

pub(super) struct Folder<'a> {
    pub(super) path: &'a Path,
    /// Keeps out other processes, and flushes renames. Not every system can open a folder.
    handle: Option<File>,
}

impl<'a> Folder<'a> {
    pub(super) fn for_reading(path: &'a Path) -> Self {
        Self::locked(path, File::lock_shared)
    }

    pub(super) fn for_writing(path: &'a Path) -> Result<Self> {
        if path.is_file() {
            return Err(Error::invalid("this is a file, but a model is saved as a folder").within(path.display()));
        }
        at(path, fs::create_dir_all(path))?;
        Ok(Self::locked(path, File::lock))
    }

    fn locked(path: &'a Path, lock: fn(&File) -> io::Result<()>) -> Self {
        let handle = path.is_dir().then(|| File::open(path).ok()).flatten();
        // Some network file systems have no locks. One process at a time is still safe there.
        let _ = handle.as_ref().map(lock);
        Self { path, handle }
    }

    /// Where the current version of a file is.
    pub(super) fn file(&self, name: &str) -> PathBuf {
        let pending = self.pending().map(|written| written.join(name)).filter(|path| path.exists());
        pending.unwrap_or_else(|| self.path.join(name))
    }

    /// A link is never followed here, or a folder from a stranger could have a save move files from elsewhere.
    fn pending(&self) -> Option<PathBuf> {
        Some(self.path.join(WRITTEN)).filter(|path| path.symlink_metadata().is_ok_and(|about| about.is_dir()))
    }

    /// Puts in place the files that `write` saves, and flushes, into the folder that it is given.
    pub(super) fn replace(&self, write: impl FnOnce(&Path) -> Result<()>) -> Result<()> {
        self.move_up()?;
        let writing = self.path.join(WRITING);
        let committed = make_empty(&writing)
            .and_then(|()| write(&writing))
            .and_then(|()| at(&writing, fs::rename(&writing, self.path.join(WRITTEN))));
        if committed.is_err() {
            let _ = fs::remove_dir_all(&writing);
        }
        committed?;
        let _ = self.handle.as_ref().map(File::sync_all);
        self.move_up()
    }

    /// Fails if files cannot be written here.
    pub(super) fn probe(&self) -> Result<()> {
        let writing = self.path.join(WRITING);
        make_empty(&writing)?;
        at(&writing, fs::remove_dir(&writing))
    }

    fn move_up(&self) -> Result<()> {
        let Some(written) = self.pending() else { return Ok(()) };
        for entry in at(&written, fs::read_dir(&written).and_then(Iterator::collect::<io::Result<Vec<_>>>))? {
            let target = self.path.join(entry.file_name());
            at(&target, fs::rename(entry.path(), &target))?;
        }
        at(&written, fs::remove_dir(&written))
    }
}

fn make_empty(writing: &Path) -> Result<()> {
    if writing.exists() {
        at(writing, fs::remove_dir_all(writing))?;
    }
    at(writing, fs::create_dir(writing))
}

fn at<T>(path: &Path, result: io::Result<T>) -> Result<T> {
    result.map_err(|error| Error::io(path, error))
}
