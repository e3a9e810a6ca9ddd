//! One model on the hub, held to one commit.

use std::path::PathBuf;
use std::sync::OnceLock;

use sinew_ops_core::{Error, Result};
use ureq::http::StatusCode;

use crate::Hub;
use crate::cache::Cache;
use crate::download::Download;
use crate::http::{Answer, Client, Entry, Failure, Listing, Metadata, Retry};
use crate::names::Name;

/// Whether the caller can do without a file.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Need {
    Required,
    Optional,
}

pub(crate) struct Remote {
    hub: Hub,
    name: Name,
    cache: Cache,
    /// Set by the cache, or else by the server's first answer.
    commit: OnceLock<String>,
    /// A model that is in the cache never pays for setting up TLS.
    client: OnceLock<Client>,
}

impl Remote {
    pub(crate) fn new(hub: &Hub, name: &str) -> Result<Self> {
        let name = Name::parse(name)?;
        let root = hub.cache.as_ref().ok_or_else(|| Error::invalid("there is no home folder; set HF_HOME"))?;
        let cache = Cache::new(root, &name.id);
        let commit = cache.commit_of(&name.revision).map(OnceLock::from).unwrap_or_default();
        Ok(Self { hub: hub.clone(), name, cache, commit, client: OnceLock::new() })
    }

    pub(crate) fn commit(&self) -> Option<&str> {
        self.commit.get().map(String::as_str)
    }

    pub(crate) fn cached(&self, file: &str) -> Option<PathBuf> {
        Some(self.cache.path(self.commit()?, file)).filter(|path| path.is_file())
    }

    fn is_known_absent(&self, file: &str) -> bool {
        self.commit().is_some_and(|commit| self.cache.is_absent(commit, file))
    }

    /// The file, from the cache or else from the server.
    pub(crate) fn find(&self, file: &str, need: Need) -> Result<Option<PathBuf>> {
        if let Some(path) = self.cached(file) {
            return Ok(Some(path));
        }
        // Before failing for want of a file, it is worth asking whether the branch has gained it.
        if (need == Need::Optional || self.hub.offline) && self.is_known_absent(file) {
            return Ok(None);
        }
        if self.hub.offline {
            return Err(self.not_cached(file));
        }
        match self.describe(file, need)? {
            Entry::File(metadata) => self.download(file, &metadata).map(Some),
            Entry::Absent { commit } => {
                self.cache.note_absent(&commit, file);
                Ok(None)
            }
            // It isn't remembered, as it may be a passing fault of a mirror.
            Entry::NotFound if self.commit().is_some() => Ok(None),
            Entry::NotFound | Entry::NoSuchRevision => {
                let cause = Error::invalid("the server says 404 Not Found; check the name and the revision");
                Err(self.locate(file, cause))
            }
        }
    }

    fn not_cached(&self, file: &str) -> Error {
        let what = if self.commit().is_some() { file } else { "it" };
        Error::invalid(format!("{what} is not in {}, and HF_HUB_OFFLINE is set", self.cache.root().display()))
    }

    /// What `file` is in our commit. The revision is asked first, which works on mirrors that only know branches.
    fn describe(&self, file: &str, need: Need) -> Result<Entry> {
        let newest = self.head(&self.name.revision, file)?;
        let Some(newest_commit) = newest.commit() else {
            // The branch may have lost the file, or be gone itself.
            let Some(commit) = self.commit().filter(|&commit| commit != self.name.revision) else { return Ok(newest) };
            let ours = self.head(commit, file)?;
            return Ok(if ours.commit() == Some(commit) { ours } else { newest });
        };
        let commit = self.pin(newest_commit)?;
        if commit == newest_commit {
            return Ok(newest);
        }
        let ours = self.head(commit, file)?;
        let is_only_in_newest = matches!((&ours, &newest), (Entry::Absent { .. }, Entry::File(_)));
        if ours.commit() != Some(commit) || is_only_in_newest && need == Need::Required {
            return Err(self.move_on(newest_commit));
        }
        Ok(ours)
    }

    /// Our commit, which is `offered` if we had none.
    fn pin(&self, offered: &str) -> Result<&str> {
        let is_first = self.commit.set(offered.to_owned()).is_ok();
        if is_first {
            self.cache.set_commit_of(&self.name.revision, offered)?;
        }
        Ok(self.commit.wait())
    }

    /// Our commit cannot be completed, and files of it may have been handed out. The next opening starts afresh.
    fn move_on(&self, newest_commit: &str) -> Error {
        self.cache.set_commit_of(&self.name.revision, newest_commit).err().unwrap_or_else(changed)
    }

    fn head(&self, revision: &str, file: &str) -> Result<Entry> {
        let mut retry = Retry::new(&self.hub, file);
        loop {
            match self.head_once(revision, file) {
                Ok(entry) => return Ok(entry),
                Err(failure) => retry.wait_after(failure).map_err(|error| self.locate(file, error))?,
            }
        }
    }

    fn head_once(&self, revision: &str, file: &str) -> Result<Entry, Failure> {
        let entry = self.client().head(&self.name.url_path(revision, file))?.into_entry()?;
        // A mirror's 404 may name no commit. Its list of files does.
        if matches!(entry, Entry::NotFound)
            && let Some(listing) = Listing::read(self.client().get(&self.name.listing_path(revision), 0)?)?
        {
            return listing.explain_not_found(file);
        }
        Ok(entry)
    }

    fn download(&self, file: &str, metadata: &Metadata) -> Result<PathBuf> {
        let wait = || (self.hub.notify)(&format!("waiting for another download of {file} of {}", self.name.id));
        self.cache.add(file, metadata, wait, |partial| {
            (self.hub.notify)(&format!("downloading {file} of {}{}", self.name.id, in_megabytes(metadata.size)));
            let get = |offset| self.get(file, &metadata.commit, offset);
            Download::new(&self.hub, file, metadata, partial).run(get).map_err(|error| self.locate(file, error))
        })
    }

    /// The content of `file` in `commit`, from `offset` on. The branch can move between any two requests.
    fn get(&self, file: &str, commit: &str, offset: u64) -> Result<Answer, Failure> {
        let get = |revision| self.client().get(&self.name.url_path(revision, file), offset);
        let is_ours = |answer: &Answer| answer.commit().is_none_or(|served| served == commit);
        let newest = get(&self.name.revision)?;
        if is_ours(&newest) && newest.status() != StatusCode::NOT_FOUND {
            return Ok(newest);
        }
        Some(get(commit)?).filter(is_ours).ok_or_else(|| changed().into())
    }

    fn client(&self) -> &Client {
        self.client.get_or_init(|| Client::new(self.hub.server.clone()))
    }

    fn locate(&self, file: &str, error: Error) -> Error {
        match self.hub.server.url(&self.name.url_path(&self.name.revision, file)) {
            Ok(url) => error.within(format_args!("cannot download {url}")),
            Err(_) => error,
        }
    }
}

fn changed() -> Error {
    Error::invalid("the model changed on the server after its first files were fetched; try again")
}

fn in_megabytes(size: Option<u64>) -> String {
    match size {
        Some(size @ 1_000_000..) => format!(" ({:.0} MB)", size as f64 / 1e6),
        _ => String::new(),
    }
}
