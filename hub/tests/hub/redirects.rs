//! Where redirects lead, and who gets the token on the way.

use std::sync::{Arc, OnceLock};

use sinew_hub::{Hub, Repository};

use crate::mock::{DIGITS, OLD, Reply, SOURCE, Server, sha256};
use crate::{assert_error, text};

fn with_token(server: &Server) -> Repository {
    server.hub().with_token("sesame").open(SOURCE).unwrap()
}

/// Whether each request since the last call had the token.
fn tokens(server: &Server) -> Vec<bool> {
    server.requests().iter().map(|request| request.header("authorization") == Some("Bearer sesame")).collect()
}

/// The hub's answer for a large file.
fn stored_at(url: &str) -> Reply {
    Reply::redirect(format!("{url}/blob?signature=sesame"))
        .with("x-repo-commit", OLD)
        .with("x-linked-etag", format!("\"{}\"", sha256(DIGITS)))
        .with("x-linked-size", DIGITS.len())
        .with("etag", "\"of-the-redirect\"")
}

#[test]
fn redirects_within_a_hub_under_a_path_keep_the_token() {
    let moved = "/mirror/owner/new/resolve/main/a";
    for form in ["http://HOST/mirror/owner", "//HOST/mirror/owner", "/mirror/owner", "../../.."] {
        let server = Server::start(move |request| match request.path.as_str() {
            "/mirror/owner/net/resolve/main/a" => {
                Reply::redirect(form.replace("HOST", request.header("host").unwrap()) + "/new/resolve/main/a")
            }
            path if path == moved => Reply::file(request, OLD, DIGITS),
            _ => Reply::status(400),
        });
        let hub = Hub::new(&format!("{}/mirror/", server.url), server.cache.path()).with_token("sesame");
        assert_eq!(text(hub.open(SOURCE).unwrap().get("a")), DIGITS, "{form}");
        assert_eq!(tokens(&server), [true; 4], "{form}");
    }
}

#[test]
fn another_port_gets_the_range_but_not_the_token() {
    let store = Server::start(|request| Reply::content(request, DIGITS).cut(6));
    let url = store.url.clone();
    let hub = Server::start(move |_| stored_at(&url));
    assert_eq!(text(with_token(&hub).get("a")), DIGITS);
    assert_eq!(tokens(&hub), [true; 3]);
    let seen = store.requests();
    assert_eq!(seen.iter().map(|request| request.offset()).collect::<Vec<_>>(), [None, Some(6)]);
    assert!(seen.iter().all(|request| request.header("authorization").is_none()));
}

#[test]
fn the_token_stays_behind_for_the_rest_of_a_chain() {
    let hub_url = Arc::new(OnceLock::<String>::new());
    let back = hub_url.clone();
    let other = Server::start(move |request| match request.path.as_str() {
        "/first" => Reply::redirect("/second"),
        _ => Reply::redirect(format!("{}/back", back.wait())),
    });
    let away = format!("{}/first", other.url);
    let hub = Server::start(move |request| match request.path.as_str() {
        "/back" => Reply::file(request, OLD, DIGITS),
        _ => Reply::redirect(&away),
    });
    hub_url.set(hub.url.clone()).unwrap();
    assert_eq!(text(with_token(&hub).get("a")), DIGITS);
    assert_eq!(tokens(&hub), [true, false, true, false]);
    assert_eq!(tokens(&other), [false; 4]);
}

#[test]
fn a_bad_redirect_is_an_error() {
    let cases = [("/again", "too many redirects"), ("file:///a", "leads to no web address")];
    for (location, words) in cases {
        assert_error(Server::start(move |_| Reply::redirect(location)).open().get("a"), words);
    }
}

#[test]
fn no_secret_is_ever_printed() {
    let refusing = Server::start(|_| Reply::status(403).with("x-error-message", "bad token sesame").body("sesame"));
    let url = refusing.url.clone();
    let redirecting = Server::start(move |_| stored_at(&url));
    let with_password = |url: &str| Hub::new(&url.replace("//", "//me:sesame@"), refusing.cache.path());
    let cases = [
        (refusing.hub().with_token("sesame"), "that your token is valid"),
        (refusing.hub().with_token("sesame\r\nx-other: 1"), "must be one word of ASCII"),
        (redirecting.hub().with_token("sesame"), "another server, which never gets the token"),
        (with_password(&refusing.url), "403"),
        (with_password("ftp://127.0.0.1"), "HF_ENDPOINT"),
    ];
    for (hub, words) in cases {
        let repository = hub.open(SOURCE).unwrap();
        let printed = format!("{hub:?} {repository:?} {:?}", repository.get("a"));
        assert!(printed.contains(words) && !printed.contains("sesame"), "{printed}");
    }
}
