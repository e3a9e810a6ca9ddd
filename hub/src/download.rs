//! Completing a file on disk, over as many connections as it takes.

use std::fs::File;
use std::io::{self, Read, Seek, SeekFrom, Write};

use sha2::{Digest, Sha256};
use sinew_ops_core::{Error, Result};
use ureq::http::StatusCode;

use crate::http::{Answer, Failure, Metadata, Retry};
use crate::names::is_hex;
use crate::{Hub, Progress};

const CHUNK_BYTES: usize = 1 << 16;

pub(crate) struct Download<'a> {
    hub: &'a Hub,
    name: &'a str,
    /// The ETag of a large file is its SHA-256.
    sha256: Option<&'a str>,
    total: Option<u64>,
    partial: &'a mut File,
    /// The length of `partial`.
    received: u64,
}

impl<'a> Download<'a> {
    pub(crate) fn new(hub: &'a Hub, name: &'a str, metadata: &'a Metadata, partial: &'a mut File) -> Self {
        let sha256 = Some(metadata.etag.as_str()).filter(|etag| is_hex(etag, 64));
        Self { hub, name, sha256, total: metadata.size, partial, received: 0 }
    }

    /// `get` asks the server for the content from an offset on.
    pub(crate) fn run(mut self, get: impl Fn(u64) -> Result<Answer, Failure>) -> Result<()> {
        let outcome = self.complete(get);
        self.report(true);
        outcome
    }

    fn complete(&mut self, get: impl Fn(u64) -> Result<Answer, Failure>) -> Result<()> {
        self.received = self.partial.seek(SeekFrom::End(0)).map_err(cache_error)?;
        let mut retry = Retry::new(self.hub, self.name);
        let mut furthest = self.received;
        while let Err(failure) = self.attempt(&get) {
            // A bad line gets through a large file, as long as each connection gains something.
            if self.received > furthest {
                furthest = self.received;
                retry.reset();
            }
            retry.wait_after(failure)?;
        }
        self.partial.sync_data().map_err(cache_error)
    }

    fn attempt(&mut self, get: impl Fn(u64) -> Result<Answer, Failure>) -> Result<(), Failure> {
        let is_resumed = self.received > 0;
        if self.total.is_none_or(|total| self.received < total) {
            let answer = get(self.received)?;
            self.seek_to_start_of(&answer)?;
            self.receive(answer)?;
        }
        let Some(flaw) = self.flaw().map_err(cache_error)? else { return Ok(()) };
        self.restart()?;
        // The flaw may have been in the part that was kept.
        Err(if is_resumed { Failure::transient(flaw) } else { Failure::fatal(flaw) })
    }

    /// A server may ignore `Range`, and send the whole file.
    fn seek_to_start_of(&mut self, answer: &Answer) -> Result<(), Failure> {
        match answer.status() {
            StatusCode::OK => Ok(self.restart()?),
            StatusCode::PARTIAL_CONTENT if answer.range_start() == Some(self.received) => Ok(()),
            StatusCode::PARTIAL_CONTENT | StatusCode::RANGE_NOT_SATISFIABLE => {
                self.restart()?;
                Err(Failure::transient("the server did not send the range that was asked for"))
            }
            _ => Err(answer.refusal()),
        }
    }

    fn receive(&mut self, answer: Answer) -> Result<(), Failure> {
        self.total = self.total.or(answer.file_size());
        if self.total.is_none() && self.sha256.is_none() && !answer.is_chunked() {
            return Err(Failure::fatal("the server gives no size, so a part of the file would pass for the whole"));
        }
        let mut body = answer.into_reader();
        let mut chunk = vec![0; CHUNK_BYTES];
        // What is sent beyond the size is a flaw, and must not fill the disk.
        while self.total.is_none_or(|total| self.received <= total) {
            self.report(false);
            let length = body.read(&mut chunk).map_err(|error| self.cut_off(error))?;
            if length == 0 {
                break;
            }
            self.partial.write_all(&chunk[..length]).map_err(cache_error)?;
            self.received += length as u64;
        }
        match self.total {
            Some(total) if self.received < total => Err(self.cut_off(format_args!("expected {total}"))),
            _ => Ok(()),
        }
    }

    fn cut_off(&self, why: impl std::fmt::Display) -> Failure {
        Failure::transient(format_args!("the connection ended after {} bytes: {why}", self.received))
    }

    /// What is wrong with the finished file, if anything.
    fn flaw(&mut self) -> io::Result<Option<String>> {
        if let Some(total) = self.total.filter(|&total| self.received > total) {
            return Ok(Some(format!("the content is longer than the {total} bytes that were announced")));
        }
        match self.sha256 {
            Some(expected) if sha256_of(self.partial)? != expected => {
                Ok(Some("the content does not match its SHA-256".to_owned()))
            }
            _ => Ok(None),
        }
    }

    fn restart(&mut self) -> Result<()> {
        self.received = 0;
        self.partial.set_len(0).and_then(|()| self.partial.rewind()).map_err(cache_error)
    }

    fn report(&self, is_last: bool) {
        (self.hub.progress)(Progress { file: self.name, received: self.received, total: self.total, is_last });
    }
}

fn sha256_of(file: &mut File) -> io::Result<String> {
    let mut hash = Sha256::new();
    let mut chunk = vec![0; CHUNK_BYTES];
    file.rewind()?;
    while let length @ 1.. = file.read(&mut chunk)? {
        hash.update(&chunk[..length]);
    }
    Ok(hash.finalize().iter().map(|byte| format!("{byte:02x}")).collect())
}

fn cache_error(error: io::Error) -> Error {
    Error::invalid(format!("writing to the cache: {error}"))
}
