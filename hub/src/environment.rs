//! The variables of Python's `huggingface_hub`. An empty one counts as unset.

use std::ffi::{OsStr, OsString};
use std::path::{Path, PathBuf};
use std::time::Duration;
use std::{env, fs};

use crate::http::Server;

pub(crate) fn server() -> Server {
    let default = Server::new(text("HF_ENDPOINT").as_deref().unwrap_or("https://huggingface.co"));
    Server {
        token: token(),
        head_timeout: seconds("HF_HUB_ETAG_TIMEOUT").unwrap_or(default.head_timeout),
        get_timeout: seconds("HF_HUB_DOWNLOAD_TIMEOUT").unwrap_or(default.get_timeout),
        ..default
    }
}

pub(crate) fn cache() -> Option<PathBuf> {
    path("HF_HUB_CACHE").or_else(|| path("HUGGINGFACE_HUB_CACHE")).or_else(|| Some(home()?.join("hub")))
}

pub(crate) fn is_offline() -> bool {
    flag("HF_HUB_OFFLINE").or_else(|| flag("TRANSFORMERS_OFFLINE")) == Some(true)
}

fn home() -> Option<PathBuf> {
    let caches = || path("XDG_CACHE_HOME").or_else(|| Some(env::home_dir()?.join(".cache")));
    path("HF_HOME").or_else(|| Some(caches()?.join("huggingface")))
}

fn token() -> Option<String> {
    if flag("HF_HUB_DISABLE_IMPLICIT_TOKEN") == Some(true) {
        return None;
    }
    text("HF_TOKEN").or_else(|| text("HUGGING_FACE_HUB_TOKEN")).or_else(saved_token)
}

/// In a shared home the file may be another user's, and unreadable. Public models must still load.
fn saved_token() -> Option<String> {
    let file = path("HF_TOKEN_PATH").or_else(|| Some(home()?.join("token")))?;
    trimmed(&fs::read_to_string(file).ok()?)
}

pub(crate) fn text(name: &str) -> Option<String> {
    trimmed(&env::var(name).ok()?)
}

fn trimmed(text: &str) -> Option<String> {
    Some(text.trim().to_owned()).filter(|text| !text.is_empty())
}

fn flag(name: &str) -> Option<bool> {
    text(name).map(|value| ["1", "on", "true", "yes"].contains(&value.to_lowercase().as_str()))
}

fn seconds(name: &str) -> Option<Duration> {
    let seconds: u32 = text(name)?.parse().ok()?;
    (seconds > 0).then(|| Duration::from_secs(seconds.into()))
}

/// A leading `~` is expanded, and so is a part that is `$NAME` or `${NAME}`.
fn path(name: &str) -> Option<PathBuf> {
    let value = env::var_os(name).filter(|value| !value.is_empty())?;
    let path: PathBuf = Path::new(&value).iter().map(|part| variable_in(part).unwrap_or(part.into())).collect();
    match (path.strip_prefix("~"), env::home_dir()) {
        (Ok(rest), Some(home)) => Some(home.join(rest)),
        _ => Some(path),
    }
}

fn variable_in(part: &OsStr) -> Option<OsString> {
    env::var_os(part.to_str()?.strip_prefix('$')?.trim_matches(['{', '}']))
}
