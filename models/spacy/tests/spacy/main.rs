//! Runs small pipelines that spaCy saved. `scripts/make_tiny.py` and `make_whole.py` write them, with spaCy's answers.

mod answers;
mod bad_input;
mod components;
mod documents;

use std::fs;
use std::path::{Path, PathBuf};

use tempfile::TempDir;

fn fixture(name: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/spacy").join(name)
}

fn tiny() -> PathBuf {
    fixture("tiny")
}

/// A copy of a pipeline in which `change` rewrote or dropped one file.
fn copy_with(pipeline: &str, file: &str, change: impl Fn(Vec<u8>) -> Option<Vec<u8>>) -> TempDir {
    let copy = tempfile::tempdir().unwrap();
    copy_folder(&fixture(pipeline), copy.path());
    let path = copy.path().join(file);
    match change(fs::read(&path).unwrap()) {
        Some(bytes) => fs::write(path, bytes).unwrap(),
        None => fs::remove_file(path).unwrap(),
    }
    copy
}

/// A copy of a pipeline in which one text file has `new` for `old`.
fn copy_replacing(pipeline: &str, file: &str, old: &str, new: &str) -> TempDir {
    copy_with(pipeline, file, |bytes| {
        let text = String::from_utf8(bytes).unwrap();
        assert!(text.contains(old), "{file} has no {old}");
        Some(text.replace(old, new).into())
    })
}

fn copy_folder(from: &Path, to: &Path) {
    fs::create_dir_all(to).unwrap();
    for entry in fs::read_dir(from).unwrap().map(Result::unwrap) {
        match entry.path().is_dir() {
            true => copy_folder(&entry.path(), &to.join(entry.file_name())),
            false => drop(fs::copy(entry.path(), to.join(entry.file_name())).unwrap()),
        }
    }
}
