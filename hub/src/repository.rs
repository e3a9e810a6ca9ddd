//! A model's files, wherever they are.

use std::path::{Path, PathBuf};
use std::{fmt, fs, io};

use sinew_ops_core::{Error, Result};

use crate::names::check_file;
use crate::remote::{Need, Remote};
use crate::shards;

/// The files of one model, in a folder or on the hub. [`Hub::open`](crate::Hub::open) gives one.
///
/// Files are named by their path in the repository, with `/` between folders. Each method gives paths on this
/// machine, and downloads what the cache lacks. All files come from one commit: the one that the cache has for the
/// revision, or else the one that the server names first.
pub struct Repository {
    source: PathBuf,
    remote: Option<Remote>,
}

impl Repository {
    pub(crate) fn local(folder: &Path) -> Self {
        Self { source: folder.to_owned(), remote: None }
    }

    pub(crate) fn remote(source: &Path, remote: Remote) -> Self {
        Self { source: source.to_owned(), remote: Some(remote) }
    }

    /// The commit that the files come from. A folder has none, nor has a new model before its first file.
    pub fn commit(&self) -> Option<&str> {
        self.remote.as_ref()?.commit()
    }

    /// A file that must be there.
    pub fn get(&self, file: &str) -> Result<PathBuf> {
        self.find(file, Need::Required)?.ok_or_else(|| self.locate(Error::invalid(format!("there is no {file}"))))
    }

    /// Several files that must be there, in the order given.
    pub fn get_all(&self, files: impl IntoIterator<Item = impl AsRef<str>>) -> Result<Vec<PathBuf>> {
        files.into_iter().map(|file| self.get(file.as_ref())).collect()
    }

    /// A file that the model may lack. The cache remembers that it does.
    ///
    /// `None` means that the file is known to be absent. When that cannot be found out, it is an error.
    pub fn get_optional(&self, file: &str) -> Result<Option<PathBuf>> {
        self.find(file, Need::Optional)
    }

    /// The weights: `file`, which is usually `model.safetensors`, or else each shard that its `.index.json` names.
    pub fn safetensors(&self, file: &str) -> Result<Vec<PathBuf>> {
        check_file(file).map_err(|error| self.locate(error))?;
        let index = format!("{file}.index.json");
        // Python may have fetched the shards without asking for the single file.
        let has_only_index = |remote: &Remote| remote.cached(file).is_none() && remote.cached(&index).is_some();
        if !self.remote.as_ref().is_some_and(has_only_index)
            && let Some(whole) = self.get_optional(file)?
        {
            return Ok(vec![whole]);
        }
        if let Some(path) = self.get_optional(&index)? {
            let folder = &file[..file.rfind('/').map_or(0, |slash| slash + 1)];
            return self.get_all(shards::listed_in(&path)?.iter().map(|shard| format!("{folder}{shard}")));
        }
        // The branch may have gained the file since the cache noted its absence.
        let whole = self.find(file, Need::Required)?.ok_or_else(|| {
            let advice = "a pytorch_model.bin is a pickle, which is never read; convert it";
            self.locate(Error::invalid(format!("there is no {file}, nor {index}; {advice}")))
        })?;
        Ok(vec![whole])
    }

    fn find(&self, file: &str, need: Need) -> Result<Option<PathBuf>> {
        check_file(file).map_err(|error| self.locate(error))?;
        match &self.remote {
            Some(remote) => remote.find(file, need).map_err(|error| self.locate(error)),
            None => find_in_folder(&self.source, file),
        }
    }

    fn locate(&self, error: Error) -> Error {
        error.within(self.source.display())
    }
}

fn find_in_folder(folder: &Path, file: &str) -> Result<Option<PathBuf>> {
    let path = folder.join(file);
    match fs::metadata(&path) {
        Ok(about) if about.is_file() => Ok(Some(path)),
        // A device or a pipe may never end.
        Ok(_) => Err(Error::invalid("this is not a regular file").within(path.display())),
        // A broken link or a missing folder is a damaged model, not one that does without the file.
        Err(error) if error.kind() == io::ErrorKind::NotFound && !path.is_symlink() && folder.is_dir() => Ok(None),
        Err(error) => Err(Error::io(path, error)),
    }
}

impl fmt::Debug for Repository {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Repository").field("source", &self.source).field("commit", &self.commit()).finish()
    }
}
