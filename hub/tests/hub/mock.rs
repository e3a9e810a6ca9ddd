//! A hub on the loopback interface.

use std::io::{BufRead, BufReader, Write};
use std::net::{TcpListener, TcpStream};
use std::path::PathBuf;
use std::sync::{Arc, Mutex};
use std::time::Duration;
use std::{fs, mem, thread};

use sha2::{Digest, Sha256};
use sinew_hub::{Hub, Repository};
use tempfile::TempDir;

pub(crate) const SOURCE: &str = "hf:owner/net";
pub(crate) const OLD: &str = "0123456789abcdef0123456789abcdef01234567";
pub(crate) const NEW: &str = "fedcba9876543210fedcba9876543210fedcba98";
pub(crate) const DIGITS: &str = "0123456789";

#[derive(Clone, Debug)]
pub(crate) struct Request {
    pub(crate) is_get: bool,
    pub(crate) path: String,
    /// How many requests the server had before this one.
    pub(crate) number: usize,
    headers: Vec<String>,
}

impl Request {
    pub(crate) fn header(&self, name: &str) -> Option<&str> {
        self.headers.iter().find_map(|line| line.strip_prefix(name)?.strip_prefix(": "))
    }

    pub(crate) fn offset(&self) -> Option<usize> {
        Some(self.header("range")?.strip_prefix("bytes=")?.strip_suffix('-')?.parse().unwrap())
    }

    pub(crate) fn revision(&self) -> &str {
        self.path.split_once("/resolve/").unwrap().1.split_once('/').unwrap().0
    }

    pub(crate) fn file(&self) -> &str {
        self.path.split_once("/resolve/").unwrap().1.split_once('/').unwrap().1
    }
}

#[derive(Clone)]
pub(crate) struct Reply {
    /// Without one, the server hangs up.
    status: Option<u16>,
    headers: Vec<(&'static str, String)>,
    body: String,
}

impl Reply {
    pub(crate) fn status(status: u16) -> Self {
        Self { status: Some(status), headers: Vec::new(), body: String::new() }.with("content-length", 0)
    }

    pub(crate) fn hang_up() -> Self {
        Self { status: None, ..Self::status(0) }
    }

    pub(crate) fn redirect(location: impl ToString) -> Self {
        Self::status(307).with("location", location)
    }

    /// The `content`, or the range of it that is asked for.
    pub(crate) fn content(request: &Request, content: &str) -> Self {
        let Some(offset) = request.offset() else { return Self::status(200).body(content) };
        let range = format!("bytes {offset}-{}/{}", content.len() - 1, content.len());
        Self::status(206).with("content-range", range).body(&content[offset..])
    }

    pub(crate) fn file(request: &Request, commit: &str, content: &str) -> Self {
        Self::content(request, content).with("x-repo-commit", commit).with("etag", format!("\"{}\"", sha256(content)))
    }

    /// What a commit with these `files` has for the request.
    pub(crate) fn among(request: &Request, commit: &str, files: &[(&str, &str)]) -> Self {
        match files.iter().find(|(name, _)| *name == request.file()) {
            Some((_, content)) => Self::file(request, commit, content),
            None => Self::status(404).with("x-error-code", "EntryNotFound").with("x-repo-commit", commit),
        }
    }

    pub(crate) fn with(self, name: &'static str, value: impl ToString) -> Self {
        let mut reply = self.without(name);
        reply.headers.push((name, value.to_string()));
        reply
    }

    pub(crate) fn without(mut self, name: &str) -> Self {
        self.headers.retain(|(other, _)| *other != name);
        self
    }

    pub(crate) fn body(self, body: &str) -> Self {
        Self { body: body.to_owned(), ..self }.with("content-length", body.len())
    }

    /// Drops the connection after so many bytes of the body.
    pub(crate) fn cut(mut self, length: usize) -> Self {
        self.body.truncate(length);
        self
    }

    fn send(&self, request: &Request, mut stream: TcpStream) {
        let Some(status) = self.status else { return };
        let headers: String = self.headers.iter().map(|(name, value)| format!("{name}: {value}\r\n")).collect();
        let body = if request.is_get { self.body.as_str() } else { "" };
        let _ = stream.write_all(format!("HTTP/1.1 {status} X\r\n{headers}connection: close\r\n\r\n{body}").as_bytes());
    }
}

pub(crate) struct Server {
    pub(crate) url: String,
    pub(crate) cache: TempDir,
    log: Arc<Mutex<Vec<Request>>>,
}

impl Server {
    pub(crate) fn start(reply: impl Fn(&Request) -> Reply + Send + Sync + 'static) -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let url = format!("http://{}", listener.local_addr().unwrap());
        let server = Self { url, cache: tempfile::tempdir().unwrap(), log: Arc::default() };
        let (log, reply) = (server.log.clone(), Arc::new(reply));
        thread::spawn(move || {
            for (number, stream) in listener.incoming().flatten().enumerate() {
                let request = read_request(&stream, number);
                log.lock().unwrap().push(request.clone());
                let reply = reply.clone();
                thread::spawn(move || reply(&request).send(&request, stream));
            }
        });
        server
    }

    pub(crate) fn with_files(files: &'static [(&str, &str)]) -> Self {
        Self::start(|request| Reply::among(request, OLD, files))
    }

    pub(crate) fn hub(&self) -> Hub {
        Hub::new(&self.url, self.cache.path()).with_retries(3, Duration::ZERO)
    }

    pub(crate) fn open(&self) -> Repository {
        self.hub().open(SOURCE).unwrap()
    }

    /// The requests since the last call.
    pub(crate) fn requests(&self) -> Vec<Request> {
        mem::take(&mut self.log.lock().unwrap())
    }

    /// Where each `GET` since the last call asked to start.
    pub(crate) fn offsets(&self) -> Vec<usize> {
        self.requests().iter().filter(|request| request.is_get).map(|request| request.offset().unwrap_or(0)).collect()
    }

    pub(crate) fn in_cache(&self, path: &str) -> PathBuf {
        self.cache.path().join("models--owner--net").join(path)
    }

    pub(crate) fn put_in_cache(&self, path: &str, content: &str) {
        fs::create_dir_all(self.in_cache(path).parent().unwrap()).unwrap();
        fs::write(self.in_cache(path), content).unwrap();
    }
}

fn read_request(stream: &TcpStream, number: usize) -> Request {
    let mut lines = BufReader::new(stream).lines().map_while(Result::ok).take_while(|line| !line.is_empty());
    let first = lines.next().unwrap();
    let path = first.split(' ').nth(1).unwrap().to_owned();
    Request { is_get: first.starts_with("GET"), path, number, headers: lines.collect() }
}

pub(crate) fn sha256(content: &str) -> String {
    Sha256::digest(content).iter().map(|byte| format!("{byte:02x}")).collect()
}
