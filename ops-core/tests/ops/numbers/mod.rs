//! Inputs on which the textbook formula loses the answer in `f32`. Each result is held to a share of its own size.

mod long_sums;
mod normalization;
mod saturation;
mod squares;

use sinew_autodiff::{grad, jacfwd};
use sinew_ops_core::{Result, Tensor};
use sinew_testkit::Check;

/// Asserts the value of a scalar function, and its gradient in both modes.
#[track_caller]
fn check(name: &str, x: Tensor, function: impl Fn(&Tensor) -> Result<Tensor>, value: Tensor, gradient: Tensor) {
    Check::new(name, [x], |[x]| Ok([function(x)?, grad(&function)(x)?, jacfwd(&function)(x)?]))
        .gives_relative(&[value, gradient.clone(), gradient], 2e-5);
}
