//! Tests of `sinew-layers` through its public API. Those of the registered names are in `sinew-registry`.

mod attributes;
mod decoding;
mod errors;
mod extending;
mod feed_forward;
mod initializers;
mod lora;
mod model;
mod names;
mod neighbours;
mod recompute;
mod saved;
mod sequences;
mod spatial;
mod ties;
mod transformer;
mod transforms;
mod widths;

use sinew_layers::{Init, Model, Value};
use sinew_ops_core::{DType, Key, Ragged, Tensor};
use sinew_testkit::device;

#[global_allocator]
static ALLOCATOR: sinew_testkit::CountingAllocator = sinew_testkit::CountingAllocator;

fn key(seed: u64) -> Key {
    Key::new(seed, device()).unwrap()
}

/// Normal numbers that depend only on the shape.
fn noise(shape: &[usize]) -> Tensor {
    key(shape.iter().fold(7, |seed, &size| seed * 31 + size as u64)).normal(shape, DType::F32).unwrap()
}

fn ragged(lengths: &[usize], width: usize) -> Ragged {
    Ragged::new(noise(&[lengths.iter().sum(), width]), lengths).unwrap()
}

fn ids(ids: &[i64]) -> Tensor {
    Tensor::from_vec(ids.to_vec(), [ids.len()], device()).unwrap()
}

/// The model, initialized on `x`, with every parameter random: zero weights would hide mistakes.
fn randomized(model: impl Into<Model>, x: impl Into<Value>) -> Model {
    let mut model = model.into();
    model.initialize(Init::new().device(device()).input(x)).unwrap();
    for (id, weights, _) in model.parameters_mut() {
        *weights = key(id as u64).normal(weights.shape(), weights.dtype()).unwrap().mul(0.5).unwrap();
    }
    model
}

fn floats(x: &Tensor) -> Vec<f64> {
    x.cast(DType::F64).unwrap().to_vec().unwrap()
}

#[track_caller]
fn assert_close(case: &str, got: impl Into<Value>, expected: impl Into<Value>) {
    let (got, expected) = (got.into(), expected.into());
    let difference = got.zip_with(&expected, |a, b| (a - b)?.abs()? / (b.abs()? + 1.0));
    let difference = difference.unwrap_or_else(|error| panic!("{case}: {error}"));
    let close = difference.tensors().into_iter().flat_map(floats).all(|difference| difference < 1e-4);
    assert!(close, "{case}: got {got:?}, expected {expected:?}");
}
