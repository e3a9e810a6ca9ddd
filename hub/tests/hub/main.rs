//! Tests of `sinew-hub`, against servers that each test starts on the loopback interface.

mod cache;
mod commits;
#[cfg(unix)]
mod environment;
mod files;
mod mock;
mod redirects;
mod retries;

use std::fmt::Debug;
use std::fs;
use std::path::PathBuf;

use sinew_hub::Result;

#[track_caller]
fn assert_error<T: Debug>(result: Result<T>, words: &str) {
    let message = result.expect_err(words).to_string();
    assert!(message.contains(words), "expected {words:?} in {message:?}");
}

#[track_caller]
fn text(path: Result<PathBuf>) -> String {
    fs::read_to_string(path.unwrap()).unwrap()
}
