//! Downloads, from a server that each test starts on the loopback interface.

use std::io::{BufRead, BufReader, Write};
use std::net::TcpListener;
use std::sync::{Arc, Mutex};
use std::thread;

use sinew_registry::prelude::*;
use sinew_timm::{Hub, Pretrained};
use tempfile::TempDir;

use crate::assert_error;
use crate::folders::{SAMPLE, assert_is_the_sample, config};

const SOURCE: &str = "hf:owner/net";

struct Server {
    hub: Hub,
    _cache: TempDir,
    paths: Arc<Mutex<Vec<String>>>,
}

impl Server {
    /// `serve` gives the commit and the content for a path.
    fn start(serve: impl Fn(&str) -> (&'static str, Vec<u8>) + Send + 'static) -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let cache = tempfile::tempdir().unwrap();
        let hub = Hub::new(&format!("http://{}", listener.local_addr().unwrap()), cache.path());
        let paths = Arc::<Mutex<Vec<String>>>::default();
        let log = paths.clone();
        thread::spawn(move || {
            for mut stream in listener.incoming().flatten() {
                let lines: Vec<_> =
                    BufReader::new(&stream).lines().map_while(Result::ok).take_while(|line| !line.is_empty()).collect();
                let path = lines[0].split(' ').nth(1).unwrap();
                log.lock().unwrap().push(path.to_owned());
                let (commit, body) = serve(path);
                let about = format!("x-repo-commit: {commit}\r\netag: {0}\r\ncontent-length: {0}", body.len());
                let _ = write!(stream, "HTTP/1.1 200 OK\r\n{about}\r\nconnection: close\r\n\r\n");
                if lines[0].starts_with("GET") {
                    let _ = stream.write_all(&body);
                }
            }
        });
        Self { hub, _cache: cache, paths }
    }

    fn load(&self) -> Result<Pretrained> {
        Pretrained::load(SOURCE, &self.hub, cpu())
    }
}

#[test]
fn labels_and_weights_come_from_one_commit_and_only_once() {
    let server = Server::start(|path| match path {
        "/owner/net/resolve/main/config.json" => ("old", config().to_string().into()),
        "/owner/net/resolve/old/model.safetensors" => ("old", SAMPLE.weights.clone()),
        _ => ("new", b"weights for other labels".into()),
    });
    assert_is_the_sample(&server.load().unwrap());
    server.paths.lock().unwrap().clear();
    assert_is_the_sample(&server.load().unwrap());
    assert_eq!(*server.paths.lock().unwrap(), [""; 0]);
}

#[test]
fn an_unsupported_model_is_refused_before_its_weights_are_fetched() {
    let server = Server::start(|_| ("abc", br#"{"architecture": "vit_base_patch16_224"}"#.into()));
    assert_error(server.load(), "unsupported architecture \"vit_base_patch16_224\"");
    assert!(server.paths.lock().unwrap().iter().all(|path| path.ends_with("config.json")));
}
