//! The settings that all repositories share.

use std::fmt;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use sinew_ops_core::Result;

use crate::http::{Backoff, Server};
use crate::remote::Remote;
use crate::{Progress, Repository, environment};

/// Where `hf:` models come from, and where they are kept. Making or cloning one opens no connection.
///
/// Downloads use the system's certificates, and the proxy in `ALL_PROXY`, `HTTPS_PROXY` or `HTTP_PROXY`, with
/// `NO_PROXY`.
#[derive(Clone)]
pub struct Hub {
    pub(crate) server: Server,
    pub(crate) cache: Option<PathBuf>,
    pub(crate) offline: bool,
    pub(crate) backoff: Backoff,
    pub(crate) notify: Arc<dyn Fn(&str) + Send + Sync>,
    pub(crate) progress: Arc<dyn Fn(Progress<'_>) + Send + Sync>,
}

impl Hub {
    /// Downloads from `endpoint`, such as `https://huggingface.co`, into the folder `cache`, without a token.
    pub fn new(endpoint: &str, cache: impl Into<PathBuf>) -> Self {
        Self {
            server: Server::new(endpoint),
            cache: Some(cache.into()),
            offline: false,
            backoff: Backoff::default(),
            notify: Arc::new(|_| ()),
            progress: Arc::new(|_| ()),
        }
    }

    /// Takes its settings from where Python's `huggingface_hub` does.
    ///
    /// | Setting | The first of these that is set |
    /// |---|---|
    /// | Endpoint | `HF_ENDPOINT`; `https://huggingface.co` |
    /// | Home | `HF_HOME`; `huggingface` in `XDG_CACHE_HOME` or `~/.cache` |
    /// | Cache | `HF_HUB_CACHE`; `hub` in the home |
    /// | Token | `HF_TOKEN`; the file `HF_TOKEN_PATH`; `token` in the home, which `hf auth login` writes |
    /// | Offline | `HF_HUB_OFFLINE`; `TRANSFORMERS_OFFLINE` |
    ///
    /// It also follows `HF_HUB_DISABLE_IMPLICIT_TOKEN`, `HF_HUB_ETAG_TIMEOUT` and `HF_HUB_DOWNLOAD_TIMEOUT`.
    pub fn from_env() -> Self {
        let (server, cache) = (environment::server(), environment::cache());
        Self { server, cache, offline: environment::is_offline(), ..Self::new("", "") }
    }

    /// Sends this token to the endpoint, for private and gated models.
    #[must_use]
    pub fn with_token(mut self, token: &str) -> Self {
        self.server.token = Some(token.to_owned());
        self
    }

    /// Whether to use nothing but the cache.
    #[must_use]
    pub fn with_offline(self, offline: bool) -> Self {
        Self { offline, ..self }
    }

    /// Repeats a failed request up to `retries` times. The wait doubles each time, unless the server asks for a
    /// longer one. The default is 6 retries, from a quarter of a second.
    #[must_use]
    pub fn with_retries(self, retries: u32, first_wait: Duration) -> Self {
        Self { backoff: Backoff { retries, first_wait }, ..self }
    }

    /// Calls `notify` with a line for people to read, whenever a download starts or has to wait.
    #[must_use]
    pub fn on_download(self, notify: impl Fn(&str) + Send + Sync + 'static) -> Self {
        Self { notify: Arc::new(notify), ..self }
    }

    /// Calls `progress` as the bytes of a file arrive, and once more when its download is over.
    #[must_use]
    pub fn on_progress(self, progress: impl Fn(Progress<'_>) + Send + Sync + 'static) -> Self {
        Self { progress: Arc::new(progress), ..self }
    }

    /// The files of a `source`: `hf:OWNER/NAME`, `hf:OWNER/NAME@REVISION`, or else a folder. Nothing is downloaded
    /// until a file is asked for.
    pub fn open(&self, source: impl AsRef<Path>) -> Result<Repository> {
        let source = source.as_ref();
        let Some(name) = Self::name_in(source) else { return Ok(Repository::local(source)) };
        let remote = Remote::new(self, name).map_err(|error| error.within(source.display()))?;
        Ok(Repository::remote(source, remote))
    }

    /// What follows the `hf:` of a source. A folder gives `None`.
    pub fn name_in(source: &Path) -> Option<&str> {
        source.to_str()?.strip_prefix("hf:")
    }
}

/// It leaves out the token, and any password in the endpoint.
impl fmt::Debug for Hub {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Hub")
            .field("endpoint", &self.server.url("").ok().map(|url| url.to_string()))
            .field("cache", &self.cache)
            .field("offline", &self.offline)
            .finish_non_exhaustive()
    }
}
