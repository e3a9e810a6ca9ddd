//! Checks that sinew's crates share in their tests. Everything here panics on failure.
//!
//! ```
//! use sinew_testkit::{Check, noise};
//!
//! Check::new("square", [noise(&[2, 3])], |[x]| x.square()).matches(|[x]| x * x).run();
//! ```

mod check;
mod compare;
mod inputs;
mod process;

pub use check::Check;
pub use compare::{assert_close, assert_error, difference, values};
pub use inputs::{Dice, integers, noise, positive, scattered, tensor};
pub use process::{CountingAllocator, in_own_process};
