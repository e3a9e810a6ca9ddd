//! Downloads, from a server that each test starts on the loopback interface.

use std::fs;
use std::io::{BufRead, BufReader, Write};
use std::net::TcpListener;
use std::path::Path;
use std::sync::{Arc, Mutex};
use std::thread;

use ring::digest::{SHA256, digest};
use sinew_registry::prelude::*;
use sinew_timm::{Hub, Pretrained};
use tempfile::TempDir;

use crate::assert_error;
use crate::folders::{SAMPLE, assert_is_the_sample, config};

const SOURCE: &str = "hf:owner/net";
const COMMIT: &str = "0123456789abcdef0123456789abcdef01234567";

/// A status line with any headers, and a body.
type Reply = (String, Vec<u8>);

struct Server {
    hub: Hub,
    cache: TempDir,
    requests: Arc<Mutex<Vec<String>>>,
}

impl Server {
    fn start(reply: impl Fn(&str) -> Reply + Send + 'static) -> Self {
        let (listener, cache) = (TcpListener::bind("127.0.0.1:0").unwrap(), tempfile::tempdir().unwrap());
        let hub = Hub::new(&format!("http://{}", listener.local_addr().unwrap()), cache.path());
        let requests = Arc::<Mutex<Vec<String>>>::default();
        let log = requests.clone();
        thread::spawn(move || {
            for mut stream in listener.incoming().flatten() {
                let lines: Vec<_> =
                    BufReader::new(&stream).lines().map_while(Result::ok).take_while(|line| !line.is_empty()).collect();
                let request = lines[0].trim_end_matches(" HTTP/1.1");
                log.lock().unwrap().push(request.to_owned());
                let (head, body) = reply(request.split_once(' ').unwrap().1);
                let length = if head.contains("content-length") {
                    String::new()
                } else {
                    format!("content-length: {}\r\n", body.len())
                };
                let _ = write!(stream, "HTTP/1.1 {head}\r\n{length}connection: close\r\n\r\n");
                if request.starts_with("GET") {
                    let _ = stream.write_all(&body);
                }
            }
        });
        Self { hub, cache, requests }
    }

    fn load(&self, source: &str) -> Result<Pretrained> {
        Pretrained::load(source, &self.hub, cpu())
    }

    fn blobs(&self) -> usize {
        fs::read_dir(self.cache.path().join("models--owner--net/blobs")).map_or(0, Iterator::count)
    }
}

fn sha256(bytes: &[u8]) -> String {
    digest(&SHA256, bytes).as_ref().iter().map(|byte| format!("{byte:02x}")).collect()
}

fn file(etag: &str, more_headers: &str, body: &[u8]) -> Reply {
    (format!("200 OK\r\nx-repo-commit: {COMMIT}\r\netag: \"{etag}\"{more_headers}"), body.to_vec())
}

fn config_file() -> Reply {
    file("c0ffee", "", config().to_string().as_bytes())
}

#[test]
fn a_download_fills_the_cache_and_is_never_repeated() {
    let (hash, size) = (sha256(&SAMPLE.weights), SAMPLE.weights.len());
    let large =
        format!("x-repo-commit: {COMMIT}\r\nx-linked-etag: \"{hash}\"\r\nx-linked-size: {size}\r\netag: \"other\"");
    let server = Server::start(move |path| match path.strip_prefix("/owner/net") {
        Some(rest) => (format!("307 Renamed\r\nlocation: /owner/new{rest}"), Vec::new()),
        None if path == "/owner/new/resolve/main/config.json" => config_file(),
        None if path == "/store" => ("200 OK".into(), SAMPLE.weights.clone()),
        None => (format!("302 Found\r\nlocation: /store\r\n{large}"), Vec::new()),
    });
    assert_is_the_sample(&server.load(SOURCE).unwrap());
    let repository = server.cache.path().join("models--owner--net");
    assert_eq!(fs::read_to_string(repository.join("refs/main")).unwrap(), COMMIT);
    assert!(repository.join("blobs").join(hash).is_file() && server.blobs() == 2);
    assert!(repository.join(Path::new("snapshots").join(COMMIT)).join("config.json").is_file());

    server.requests.lock().unwrap().clear();
    server.load(SOURCE).unwrap();
    server.load(&format!("{SOURCE}@{COMMIT}")).unwrap();
    assert_eq!(*server.requests.lock().unwrap(), [""; 0]);
}

#[test]
fn a_failed_download_names_its_cause_and_keeps_nothing_of_itself() {
    let cases: [(Reply, &str); 8] = [
        (("404 Not Found".into(), Vec::new()), "the server says 404 Not Found; check the name"),
        (("401 Unauthorized".into(), Vec::new()), "set HF_TOKEN if the model is private"),
        (("503 Service Unavailable".into(), Vec::new()), "the server says 503"),
        (("200 OK".into(), b"<html>Sign in to the Wi-Fi".to_vec()), "the answer is not that of a Hugging Face hub"),
        (file("../outside", "", b"weights"), "the answer is not that of a Hugging Face hub"),
        (file("abc", "\r\ncontent-length: 100", b"cut short"), "after 9 bytes"),
        (file(&sha256(b"weights"), "", b"changed"), "does not match its SHA-256"),
        (file("abc", "\r\ncontent-length: 99999999999", b""), "past the limit of 2048 MiB"),
    ];
    for (reply, words) in cases {
        let server =
            Server::start(move |path| if path.ends_with("config.json") { config_file() } else { reply.clone() });
        assert_error(server.load(SOURCE), words);
        assert_error(server.load(SOURCE), "hf:owner/net: cannot download http://127.0.0.1:");
        assert_eq!(server.blobs(), 1, "{words}");
    }
}

#[test]
fn an_unsupported_model_is_refused_before_its_weights_are_fetched() {
    let server = Server::start(|_| file("c0ffee", "", br#"{"architecture": "vit_base_patch16_224"}"#));
    assert_error(server.load(SOURCE), "unsupported architecture \"vit_base_patch16_224\"");
    assert!(server.requests.lock().unwrap().iter().all(|request| request.ends_with("config.json")));
}

#[test]
fn a_malformed_name_is_never_sent() {
    let server = Server::start(|_| config_file());
    for source in ["hf:", "hf:resnet18", "hf:a/b/c", "hf:../b", "hf:a/b@", "hf:a/b@../c", "hf:a/b c", "hf:a/b?c"] {
        assert_error(server.load(source), "expected hf:OWNER/NAME");
    }
    assert!(server.requests.lock().unwrap().is_empty());
}
