//! Tests of the public API. The conformance family `training` checks the numbers against Thinc's.

mod accumulation;
mod any_input;
mod checkpoints;
mod class_weights;
mod counts;
mod frozen;
#[cfg(feature = "cuda")]
mod gpus;
mod half;
mod losses;
mod memory;
mod optimizers;
mod own_data;
mod parallel;
mod parameters;
mod pytorch;
mod range;
mod recipes;
mod reuse;
mod samples;
mod threads;
mod trainer;
mod whole_model;

use sinew_ops_core::{Literal, Tensor};
use sinew_testkit::device;

fn tensor(literal: impl Literal) -> Tensor {
    Tensor::new(literal, device()).unwrap()
}

#[track_caller]
fn assert_near(got: &Tensor, want: &[f32]) {
    let got = got.to_vec::<f32>().unwrap();
    let near = got.len() == want.len() && got.iter().zip(want).all(|(a, b)| (a - b).abs() <= 1e-5 * (1.0 + b.abs()));
    assert!(near, "expected {want:?}, got {got:?}");
}
