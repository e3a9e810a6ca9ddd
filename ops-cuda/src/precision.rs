//! The choice between strict `f32` and TF32.

use std::sync::LazyLock;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

static TF32: LazyLock<AtomicBool> = LazyLock::new(|| std::env::var_os("SINEW_TF32").is_some_and(|on| on == "1").into());

/// Lets `f32` products and convolutions round their inputs to 11 significant bits, to run on tensor cores.
/// It holds for the whole process, and is off unless `SINEW_TF32=1`.
pub fn allow_tf32(allowed: bool) {
    TF32.store(allowed, Relaxed);
}

pub(crate) fn tf32_allowed() -> bool {
    TF32.load(Relaxed)
}
