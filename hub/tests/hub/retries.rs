//! Busy servers, dropped connections and wrong content.

use std::fs;
use std::sync::{Arc, Mutex};
use std::time::{Duration, SystemTime};

use crate::mock::{DIGITS, OLD, Reply, SOURCE, Server, sha256};
use crate::{assert_error, text};

#[test]
fn a_busy_server_is_asked_again() {
    for failure in [408, 429, 500, 502, 503, 504].map(Reply::status).into_iter().chain([Reply::hang_up()]) {
        let server = Server::start(move |request| match request.number {
            0 | 1 | 3 | 4 => failure.clone(),
            _ => Reply::file(request, OLD, DIGITS),
        });
        assert_eq!(text(server.open().get("a")), DIGITS);
        assert_eq!(server.requests().len(), 6);
    }
}

#[test]
fn retries_are_announced_and_end() {
    let server = Server::start(|_| Reply::status(503));
    let lines = Arc::new(Mutex::new(Vec::new()));
    let log = lines.clone();
    let hub = server.hub().on_download(move |line| log.lock().unwrap().push(line.to_owned()));
    assert_error(
        hub.open(SOURCE).unwrap().get("a"),
        "the server says 503 Service Unavailable; gave up after 3 retries",
    );
    assert_eq!(*lines.lock().unwrap(), ["a: the server says 503 Service Unavailable; trying again in 0.0 s"; 3]);
    assert_eq!(server.requests().len(), 4);
}

#[test]
fn the_wait_that_the_server_asks_for_is_read() {
    let date = httpdate::fmt_http_date(SystemTime::now() + Duration::from_secs(3690));
    let cases = [("retry-after", "3600"), ("retry-after", &date), ("ratelimit", "\"resolvers\";r=0;t=3600")];
    for (name, value) in cases {
        let reply = Reply::status(429).with(name, value);
        let server = Server::start(move |_| reply.clone());
        assert_error(server.open().get("a"), "429 Too Many Requests, and asks to wait 36");
        assert_eq!(server.requests().len(), 1);
    }
}

#[test]
fn a_dropped_connection_is_resumed_for_as_long_as_it_gains() {
    let server = Server::start(|request| Reply::file(request, OLD, DIGITS).cut(2));
    assert_eq!(text(server.open().get("a")), DIGITS);
    assert_eq!(server.offsets(), [0, 2, 4, 6, 8]);
}

#[test]
fn the_next_run_resumes_what_a_failed_one_left() {
    let server = Server::start(|it| Reply::file(it, OLD, DIGITS).cut(if it.number == 1 { 7 } else { 10 }));
    let once = server.hub().with_retries(0, Duration::ZERO).open(SOURCE).unwrap();
    assert_error(once.get("a"), "the connection ended after 7 bytes");
    assert!(!server.in_cache("snapshots").exists());
    assert_eq!(text(server.open().get("a")), DIGITS);
    assert_eq!(server.offsets(), [0, 7]);
}

#[test]
fn a_damaged_leftover_is_replaced() {
    for (leftover, offsets) in [("xxx", &[3, 0][..]), ("xxxxxxxxxx", &[0]), ("0123456789x", &[0]), (DIGITS, &[])] {
        let server = Server::with_files(&[("a", DIGITS)]);
        server.put_in_cache(&format!("blobs/{}.incomplete", sha256(DIGITS)), leftover);
        assert_eq!(text(server.open().get("a")), DIGITS);
        assert_eq!(server.offsets(), offsets, "{leftover}");
    }
}

#[test]
fn a_server_that_cannot_resume_starts_over() {
    let wrong_range = Reply::status(206).with("content-range", "bytes 2-9/10").body(&DIGITS[2..]);
    for reply in [Reply::status(200).body(DIGITS), Reply::status(416), wrong_range] {
        // This ETag is no hash, so only the handling of the range keeps the content right.
        let server = Server::start(move |request| match request.offset() {
            Some(_) => reply.clone(),
            None => Reply::file(request, OLD, DIGITS).with("etag", "abc"),
        });
        server.put_in_cache("blobs/abc.incomplete", "0123");
        assert_eq!(text(server.open().get("a")), DIGITS);
    }
    let never_gains =
        Server::start(|_| Reply::status(200).body(DIGITS).with("x-repo-commit", OLD).with("etag", "a").cut(4));
    assert_error(never_gains.open().get("a"), "gave up after 3 retries");
}

#[test]
fn a_refusal_or_wrong_content_fails_at_once_and_leaves_nothing() {
    let file = |etag: &str| Reply::status(200).body(DIGITS).with("x-repo-commit", OLD).with("etag", etag);
    let foreign = "the answer is not that of a Hugging Face hub";
    let cases = [
        (Reply::status(404), "the server says 404 Not Found; check the name"),
        (Reply::status(401), "set HF_TOKEN if the model is private"),
        (Reply::status(403).with("x-error-code", "GatedRepo"), "accept its terms"),
        (Reply::status(501), "the server says 501"),
        (Reply::status(200).body("<html>Sign in to the Wi-Fi"), foreign),
        (file("../outside"), foreign),
        (file("abc").with("x-repo-commit", "../outside"), foreign),
        (file(&sha256("other")), "does not match its SHA-256"),
        (file("abc").with("x-linked-size", 4), "longer than the 4 bytes"),
        (file("abc").without("content-length"), "the server gives no size"),
    ];
    for (reply, words) in cases {
        let server = Server::start(move |_| reply.clone());
        let message = server.open().get("a").unwrap_err().to_string();
        let start = format!("hf:owner/net: cannot download {}/owner/net/resolve/main/a: ", server.url);
        assert!(message.starts_with(&start) && message.contains(words), "expected {words:?} in {message:?}");
        assert!(server.requests().len() <= 2, "{words}");
        assert_eq!(fs::read_dir(server.in_cache("blobs")).map_or(0, Iterator::count), 0, "{words}");
    }
}
