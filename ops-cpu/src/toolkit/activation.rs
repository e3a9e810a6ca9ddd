//! Activations of results that are still in the cache, with the arithmetic of the tensor ops.

use std::f64::consts::{FRAC_1_SQRT_2, FRAC_2_SQRT_PI};

use sinew_ops_core::fusion::Activation;

use super::{Simd, for_vectors, load, math, splat, store};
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

/// Whether `activation` has a [`floor`], or [`activate`] computes it. The others are as fast in a pass of their own.
pub(crate) fn is_fused(activation: Activation) -> bool {
    use Activation::{Gelu, GeluApprox, Sigmoid, Swish, Tanh};
    floor(activation).is_some() || matches!(activation, Gelu | GeluApprox | Sigmoid | Swish | Tanh)
}

/// Replaces each element of `rows` by its activation, which [is fused](is_fused) and has no floor.
pub(crate) fn activate(activation: Activation, rows: &mut [&mut [f32]]) {
    macro_rules! each {
        (|$simd:ident, $x:ident| $body:expr) => {
            vectorize!($simd => replace($simd, rows, #[inline(always)] |$x| $body))
        };
    }
    match activation {
        Activation::Gelu => each!(|simd, x| gelu(simd, x)),
        Activation::GeluApprox => each!(|simd, x| gelu_approx(simd, x)),
        Activation::Sigmoid => each!(|simd, x| math::sigmoid(simd, x)),
        Activation::Swish => each!(|simd, x| x * math::sigmoid(simd, x)),
        Activation::Tanh => each!(|simd, x| math::tanh(simd, x)),
        _ => unreachable!("{activation:?} is not fused"),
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
fn gelu<S: Simd>(simd: S, x: S::f32s) -> S::f32s {
    x * (math::erfc(simd, x * -FRAC_1_SQRT_2 as f32) * 0.5)
}

#[inline(always)]
fn gelu_approx<S: Simd>(simd: S, x: S::f32s) -> S::f32s {
    let limited = math::at_most::<S>(math::at_least::<S>(x, splat(simd, -100.0)), splat(simd, 100.0));
    let cubic = limited + limited * limited * limited * 0.044715;
    x * math::sigmoid(simd, cubic * (2.0 * FRAC_2_SQRT_PI * FRAC_1_SQRT_2) as f32)
}
