//! Activations of results that are still in the cache, with the arithmetic of the tensor ops.

use std::f64::consts::{FRAC_1_SQRT_2, FRAC_2_SQRT_PI};

use sinew_ops_core::fusion::Activation;

use fearless_simd::prelude::*;

use super::{for_vectors, lanes, load, math, splat, store};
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
        Activation::Gelu => vectorize!(simd => replace_by_gelu(simd, rows)),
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
    // Choosing `x` itself would compile to a masked store, which is slow on AMD's processors.
    x.simd_gt(splat(simd, 3.0)).select(raised, raised * (raised + 3.0) * (1.0 / 6.0))
}

/// One vector's GELU is a long chain of steps that each wait for the last, so several go side by side.
#[inline(always)]
fn replace_by_gelu<S: Simd>(simd: S, rows: &mut [&mut [f32]]) {
    for row in rows {
        let rest = gelu_in_groups::<S, 4>(simd, row);
        let rest = gelu_in_groups::<S, 2>(simd, rest);
        replace(
            simd,
            &mut [rest],
            #[inline(always)]
            |x| gelu(simd, [x])[0],
        );
    }
}

/// Returns what is left after the last whole group of `N` vectors.
#[inline(always)]
fn gelu_in_groups<S: Simd, const N: usize>(simd: S, row: &mut [f32]) -> &mut [f32] {
    let mut groups = row.chunks_exact_mut(N * lanes::<S>());
    for group in &mut groups {
        let mut x = [splat(simd, 0.0); N];
        for (x, cells) in x.iter_mut().zip(group.chunks_exact(lanes::<S>())) {
            *x = load(simd, cells, 0.0);
        }
        for (y, cells) in gelu(simd, x).into_iter().zip(group.chunks_exact_mut(lanes::<S>())) {
            store(simd, y, cells);
        }
    }
    groups.into_remainder()
}

#[inline(always)]
fn gelu<S: Simd, const N: usize>(simd: S, mut x: [S::f32s; N]) -> [S::f32s; N] {
    let mut scaled = x;
    for scaled in &mut scaled {
        *scaled *= -FRAC_1_SQRT_2 as f32;
    }
    for (x, erfc) in x.iter_mut().zip(math::erfc_of_each(simd, scaled)) {
        *x *= erfc * 0.5;
    }
    x
}

#[inline(always)]
fn gelu_approx<S: Simd>(simd: S, x: S::f32s) -> S::f32s {
    let limited = math::at_most::<S>(math::at_least::<S>(x, splat(simd, -100.0)), splat(simd, 100.0));
    let cubic = limited + limited * limited * limited * 0.044715;
    x * math::sigmoid(simd, cubic * (2.0 * FRAC_2_SQRT_PI * FRAC_1_SQRT_2) as f32)
}
