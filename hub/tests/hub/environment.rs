//! `Hub::from_env`, in child processes that have no other variables than those of the test.

use std::path::Path;
use std::process::{Child, Command, Stdio};
use std::sync::Barrier;
use std::{env, fs};

use sinew_hub::Hub;

use crate::mock::{DIGITS, OLD, Reply, SOURCE, Server};

/// What the children run. On its own it does nothing.
#[test]
fn child() {
    if env::var_os("SINEW_TEST_CHILD").is_some() {
        match Hub::from_env().open(SOURCE).unwrap().get("a") {
            Ok(path) => println!("got {}", fs::read_to_string(path).unwrap()),
            Err(error) => println!("{error}"),
        }
    }
}

fn spawn(server: &Server, home: &Path, variables: &[(&str, &str)]) -> Child {
    let mut command = Command::new(env::current_exe().unwrap());
    command.args(["--exact", "environment::child", "--nocapture"]).current_dir(home).stdout(Stdio::piped());
    command.env_clear().env("SINEW_TEST_CHILD", "1").env("HOME", home).env("HF_ENDPOINT", &server.url);
    command.envs(variables.iter().copied()).spawn().unwrap()
}

#[track_caller]
fn assert_prints(child: Child, words: &str) {
    let output = String::from_utf8(child.wait_with_output().unwrap().stdout).unwrap();
    assert!(output.contains(words), "expected {words:?} in {output:?}");
}

#[test]
fn the_token_is_found_where_python_finds_it() {
    let cases: [(&[(&str, &str)], _); 9] = [
        (&[], Some("default")),
        (&[("HF_HOME", "other")], Some("in-home")),
        (&[("HF_HUB_CACHE", "other")], Some("default")),
        (&[("HF_HOME", "other"), ("HF_TOKEN_PATH", "~/key")], Some("by-path")),
        (&[("HF_TOKEN", "given\n"), ("HF_TOKEN_PATH", "key")], Some("given")),
        (&[("HF_TOKEN", "")], Some("default")),
        (&[("HUGGING_FACE_HUB_TOKEN", "older")], Some("older")),
        (&[("HF_TOKEN_PATH", "missing")], None),
        (&[("HF_TOKEN", "given"), ("HF_HUB_DISABLE_IMPLICIT_TOKEN", "1")], None),
    ];
    for (variables, token) in cases {
        let server = Server::with_files(&[("a", DIGITS)]);
        for (file, token) in
            [(".cache/huggingface/token", "default"), ("other/token", "in-home\r\n"), ("key", "by-path")]
        {
            server.put_in_cache(file, token);
        }
        assert_prints(spawn(&server, &server.in_cache(""), variables), "got 0123456789");
        let expected = token.map(|token| format!("Bearer {token}"));
        assert_eq!(server.requests()[0].header("authorization"), expected.as_deref(), "{variables:?}");
    }
}

#[test]
fn the_cache_is_found_where_python_finds_it() {
    let cases: [(&[(&str, &str)], _); 6] = [
        (&[], ".cache/huggingface/hub"),
        (&[("XDG_CACHE_HOME", "x")], "x/huggingface/hub"),
        (&[("XDG_CACHE_HOME", "x"), ("HF_HOME", "~/y")], "y/hub"),
        (&[("HF_HOME", "$HOME/${PART}"), ("PART", "y")], "y/hub"),
        (&[("HF_HOME", "y"), ("HUGGINGFACE_HUB_CACHE", "z")], "z"),
        (&[("HUGGINGFACE_HUB_CACHE", "z"), ("HF_HUB_CACHE", "w")], "w"),
    ];
    for (variables, cache) in cases {
        let server = Server::with_files(&[("a", DIGITS)]);
        assert_prints(spawn(&server, server.cache.path(), variables), "got 0123456789");
        assert!(server.cache.path().join(cache).join("models--owner--net").is_dir(), "{variables:?}");
    }
}

#[test]
fn offline_nothing_is_sent() {
    let server = Server::with_files(&[("a", DIGITS)]);
    for variable in [("HF_HUB_OFFLINE", "Yes"), ("TRANSFORMERS_OFFLINE", "1")] {
        assert_prints(spawn(&server, server.cache.path(), &[variable]), "HF_HUB_OFFLINE is set");
    }
    assert!(server.requests().is_empty());
}

#[test]
fn two_processes_fetch_the_same_file_at_once() {
    let both_asked = Barrier::new(2);
    let server = Server::start(move |request| {
        if !request.is_get {
            both_asked.wait();
        }
        Reply::file(request, OLD, DIGITS).cut(4)
    });
    for child in [(); 2].map(|()| spawn(&server, server.cache.path(), &[])) {
        assert_prints(child, "got 0123456789");
    }
    assert_eq!(server.offsets(), [0, 4, 8]);
}
