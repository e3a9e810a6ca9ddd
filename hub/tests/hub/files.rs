//! Nested files, optional files and shards.

use std::fs;
use std::sync::{Arc, Mutex};

use sinew_hub::{Hub, Repository};

use crate::mock::{DIGITS, OLD, Reply, SOURCE, Server};
use crate::{assert_error, text};

const INDEX: &str =
    r#"{"metadata": {}, "weight_map": {"a": "2.safetensors", "b": "1.safetensors", "c": "2.safetensors"}}"#;
const MODEL: &[(&str, &str)] = &[
    ("config.json", "{}"),
    ("1_Pooling/config.json", "mean"),
    ("2_Dense/model.safetensors", "dense"),
    ("empty", ""),
    ("model.safetensors.index.json", INDEX),
    ("1.safetensors", "one"),
    ("2.safetensors", "two"),
    ("3_Big/model.safetensors.index.json", r#"{"weight_map": {"a": "1.safetensors"}}"#),
    ("3_Big/1.safetensors", "big"),
];

fn assert_is_the_model(repository: &Repository) {
    let texts = |paths: Vec<_>| paths.into_iter().map(|path| text(Ok(path))).collect::<Vec<_>>();
    assert_eq!(repository.get_optional("modules.json").unwrap(), None);
    assert_eq!(texts(repository.get_all(["1_Pooling/config.json", "empty"]).unwrap()), ["mean", ""]);
    assert_eq!(text(repository.get_optional("config.json").map(Option::unwrap)), "{}");
    assert_eq!(texts(repository.safetensors("model.safetensors").unwrap()), ["one", "two"]);
    assert_eq!(texts(repository.safetensors("2_Dense/model.safetensors").unwrap()), ["dense"]);
    assert_eq!(texts(repository.safetensors("3_Big/model.safetensors").unwrap()), ["big"]);
}

#[test]
fn a_warm_start_needs_no_network() {
    let server = Server::with_files(MODEL);
    assert_is_the_model(&server.open());
    server.requests();
    assert_is_the_model(&server.open());
    assert_is_the_model(&server.hub().open(format!("{SOURCE}@{OLD}")).unwrap());
    assert_is_the_model(&server.hub().with_offline(true).open(SOURCE).unwrap());
    assert_eq!(server.open().commit(), Some(OLD));
    assert!(server.requests().is_empty());
}

#[test]
fn a_folder_is_read_in_the_same_way() {
    let server = Server::with_files(&[]);
    MODEL.iter().for_each(|(file, content)| server.put_in_cache(file, content));
    let folder = server.hub().open(server.in_cache("")).unwrap();
    assert_is_the_model(&folder);
    assert_error(folder.get("vocab.txt"), "there is no vocab.txt");
    assert_error(folder.get_optional("1_Pooling"), "this is not a regular file");
    assert_error(server.hub().open(server.in_cache("gone")).unwrap().get_optional("config.json"), "gone");
    assert!(server.requests().is_empty());
}

#[test]
fn a_missing_file_is_named() {
    let server = Server::with_files(&[("pytorch_model.bin", "pickle")]);
    assert_error(server.open().get("vocab.txt"), "hf:owner/net: there is no vocab.txt");
    assert_error(server.open().safetensors("model.safetensors"), "no model.safetensors, nor model.safetensors.index");
    assert!(server.offsets().is_empty());
}

#[test]
fn a_file_counts_as_absent_only_when_the_server_says_so() {
    let repo_not_found = Reply::status(404).with("x-error-code", "RepoNotFound");
    for (reply, words) in [(Reply::status(403), "403"), (Reply::status(503), "503"), (repo_not_found, "404")] {
        let server = Server::start(move |_| reply.clone());
        server.put_in_cache("refs/main", OLD);
        assert_error(server.open().get_optional("modules.json"), words);
        let offline = server.hub().with_offline(true).open(SOURCE).unwrap();
        assert_error(offline.get_optional("modules.json"), "modules.json is not in ");
    }
    assert_error(Server::start(|_| Reply::status(404)).open().get_optional("modules.json"), "check the name");
}

#[test]
fn a_mirror_whose_404_names_no_commit_is_asked_for_its_list() {
    let server = Server::start(|request| match request.path.as_str() {
        "/api/models/owner/net/revision/main" => {
            Reply::status(200).body(&format!(r#"{{"sha": "{OLD}", "siblings": [{{"rfilename": "withheld"}}]}}"#))
        }
        _ => Reply::status(404),
    });
    assert_eq!(server.open().get_optional("modules.json").unwrap(), None);
    assert_error(server.open().get_optional("withheld"), "though it lists the file");
    server.requests();
    assert_eq!(server.open().get_optional("modules.json").unwrap(), None);
    assert!(server.requests().is_empty());
}

#[test]
fn an_unexplained_404_is_not_remembered() {
    let server = Server::start(|_| Reply::status(404));
    server.put_in_cache("refs/main", OLD);
    assert_eq!(server.open().get_optional("modules.json").unwrap(), None);
    assert!(!server.in_cache(".no_exist").exists());
}

#[test]
fn a_bad_index_is_refused_before_any_shard_is_fetched() {
    let cases = [
        (r#"{"weight_map": {"a": "1.safetensors", "b": "../x.safetensors"}}"#, "expected a path inside the model"),
        (r#"{"weight_map": {"a": "/x.safetensors"}}"#, "expected a path inside the model"),
        (r#"{"weight_map": {"a": "pytorch_model.bin"}}"#, "is not a .safetensors file"),
        (r#"{"weight_map": {}}"#, "names no tensor"),
        ("{}", "model.safetensors.index.json: missing field `weight_map`"),
    ];
    for (index, words) in cases {
        let server = Server::start(move |it| Reply::among(it, OLD, &[("model.safetensors.index.json", index)]));
        assert_error(server.open().safetensors("model.safetensors"), words);
        assert!(server.requests().iter().all(|request| request.file().starts_with("model.safetensors")));
    }
}

#[test]
fn a_malformed_name_is_never_sent() {
    let server = Server::with_files(MODEL);
    for name in ["", "resnet18", "a/b/c", "../b", "a/b@", "a/b@../c", "a/b c", "a/b?c", "a--b/c"] {
        assert_error(server.hub().open(format!("hf:{name}")), "expected hf:OWNER/NAME");
    }
    for file in ["", "/etc", "../a", "a/../../b", "a//b", "a/", "./a", "a\\b", "c:a", "a\nb"] {
        assert_error(server.open().get_optional(file), "expected a path inside the model");
    }
    assert!(server.requests().is_empty());
    for endpoint in ["", "huggingface.co", "ftp://127.0.0.1"] {
        let repository = Hub::new(endpoint, server.cache.path()).open(SOURCE).unwrap();
        assert_error(repository.get("config.json"), "HF_ENDPOINT must be a web address");
    }
}

#[test]
fn names_are_escaped_in_the_address() {
    let server = Server::start(|request| Reply::file(request, OLD, DIGITS));
    let path = server.hub().open("hf:owner/net@refs/pr/1").unwrap().get("a b/é#%.txt").unwrap();
    assert_eq!(server.requests()[0].path, "/owner/net/resolve/refs%2Fpr%2F1/a%20b/%C3%A9%23%25.txt");
    assert!(path.ends_with("a b/é#%.txt"));
    assert_eq!(fs::read_to_string(server.in_cache("refs/refs/pr/1")).unwrap(), OLD);
}

#[test]
fn progress_runs_from_the_resumed_part_to_the_whole() {
    let server = Server::start(|request| Reply::file(request, OLD, DIGITS).cut(6));
    let reports = Arc::new(Mutex::new(Vec::new()));
    let log = reports.clone();
    let hub = server.hub().on_progress(move |progress| {
        assert_eq!((progress.file, progress.total), ("a/b", Some(10)));
        log.lock().unwrap().push((progress.received, progress.is_last));
    });
    hub.open(SOURCE).unwrap().get("a/b").unwrap();
    let mut reports = reports.lock().unwrap();
    reports.dedup();
    assert_eq!(*reports, [(0, false), (6, false), (10, false), (10, true)]);
}
