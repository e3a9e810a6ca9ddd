//! Activations of results that are still in the cache, with the arithmetic of the tensor ops.

use std::f64::consts::{FRAC_1_SQRT_2, FRAC_2_SQRT_PI};

use sinew_ops_core::fusion::Activation;

use fearless_simd::prelude::*;

use super::{for_vectors, load, math, splat, store};
use crate::vectorize;

/// The least value that `activation` leaves, if raising to it is all that it does. A kernel does that in registers.
#[inline]
pub(crate) fn floor(activation: Activation) -> Option<f32> {
    match activation {
        Activation::Identity => Some(f32::NEG_INFINITY),
        Activation::Relu => Some(0.0),
        _ => None,
    }
}

/// Whether [`activate`] computes `activation`. The others take a pass of their own.
pub fn is_fused(activation: Activation) -> bool {
    use Activation::{ClippedLinear, Gelu, GeluApprox, HardSwishMobilenet, ScaledHardSwish, Sigmoid, Swish, Tanh};
    let is_piecewise = matches!(activation, ClippedLinear { .. } | HardSwishMobilenet | ScaledHardSwish { .. });
    floor(activation).is_some() || is_piecewise || matches!(activation, Gelu | GeluApprox | Sigmoid | Swish | Tanh)
}

/// Replaces each element of `rows` by its activation.
///
/// # Panics
/// Unless that [is fused](is_fused).
pub fn activate(activation: Activation, rows: &mut [&mut [f32]]) {
    macro_rules! each {
        (|$simd:ident, $x:ident| $body:expr) => {
            vectorize!($simd => replace($simd, rows, #[inline(always)] |$x| $body))
        };
    }
    match activation {
        Activation::Identity => {}
        Activation::Relu => each!(|simd, x| relu(simd, x)),
        Activation::Gelu => each!(|simd, x| gelu(simd, x)),
        Activation::GeluApprox => each!(|simd, x| gelu_approx(simd, x)),
        Activation::Sigmoid => each!(|simd, x| math::sigmoid(simd, x)),
        Activation::Swish => each!(|simd, x| x * math::sigmoid(simd, x)),
        Activation::Tanh => each!(|simd, x| math::tanh(simd, x)),
        Activation::HardSwishMobilenet => each!(|simd, x| hard_swish(simd, x)),
        Activation::ScaledHardSwish { scale, shift } => {
            let [scale, shift] = [scale as f32, shift as f32];
            each!(|simd, x| hard_swish(simd, x) * scale + shift);
        }
        Activation::ClippedLinear { slope, offset, min, max } => {
            let [slope, offset, min, max] = [slope as f32, offset as f32, min as f32, max as f32];
            each!(|simd, x| clip(simd, x * slope + offset, min, max));
        }
        _ => panic!("{activation:?} is not fused"),
    }
}

#[inline(always)]
fn replace<S: Simd>(simd: S, rows: &mut [&mut [f32]], function: impl Fn(S::f32s) -> S::f32s) {
    for row in rows {
        for_vectors(
            simd,
            row.len(),
            #[inline(always)]
            |at| store(simd, function(load(simd, &row[at.clone()], 0.0)), &mut row[at]),
        );
    }
}

#[inline(always)]
fn relu<S: Simd>(simd: S, x: S::f32s) -> S::f32s {
    math::at_least::<S>(x, splat(simd, 0.0))
}

#[inline(always)]
fn clip<S: Simd>(simd: S, x: S::f32s, min: f32, max: f32) -> S::f32s {
    math::at_most::<S>(math::at_least::<S>(x, splat(simd, min)), splat(simd, max))
}

#[inline(always)]
fn hard_swish<S: Simd>(simd: S, x: S::f32s) -> S::f32s {
    let raised = math::at_least::<S>(x, splat(simd, -3.0));
    x.simd_gt(splat(simd, 3.0)).select(x, raised * (raised + 3.0) * (1.0 / 6.0))
}

#[inline(always)]
fn gelu<S: Simd>(simd: S, x: S::f32s) -> S::f32s {
    x * (math::erfc(simd, x * -FRAC_1_SQRT_2 as f32) * 0.5)
}

#[inline(always)]
fn gelu_approx<S: Simd>(simd: S, x: S::f32s) -> S::f32s {
    let limited = math::at_most::<S>(math::at_least::<S>(x, splat(simd, -100.0)), splat(simd, 100.0));
    let cubic = limited + limited * limited * limited * 0.044715;
    x * math::sigmoid(simd, cubic * (2.0 * FRAC_2_SQRT_PI * FRAC_1_SQRT_2) as f32)
}
