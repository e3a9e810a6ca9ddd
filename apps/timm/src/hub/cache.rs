//! One model in the cache: `blobs/ETAG` holds contents, `snapshots/COMMIT/FILE` links to them, and `refs/REVISION`
//! names a commit.

use std::fs::{self, File};
use std::io;
use std::path::{Path, PathBuf};

use sinew_registry::{Error, Result};

pub(super) struct Repository<'a> {
    id: &'a str,
    revision: &'a str,
    folder: PathBuf,
}

/// Whether a name is safe both in a path and in a URL.
pub(super) fn is_plain(name: &str) -> bool {
    (1..=128).contains(&name.len())
        && !name.starts_with('.')
        && name.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"._-".contains(&byte))
}

impl<'a> Repository<'a> {
    /// `name` is `OWNER/NAME`, with or without `@REVISION`.
    pub(super) fn new(name: &'a str, cache: &Path) -> Result<Self> {
        let (id, revision) = name.split_once('@').unwrap_or((name, "main"));
        match id.split_once('/') {
            Some((owner, model)) if [owner, model].into_iter().chain(revision.split('/')).all(is_plain) => {
                Ok(Self { id, revision, folder: cache.join(format!("models--{owner}--{model}")) })
            }
            _ => Err(Error::invalid(
                "expected hf:OWNER/NAME or hf:OWNER/NAME@REVISION, such as hf:timm/resnet18.a1_in1k",
            )),
        }
    }

    pub(super) fn url_path(&self, file: &str) -> String {
        format!("/{}/resolve/{}/{file}", self.id, self.revision.replace('/', "%2F"))
    }

    fn reference(&self) -> PathBuf {
        self.folder.join("refs").join(self.revision)
    }

    fn snapshot(&self, commit: &str) -> PathBuf {
        self.folder.join("snapshots").join(commit)
    }

    /// Where the revision's files are, if any are there. A revision that has no reference may be a commit itself.
    pub(super) fn known_snapshot(&self) -> Option<PathBuf> {
        let commit = fs::read_to_string(self.reference()).unwrap_or_else(|_| self.revision.to_owned());
        is_plain(commit.trim()).then(|| self.snapshot(commit.trim()))
    }

    /// Puts `file` into a snapshot. `download` is asked for the content unless the cache has it.
    pub(super) fn add(
        &self,
        file: &str,
        commit: &str,
        etag: &str,
        download: impl FnOnce(&mut File) -> Result<()>,
    ) -> Result<()> {
        let (blob, place) = (self.folder.join("blobs").join(etag), self.snapshot(commit).join(file));
        if place.is_file() {
            return Ok(());
        }
        if !blob.is_file() {
            write_whole(&blob, download)?;
        }
        let linked = fs::create_dir_all(self.snapshot(commit)).and_then(|()| link(&blob, etag, &place));
        // Another program may have been quicker, or an old link may have come back to life with its blob.
        if place.is_file() { Ok(()) } else { linked.map_err(|error| Error::io(&place, error)) }
    }

    /// Notes that the revision is `commit`, and gives its snapshot.
    pub(super) fn settle_on(&self, commit: &str) -> Result<PathBuf> {
        let reference = self.reference();
        if commit != self.revision {
            write_whole(&reference, |to| {
                io::Write::write_all(to, commit.as_bytes()).map_err(|error| Error::io(&reference, error))
            })?;
        }
        Ok(self.snapshot(commit))
    }
}

/// The file appears only once `write` has succeeded.
fn write_whole(path: &Path, write: impl FnOnce(&mut File) -> Result<()>) -> Result<()> {
    let (folder, mut builder) = (path.parent().unwrap_or(path), tempfile::Builder::new());
    // A cache may be shared, so the umask decides who reads it.
    #[cfg(unix)]
    builder.permissions(std::os::unix::fs::PermissionsExt::from_mode(0o666));
    let created = fs::create_dir_all(folder).and_then(|()| builder.suffix(".incomplete").tempfile_in(folder));
    let mut partial = created.map_err(|error| Error::io(folder, error))?;
    write(partial.as_file_mut())?;
    partial.persist(path).map(drop).map_err(|failure| Error::io(path, failure.error))
}

#[cfg(unix)]
fn link(_blob: &Path, etag: &str, place: &Path) -> io::Result<()> {
    std::os::unix::fs::symlink(Path::new("../../blobs").join(etag), place)
}

/// Symbolic links need privileges here.
#[cfg(not(unix))]
fn link(blob: &Path, _etag: &str, place: &Path) -> io::Result<()> {
    fs::hard_link(blob, place)
}
