//! Checks that sinew's crates share in their tests. Everything here panics on failure.
//!
//! ```
//! use sinew_testkit::{Check, noise};
//!
//! Check::new("square", [noise(&[2, 3])], |[x]| x.square()).matches(|[x]| x * x).run();
//! ```
//!
//! Tests make their tensors on [`device()`], so that they run on CUDA too:
//! `SINEW_TEST_DEVICE=cuda cargo test -p CRATE --features sinew-testkit/cuda`.

mod check;
mod compare;
mod device;
mod inputs;
mod known;
mod on_cpu;
mod process;
pub mod property;

pub use check::Check;
pub use compare::{assert_close, assert_error, difference, values};
pub use device::{address, device, settled};
pub use inputs::{Dice, integers, noise, positive, scattered, tensor};
pub use on_cpu::on_cpu;
pub use process::{CountingAllocator, in_own_process, resident_bytes, resident_peak};
