//! What the server's status and headers mean. No text of the server's goes into an error, as it may repeat a secret.

use std::io::Read;

use ureq::Body;
use ureq::http::{Response, StatusCode};

use super::retry::{Failure, requested_wait};
use crate::names::is_plain;

/// What the server says is at a path.
pub(crate) enum Entry {
    File(Metadata),
    /// The commit has no such file.
    Absent {
        commit: String,
    },
    /// A 404 that names no commit, as a mirror may give.
    NotFound,
    NoSuchRevision,
}

pub(crate) struct Metadata {
    pub(crate) commit: String,
    /// Names the content.
    pub(crate) etag: String,
    pub(crate) size: Option<u64>,
}

impl Entry {
    pub(crate) fn commit(&self) -> Option<&str> {
        match self {
            Self::File(Metadata { commit, .. }) | Self::Absent { commit } => Some(commit),
            Self::NotFound | Self::NoSuchRevision => None,
        }
    }
}

/// Whether a request carried the token, or why not.
#[derive(Clone, Copy)]
pub(super) enum Credentials {
    Sent,
    None,
    LeftBehind,
    HiddenFromProxy,
}

/// The last response in a chain of redirects.
pub(crate) struct Answer {
    response: Response<Body>,
    /// The first commit that was named on the way.
    commit: Option<String>,
    credentials: Credentials,
}

impl Answer {
    /// Fails if the server is busy.
    pub(super) fn new(
        response: Response<Body>,
        commit: Option<String>,
        credentials: Credentials,
    ) -> Result<Self, Failure> {
        let status = response.status();
        if matches!(status.as_u16(), 408 | 429 | 500 | 502..=504) {
            let wait = requested_wait(response.headers());
            return Err(Failure::Transient { why: format!("the server says {status}"), wait });
        }
        Ok(Self { response, commit, credentials })
    }

    pub(crate) fn status(&self) -> StatusCode {
        self.response.status()
    }

    pub(crate) fn commit(&self) -> Option<&str> {
        self.commit.as_deref()
    }

    /// Reads the answer to a `HEAD`.
    pub(crate) fn into_entry(self) -> Result<Entry, Failure> {
        if self.status() == StatusCode::NOT_FOUND {
            return match (self.header("x-error-code"), commit_in(&self.response)) {
                (Some("EntryNotFound") | None, Some(commit)) => Ok(Entry::Absent { commit }),
                (Some("EntryNotFound") | None, None) if self.commit.is_none() => Ok(Entry::NotFound),
                (Some("RevisionNotFound"), _) => Ok(Entry::NoSuchRevision),
                _ => Err(self.refusal()),
            };
        }
        if self.status().as_u16() >= 400 {
            return Err(self.refusal());
        }
        let foreign = "the answer is not that of a Hugging Face hub; check HF_ENDPOINT and any proxy";
        self.metadata().map(Entry::File).ok_or_else(|| Failure::fatal(foreign))
    }

    fn metadata(&self) -> Option<Metadata> {
        let etag = self.header("x-linked-etag").or(self.header("etag"))?;
        let etag = Some(etag.trim_start_matches("W/").trim_matches('"')).filter(|etag| is_plain(etag))?;
        let size = self.header("x-linked-size").and_then(|size| size.parse().ok()).or(self.file_size());
        Some(Metadata { commit: self.commit.clone()?, etag: etag.to_owned(), size })
    }

    /// The size of the whole file, of which this response may have a part.
    pub(crate) fn file_size(&self) -> Option<u64> {
        match self.status() {
            StatusCode::OK => self.header("content-length")?.parse().ok(),
            StatusCode::PARTIAL_CONTENT => self.header("content-range")?.rsplit_once('/')?.1.parse().ok(),
            _ => None,
        }
    }

    pub(crate) fn range_start(&self) -> Option<u64> {
        self.header("content-range")?.strip_prefix("bytes ")?.split_once('-')?.0.parse().ok()
    }

    /// Whether the body marks its own end.
    pub(crate) fn is_chunked(&self) -> bool {
        self.header("transfer-encoding").is_some_and(|coding| coding.eq_ignore_ascii_case("chunked"))
    }

    pub(crate) fn into_reader(self) -> impl Read {
        self.response.into_body().into_reader()
    }

    /// The status as an error, with what to do about it.
    pub(crate) fn refusal(&self) -> Failure {
        let is_gated = self.header("x-error-code") == Some("GatedRepo");
        let advice = match (self.status().as_u16(), self.credentials) {
            (401 | 403, Credentials::LeftBehind) => "; a redirect led to another server, which never gets the token",
            (401 | 403, Credentials::HiddenFromProxy) => {
                "; the token is not sent through a proxy without TLS, so use an https endpoint or NO_PROXY"
            }
            (401 | 403, _) if is_gated => "; the model is gated, so accept its terms on its page and set HF_TOKEN",
            (401 | 403, Credentials::None) => "; check the name, or set HF_TOKEN if the model is private",
            (401 | 403, Credentials::Sent) => "; check the name, and that your token is valid and may read the model",
            (404, _) => "; check the name",
            _ => "",
        };
        Failure::fatal(format_args!("the server says {}{advice}", self.status()))
    }

    fn header(&self, name: &str) -> Option<&str> {
        self.response.headers().get(name)?.to_str().ok()
    }
}

pub(super) fn commit_in(response: &Response<Body>) -> Option<String> {
    let commit = response.headers().get("x-repo-commit")?.to_str().ok()?;
    is_plain(commit).then(|| commit.to_owned())
}
