//! One model in the cache, laid out as `huggingface_hub` does it.
//!
//! | In `models--OWNER--NAME` | Holds |
//! |---|---|
//! | `refs/REVISION` | the commit of a branch or tag |
//! | `blobs/ETAG` | the content of a file; with `.incomplete`, its start |
//! | `snapshots/COMMIT/FILE` | a link to a blob |
//! | `.no_exist/COMMIT/FILE` | nothing: the commit has no such file |
//! | `trees/COMMIT.json` | the list of the commit's files, which `hf download` leaves |

use std::fs::{self, File, TryLockError};
use std::io::{self, Write};
use std::path::{Path, PathBuf};

use serde_json::Value;
use sinew_files::replace_file_unbuffered;
use sinew_ops_core::{Error, Result};

use crate::http::Metadata;
use crate::names::{is_hex, is_plain};

pub(crate) struct Cache {
    folder: PathBuf,
    locks: PathBuf,
}

impl Cache {
    pub(crate) fn new(root: &Path, id: &str) -> Self {
        let name = format!("models--{}", id.replace('/', "--"));
        Self { folder: root.join(&name), locks: root.join(".locks").join(name) }
    }

    pub(crate) fn root(&self) -> &Path {
        folder_of(&self.folder)
    }

    pub(crate) fn path(&self, commit: &str, file: &str) -> PathBuf {
        self.folder.join("snapshots").join(commit).join(file)
    }

    pub(crate) fn commit_of(&self, revision: &str) -> Option<String> {
        if is_hex(revision, 40) {
            return Some(revision.to_owned());
        }
        let commit = fs::read_to_string(self.folder.join("refs").join(revision)).ok()?;
        is_plain(commit.trim()).then(|| commit.trim().to_owned())
    }

    pub(crate) fn set_commit_of(&self, revision: &str, commit: &str) -> Result<()> {
        if is_hex(revision, 40) {
            let wrong = || Error::invalid(format!("the server gives commit {commit} in place of {revision}"));
            return if revision == commit { Ok(()) } else { Err(wrong()) };
        }
        let reference = self.folder.join("refs").join(revision);
        write_whole(&reference, |to| to.write_all(commit.as_bytes()).map_err(|error| Error::io(&reference, error)))
    }

    pub(crate) fn is_absent(&self, commit: &str, file: &str) -> bool {
        self.absence(commit, file).is_file() || self.is_in_tree(commit, file) == Some(false)
    }

    /// A cache that cannot be written only costs a request the next time.
    pub(crate) fn note_absent(&self, commit: &str, file: &str) {
        let _ = write_whole(&self.absence(commit, file), |_| Ok(()));
    }

    fn absence(&self, commit: &str, file: &str) -> PathBuf {
        self.folder.join(".no_exist").join(commit).join(file)
    }

    fn is_in_tree(&self, commit: &str, file: &str) -> Option<bool> {
        let text = fs::read(self.folder.join("trees").join(format!("{commit}.json"))).ok()?;
        let tree: Value = serde_json::from_slice(&text).ok()?;
        let files = tree["files"].as_object().filter(|_| tree["format_version"] == 1)?;
        Some(files.contains_key(file))
    }

    /// Puts `file` into its snapshot. Unless the cache has the content, `download` must complete the file that it is
    /// given. `on_wait` is called if another download of that content has to end first.
    pub(crate) fn add(
        &self,
        file: &str,
        metadata: &Metadata,
        on_wait: impl FnOnce(),
        download: impl FnOnce(&mut File) -> Result<()>,
    ) -> Result<PathBuf> {
        let blob = self.folder.join("blobs").join(&metadata.etag);
        let lock = self.lock(&metadata.etag, on_wait);
        if !blob.is_file() {
            match lock {
                Ok(_) => resume(&blob, download)?,
                // Some network file systems have no locks. There each process keeps to a file of its own.
                Err(_) => write_whole(&blob, download)?,
            }
        }
        let place = self.path(&metadata.commit, file);
        let from_place = format!("{}blobs/{}", "../".repeat(1 + file.split('/').count()), metadata.etag);
        link(&blob, &from_place, &place)?;
        Ok(place)
    }

    /// Takes the lock that Python takes too. It lasts until the file is dropped or the process ends.
    fn lock(&self, etag: &str, on_wait: impl FnOnce()) -> io::Result<File> {
        let file = open_or_create(&self.locks.join(format!("{etag}.lock")))?;
        match file.try_lock() {
            Ok(()) => {}
            Err(TryLockError::WouldBlock) => {
                on_wait();
                file.lock()?;
            }
            Err(TryLockError::Error(error)) => return Err(error),
        }
        Ok(file)
    }
}

/// Goes on with what an earlier download of `blob` left, and leaves what it has if it fails.
fn resume(blob: &Path, download: impl FnOnce(&mut File) -> Result<()>) -> Result<()> {
    let mut path = blob.as_os_str().to_owned();
    path.push(".incomplete");
    let mut partial = open_or_create(path.as_ref()).map_err(|error| Error::io(&path, error))?;
    let outcome = download(&mut partial);
    let is_empty = partial.metadata().is_ok_and(|about| about.len() == 0);
    drop(partial);
    if outcome.is_err() && is_empty {
        let _ = fs::remove_file(&path);
    }
    outcome?;
    fs::rename(&path, blob).map_err(|error| Error::io(blob, error))
}

/// Makes `place` give the content of `blob`, in the cheapest way that the file system allows.
fn link(blob: &Path, from_place: &str, place: &Path) -> Result<()> {
    let failed = |error| Error::io(place, error);
    fs::create_dir_all(folder_of(place)).map_err(failed)?;
    // The link may be there already: another process was quicker, or it has come back to life with its blob.
    if symlink(from_place, place).is_ok() || place.is_file() || fs::hard_link(blob, place).is_ok() {
        return Ok(());
    }
    write_whole(place, |to| File::open(blob).and_then(|mut from| io::copy(&mut from, to)).map(drop).map_err(failed))
}

#[cfg(unix)]
use std::os::unix::fs::symlink;

/// Symbolic links need privileges here.
#[cfg(not(unix))]
fn symlink(_target: &str, _place: &Path) -> io::Result<()> {
    Err(io::ErrorKind::Unsupported.into())
}

/// The file appears only once `write` has succeeded.
fn write_whole(path: &Path, write: impl FnOnce(&mut File) -> Result<()>) -> Result<()> {
    fs::create_dir_all(folder_of(path)).map_err(|error| Error::io(path, error))?;
    replace_file_unbuffered(path, write)
}

fn open_or_create(path: &Path) -> io::Result<File> {
    fs::create_dir_all(folder_of(path))?;
    File::options().read(true).write(true).create(true).truncate(false).open(path)
}

fn folder_of(path: &Path) -> &Path {
    path.parent().unwrap_or(path)
}
