//! The server's list of the files in a revision.

use std::io::{BufReader, Read};

use serde::Deserialize;

use super::{Answer, Entry, Failure};
use crate::names::is_plain;

const MAX_BYTES: u64 = 64 << 20;

#[derive(Deserialize)]
pub(crate) struct Listing {
    #[serde(rename = "sha")]
    commit: String,
    #[serde(rename = "siblings")]
    files: Vec<Listed>,
}

#[derive(Deserialize)]
struct Listed {
    #[serde(rename = "rfilename")]
    name: String,
}

impl Listing {
    /// `None` if the server has no such lists, or not this one.
    pub(crate) fn read(answer: Answer) -> Result<Option<Self>, Failure> {
        if !answer.status().is_success() {
            return Ok(None);
        }
        match serde_json::from_reader::<_, Self>(BufReader::new(answer.into_reader().take(MAX_BYTES))) {
            Ok(listing) => Ok(is_plain(&listing.commit).then_some(listing)),
            Err(error) if error.is_io() => Err(Failure::transient(error)),
            Err(_) => Ok(None),
        }
    }

    /// What it means that the server did not find `file`.
    pub(crate) fn explain_not_found(self, file: &str) -> Result<Entry, Failure> {
        if self.files.iter().any(|listed| listed.name == file) {
            return Err(Failure::fatal("the server says 404 Not Found, though it lists the file"));
        }
        Ok(Entry::Absent { commit: self.commit })
    }
}
