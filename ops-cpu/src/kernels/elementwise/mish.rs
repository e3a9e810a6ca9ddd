//! Mish and its derivative, each with one exponential.
//!
//! With `n = eˣ(eˣ + 2)`, the gate `tanh(softplus(x))` is `n / (n + 2)`, and its derivative `4eˣ(eˣ + 1) / (n + 2)²`.

use crate::toolkit::math::{at_least, at_most, exp_of_small};
use crate::toolkit::{Simd, SimdFloat, splat};

/// Here the gate has rounded to 1, and `n` is still finite.
const SATURATED: f32 = 20.0;

#[inline(always)]
pub(super) fn value<S: Simd>(simd: S, x: S::f32s) -> S::f32s {
    let power = exp_of_small(simd, at_most::<S>(x, splat(simd, SATURATED)));
    let n = power * (power + 2.0);
    x * (n / (n + 2.0))
}

#[inline(always)]
pub(super) fn slope<S: Simd>(simd: S, x: S::f32s) -> S::f32s {
    let x = at_most::<S>(at_least::<S>(x, splat(simd, f32::MIN)), splat(simd, SATURATED));
    let power = exp_of_small(simd, x);
    let n = power * (power + 2.0);
    let divisor = n + 2.0;
    n.mul_add(divisor, x * power * power.mul_add(4.0, 4.0)) / (divisor * divisor)
}

pub(super) fn gate_f64(x: f64) -> f64 {
    x.exp().ln_1p().tanh()
}

pub(super) fn slope_f64(x: f64) -> f64 {
    let gate = gate_f64(x);
    gate + x.clamp(f64::MIN, f64::MAX) * (1.0 - gate * gate) / (1.0 + (-x).exp())
}
