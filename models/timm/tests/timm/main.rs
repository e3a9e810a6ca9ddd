//! Tests of `sinew-timm` that need no network. `xtask/timm_agrees.py` compares real models with timm itself.

mod folders;
mod hub;
mod pictures;

use std::fmt::Debug;

use sinew_registry::Result;

#[track_caller]
fn assert_error<T: Debug>(result: Result<T>, words: &str) {
    let message = result.map(drop).expect_err(words).to_string();
    assert!(message.contains(words), "expected {words:?} in {message:?}");
}
