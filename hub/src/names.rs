//! The names that become paths in the cache and on the server. None may lead out of its folder.

use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, utf8_percent_encode};
use sinew_ops_core::{Error, Result};

const ESCAPED_IN_REVISION: &AsciiSet = &NON_ALPHANUMERIC.remove(b'-').remove(b'.').remove(b'_').remove(b'~');
const ESCAPED_IN_FILE: &AsciiSet = &ESCAPED_IN_REVISION.remove(b'/');

/// `OWNER/NAME`, with or without `@REVISION`.
pub(crate) struct Name {
    pub(crate) id: String,
    /// A branch, a tag or a commit.
    pub(crate) revision: String,
}

impl Name {
    pub(crate) fn parse(text: &str) -> Result<Self> {
        let (id, revision) = text.split_once('@').unwrap_or((text, "main"));
        // The cache writes the slash as `--`, so `a--b/c` and `a/b--c` would share a folder.
        let is_id = id.split('/').count() == 2 && id.split('/').all(is_plain) && !id.contains("--");
        if !is_id || !revision.split('/').all(is_plain) {
            return Err(Error::invalid(
                "expected hf:OWNER/NAME or hf:OWNER/NAME@REVISION, such as hf:timm/resnet18.a1_in1k",
            ));
        }
        Ok(Self { id: id.to_owned(), revision: revision.to_owned() })
    }

    /// Where the server has `file` as of `revision`.
    pub(crate) fn url_path(&self, revision: &str, file: &str) -> String {
        let revision = utf8_percent_encode(revision, ESCAPED_IN_REVISION);
        format!("/{}/resolve/{revision}/{}", self.id, utf8_percent_encode(file, ESCAPED_IN_FILE))
    }

    /// Where the server lists the files of `revision`.
    pub(crate) fn listing_path(&self, revision: &str) -> String {
        format!("/api/models/{}/revision/{}", self.id, utf8_percent_encode(revision, ESCAPED_IN_REVISION))
    }
}

/// Whether a name is safe both in a path and in a URL.
pub(crate) fn is_plain(name: &str) -> bool {
    (1..=128).contains(&name.len())
        && !name.starts_with('.')
        && name.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"._-".contains(&byte))
}

pub(crate) fn is_hex(name: &str, digits: usize) -> bool {
    name.len() == digits && name.bytes().all(|byte| matches!(byte, b'0'..=b'9' | b'a'..=b'f'))
}

/// Fails unless `file` stays inside its repository on every system.
pub(crate) fn check_file(file: &str) -> Result<()> {
    let is_safe = |part: &str| !matches!(part, "" | "." | "..") && !part.contains(['\\', ':']);
    if file.split('/').all(is_safe) && !file.contains(char::is_control) {
        return Ok(());
    }
    Err(Error::invalid(format!("expected a path inside the model, such as 1_Pooling/config.json, got {file:?}")))
}
