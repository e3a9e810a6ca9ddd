//! Finding a model's files in the Hugging Face cache, and fetching those that are missing.

mod cache;
mod download;
mod url;

use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::{env, fmt};

use sinew_registry::{Error, Result};

use self::cache::Repository;
use self::download::Client;
use self::url::Url;
use crate::card::{CONFIG, MAX_CONFIG_BYTES};
use crate::weights::{MAX_WEIGHTS_BYTES, WEIGHTS};

type Notify = dyn Fn(&str) + Send + Sync;

/// Where `hf:` models come from, and where they are kept. The cache is the one that Python's `huggingface_hub` uses.
///
/// Files in the cache are used as they are, without asking the server for newer ones. Downloads use the system's
/// certificates, and the proxy in `ALL_PROXY`, `HTTPS_PROXY` or `HTTP_PROXY`, with `NO_PROXY`.
#[derive(Clone)]
pub struct Hub {
    endpoint: String,
    cache: Option<PathBuf>,
    token: Option<String>,
    offline: bool,
    notify: Arc<Notify>,
}

impl Hub {
    /// Downloads from `endpoint`, such as `https://huggingface.co`, into the folder `cache`.
    pub fn new(endpoint: &str, cache: impl Into<PathBuf>) -> Self {
        let endpoint = endpoint.trim_end_matches('/').to_owned();
        Self { endpoint, cache: Some(cache.into()), token: None, offline: false, notify: Arc::new(|_| ()) }
    }

    /// Follows `HF_ENDPOINT`, `HF_TOKEN` and `HF_HUB_OFFLINE`. The cache is `HF_HUB_CACHE`, or `hub` in `HF_HOME`, or
    /// `huggingface/hub` in `XDG_CACHE_HOME` or `~/.cache`.
    pub fn from_env() -> Self {
        let text = |name: &str| env::var(name).ok().filter(|value| !value.is_empty());
        let path = |name: &str| {
            let path = PathBuf::from(env::var_os(name).filter(|value| !value.is_empty())?);
            Some(path.strip_prefix("~").ok().and_then(|rest| Some(env::home_dir()?.join(rest))).unwrap_or(path))
        };
        let caches = path("XDG_CACHE_HOME").or_else(|| Some(env::home_dir()?.join(".cache")));
        let home = path("HF_HOME").or(caches.map(|caches| caches.join("huggingface")));
        Self {
            cache: path("HF_HUB_CACHE").or(path("HUGGINGFACE_HUB_CACHE")).or(home.map(|home| home.join("hub"))),
            token: text("HF_TOKEN").map(|token| token.trim().to_owned()),
            offline: text("HF_HUB_OFFLINE")
                .is_some_and(|flag| ["1", "on", "true", "yes"].contains(&&*flag.to_lowercase())),
            ..Self::new(&text("HF_ENDPOINT").unwrap_or_else(|| "https://huggingface.co".to_owned()), "")
        }
    }

    /// Calls `notify` with a line for people to read, whenever a download starts.
    #[must_use]
    pub fn on_download(self, notify: impl Fn(&str) + Send + Sync + 'static) -> Self {
        Self { notify: Arc::new(notify), ..self }
    }

    /// What follows the `hf:` of a source.
    pub(crate) fn name_in(source: &Path) -> Option<&str> {
        source.to_str()?.strip_prefix("hf:")
    }

    /// The folder that holds the config of `source` and, if they are wanted, its weights.
    pub(crate) fn folder(&self, source: &Path, with_weights: bool) -> Result<PathBuf> {
        let files = [(CONFIG, MAX_CONFIG_BYTES), (WEIGHTS, MAX_WEIGHTS_BYTES)];
        match Self::name_in(source) {
            Some(name) => self
                .fetch(name, &files[..1 + usize::from(with_weights)])
                .map_err(|error| error.within(source.display())),
            None => Ok(source.to_owned()),
        }
    }

    fn fetch(&self, name: &str, files: &[(&str, u64)]) -> Result<PathBuf> {
        let cache = self.cache.as_ref().ok_or_else(|| Error::invalid("there is no home folder; set HF_HOME"))?;
        let repository = Repository::new(name, cache)?;
        let is_complete = |snapshot: &PathBuf| files.iter().all(|(file, _)| snapshot.join(file).is_file());
        if let Some(snapshot) = repository.known_snapshot().filter(is_complete) {
            return Ok(snapshot);
        }
        if self.offline {
            return Err(Error::invalid(format!("it is not in {}, and HF_HUB_OFFLINE is set", cache.display())));
        }
        let (client, mut commit) = (Client::new(&self.endpoint, self.token.as_deref()), None);
        for &(file, limit) in files {
            let remote = client.describe(&repository.url_path(file))?;
            if *commit.get_or_insert_with(|| remote.commit.clone()) != remote.commit {
                return Err(Error::invalid("the model changed on the server during the download; try again"));
            }
            repository.add(file, &remote.commit, &remote.etag, |to| {
                let size = remote
                    .size
                    .filter(|&size| size >= 1_000_000)
                    .map(|size| format!(" ({} MB)", size.saturating_add(500_000) / 1_000_000));
                (self.notify)(&format!("downloading {file} of {name}{}", size.unwrap_or_default()));
                client.download(&remote, limit, to)
            })?;
        }
        repository.settle_on(&commit.unwrap_or_default())
    }
}

/// It leaves the token out.
impl fmt::Debug for Hub {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let endpoint = Url::parse(&self.endpoint).map(|url| url.to_string());
        f.debug_struct("Hub").field("endpoint", &endpoint).field("cache", &self.cache).finish_non_exhaustive()
    }
}
