//! Sharing the cache with Python, and with other processes.

use std::fs::{self, File};
use std::sync::{Arc, Barrier, Mutex};
use std::thread;

use crate::mock::{DIGITS, OLD, SOURCE, Server, sha256};
use crate::{assert_error, text};

#[test]
fn the_layout_is_pythons() {
    let server = Server::with_files(&[("a/b/c.json", DIGITS)]);
    let path = server.open().get("a/b/c.json").unwrap();
    server.open().get_optional("d/e.json").unwrap();
    assert_eq!(path, server.in_cache(&format!("snapshots/{OLD}/a/b/c.json")));
    assert_eq!(text(Ok(server.in_cache("refs/main"))), OLD);
    assert_eq!(text(Ok(server.in_cache(&format!("blobs/{}", sha256(DIGITS))))), DIGITS);
    assert_eq!(text(Ok(server.in_cache(&format!(".no_exist/{OLD}/d/e.json")))), "");
    #[cfg(unix)]
    assert_eq!(fs::read_link(path).unwrap().to_str().unwrap(), format!("../../../../blobs/{}", sha256(DIGITS)));
}

#[test]
fn what_python_downloaded_is_enough() {
    let server = Server::with_files(&[]);
    server.put_in_cache("refs/main", OLD);
    let index = r#"{"weight_map": {"a": "1.safetensors"}}"#;
    server.put_in_cache(&format!("snapshots/{OLD}/model.safetensors.index.json"), index);
    server.put_in_cache(&format!("snapshots/{OLD}/1.safetensors"), DIGITS);
    let offline = server.hub().with_offline(true).open(SOURCE).unwrap();
    assert_eq!(offline.safetensors("model.safetensors").unwrap().len(), 1);

    let tree = r#"{"format_version": 1, "files": {"vocab.txt": {"size": 1, "blob_id": "a"}}}"#;
    server.put_in_cache(&format!("trees/{OLD}.json"), tree);
    assert_eq!(offline.get_optional("modules.json").unwrap(), None);
    assert_error(offline.get_optional("vocab.txt"), "vocab.txt is not in ");
}

#[test]
fn content_is_downloaded_once_and_again_if_it_is_deleted() {
    let server = Server::with_files(&[("a", DIGITS), ("b", DIGITS)]);
    let paths = server.open().get_all(["a", "b"]).unwrap();
    assert_eq!(server.offsets(), [0]);
    fs::remove_file(server.in_cache(&format!("blobs/{}", sha256(DIGITS)))).unwrap();
    assert_eq!(text(server.open().get("a")), DIGITS);
    assert!(paths[1].is_file());
}

#[test]
fn a_download_waits_for_the_one_that_holds_pythons_lock() {
    let server = Server::with_files(&[("a", DIGITS)]);
    let locks = server.cache.path().join(".locks/models--owner--net");
    fs::create_dir_all(&locks).unwrap();
    let lock = File::create(locks.join(format!("{}.lock", sha256(DIGITS)))).unwrap();
    lock.lock().unwrap();
    server.put_in_cache("blobs/elsewhere", DIGITS);
    let (from, to) = (server.in_cache("blobs/elsewhere"), server.in_cache(&format!("blobs/{}", sha256(DIGITS))));
    let lock = Mutex::new(Some(lock));
    let hub = server.hub().on_download(move |line| {
        assert_eq!(line, "waiting for another download of a of owner/net");
        fs::rename(&from, &to).unwrap();
        lock.lock().unwrap().take();
    });
    assert_eq!(text(hub.open(SOURCE).unwrap().get("a")), DIGITS);
    assert!(server.offsets().is_empty());
}

#[test]
fn without_locks_simultaneous_downloads_all_succeed() {
    let server = Server::with_files(&[("a", DIGITS)]);
    fs::write(server.cache.path().join(".locks"), "a file, so no lock can be made").unwrap();
    let all_started = Arc::new(Barrier::new(4));
    let hub = server.hub().on_download(move |_| _ = all_started.wait());
    let repository = hub.open(SOURCE).unwrap();
    thread::scope(|scope| {
        for _ in 0..4 {
            scope.spawn(|| assert_eq!(text(repository.get("a")), DIGITS));
        }
    });
    assert_eq!(fs::read_dir(server.in_cache("blobs")).unwrap().count(), 1);
}
