//! The environment's settings for downloads, against servers on the loopback interface. Linux has several addresses
//! there, and all but 127.0.0.1 count as other machines.

use std::io::{BufRead, BufReader, Write};
use std::net::{TcpListener, TcpStream};
use std::sync::{Arc, Mutex};
use std::thread;

use crate::Desk;

/// It is downloaded first, and refused, which shows that it arrived.
const CARD: &str = r#"{"architecture": "arrived"}"#;

struct Server {
    url: String,
    requests: Arc<Mutex<Vec<String>>>,
}

impl Server {
    /// A hub, which sends downloads on to `store` if there is one. As a proxy, it is the far end of its own tunnel.
    fn start(address: &str, store: Option<&Self>) -> Self {
        let listener = TcpListener::bind((address, 0)).unwrap();
        let server = Self { url: format!("http://{}", listener.local_addr().unwrap()), requests: Arc::default() };
        let (log, store) = (server.requests.clone(), store.map(|store| store.url.clone()));
        let read = move |stream: &TcpStream| {
            let lines = BufReader::new(stream).lines().map_while(Result::ok).take_while(|line| !line.is_empty());
            let request = lines.collect::<Vec<_>>().join("\n");
            log.lock().unwrap().push(request.clone());
            request
        };
        thread::spawn(move || {
            for mut stream in listener.incoming().flatten() {
                let mut request = read(&stream);
                if request.starts_with("CONNECT") {
                    stream.write_all(b"HTTP/1.1 200 OK\r\n\r\n").unwrap();
                    request = read(&stream);
                }
                let status = store.as_ref().map_or("200 OK".into(), |url| format!("302 Found\r\nlocation: {url}/blob"));
                let body = if request.starts_with("GET") { CARD } else { "" };
                let about = format!("x-repo-commit: abc\r\nx-linked-etag: def\r\ncontent-length: {}", CARD.len());
                let _ = stream
                    .write_all(format!("HTTP/1.1 {status}\r\n{about}\r\nconnection: close\r\n\r\n{body}").as_bytes());
            }
        });
        server
    }

    /// How many requests so far had this text.
    fn count(&self, text: &str) -> usize {
        self.requests.lock().unwrap().iter().filter(|request| request.contains(text)).count()
    }
}

/// The message of a load that has no other variables than these.
fn load(hub: &Server, variables: &[(&str, &str)]) -> String {
    let desk = Desk::new();
    let mut command = desk.command("inspect hf:owner/net --device cpu");
    command.env_clear().env("HF_HUB_CACHE", "cache").env("HF_ENDPOINT", format!("{}/mirror/", hub.url));
    String::from_utf8(command.envs(variables.iter().copied()).output().unwrap().stderr).unwrap()
}

#[track_caller]
fn download(hub: &Server, variables: &[(&str, &str)]) {
    let message = load(hub, variables);
    assert!(message.contains("unsupported architecture \"arrived\""), "{message}");
}

#[test]
fn the_token_goes_to_the_endpoint_and_nowhere_else() {
    let store = Server::start("127.0.0.2", None);
    let hub = Server::start("127.0.0.1", Some(&store));
    download(&hub, &[("HF_TOKEN", "")]);
    assert_eq!((hub.count(" /mirror/owner/net/resolve/main/config.json "), hub.count("authorization")), (2, 0));
    download(&hub, &[("HF_TOKEN", "sesame\n")]);
    assert_eq!(hub.count("authorization: Bearer sesame"), 2);
    assert_eq!((store.count("GET /blob"), store.count("sesame")), (2, 0));

    let message = load(&hub, &[("HF_TOKEN", "sesame\r\nx-other: 1")]);
    assert!(message.contains("HF_TOKEN") && !message.contains("sesame") && hub.count("x-other") == 0, "{message}");
}

#[test]
fn the_token_is_dropped_on_a_redirect_to_another_port() {
    let store = Server::start("127.0.0.1", None);
    let hub = Server::start("127.0.0.1", Some(&store));
    download(&hub, &[("HF_TOKEN", "sesame")]);
    assert_eq!((hub.count("Bearer sesame"), store.count("GET /blob"), store.count("sesame")), (2, 1, 0));
}

#[test]
fn a_proxy_never_sees_the_token() {
    let (hub, proxy) = (Server::start("127.0.0.2", None), Server::start("127.0.0.1", None));
    download(&hub, &[("HF_TOKEN", "sesame"), ("ALL_PROXY", &proxy.url)]);
    assert_eq!((proxy.count("config.json"), proxy.count("sesame")), (2, 0));
}

#[test]
fn a_socks_proxy_is_not_gone_around() {
    let (hub, proxy) = (Server::start("127.0.0.2", None), Server::start("127.0.0.1", None));
    let socks = proxy.url.replace("http:", "socks5:");
    let message = load(&hub, &[("ALL_PROXY", &socks)]);
    assert!(message.contains("ALL_PROXY is not an HTTP proxy"), "{message}");
    download(&hub, &[("ALL_PROXY", &socks), ("HTTPS_PROXY", &proxy.url)]);
    assert_eq!((proxy.count("config.json"), hub.count("config.json")), (2, 0));
}

#[test]
fn off_a_terminal_a_download_is_one_line() {
    let message = load(&Server::start("127.0.0.1", None), &[]);
    assert!(message.starts_with("downloading config.json of owner/net\nerror: "), "{message}");
}

#[test]
fn a_proxy_carries_downloads_from_other_machines() {
    let cases = [
        // the hub's address, the proxy's variable, NO_PROXY, whether the proxy is used
        ("127.0.0.2", "HTTPS_PROXY", "", true),
        ("127.0.0.2", "http_proxy", "", true),
        ("127.0.0.2", "ALL_PROXY", "127.0.0.3", true),
        ("127.0.0.2", "ALL_PROXY", "127.0.0.3,127.0.0.2", false),
        ("127.0.0.1", "ALL_PROXY", "", false),
    ];
    for (address, variable, exceptions, is_used) in cases {
        let (hub, proxy) = (Server::start(address, None), Server::start("127.0.0.1", None));
        download(&hub, &[(variable, &proxy.url), ("NO_PROXY", exceptions)]);
        let counts = (proxy.count(&hub.url.replace("http://", "CONNECT ")), hub.count("config.json"));
        assert_eq!(counts, if is_used { (2, 0) } else { (0, 2) }, "{address} {variable} {exceptions}");
    }
}
