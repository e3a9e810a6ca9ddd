//! Elementary functions on `f32` vectors.
//!
//! These are also the kernels of the tensor ops of the same names. The bounds hold on every instruction set, against
//! `f64` results, in units of the last place. Infinities, NaN and subnormal numbers behave as in `std`.
//!
//! | Function | Largest error |
//! |---|---|
//! | [`exp`], [`log`] | 1.5 |
//! | [`log1p`], [`tanh`], [`erf`] | 2 |
//! | [`sin`], [`cos`] | 2.5 |
//! | [`sigmoid`], [`softplus`] | 3.5 |
//!
//! `pow` is computed in `f64` and errs by less than 1. In `f64`, the tensor ops call the platform's functions.

use std::f32::consts::{FRAC_1_SQRT_2, FRAC_2_PI, LOG2_E};
use std::hint::black_box;
#[cfg(target_arch = "x86_64")]
use std::{arch::x86_64::*, mem::transmute_copy};

use fearless_simd::prelude::*;

use super::splat;

/// Adding this rounds a small float to a whole number, which is then in the low bits.
const ROUNDER: f32 = 12_582_912.0;
/// ln 2 as a short head, whose small multiples are exact, and the rest.
const LN_2: [f32; 2] = [355.0 / 512.0, -2.121_944_4e-4];
/// π/2 in parts. All but the last have 12 bits, so their multiples up to 4096 are exact without a fused multiply-add.
const HALF_PI: [f32; 4] = [1.570_800_8, -4.453_584_6e-6, -8.706_138e-10, 6.223_372e-14];
pub(crate) const MAX_REDUCIBLE_ANGLE: f32 = 6000.0;

// Polynomials, lowest power first, fitted to minimise the largest relative error of each function.
const EXP: [f32; 7] = [1.0, 1.0, 0.499_999_94, 0.166_665_21, 0.041_668_29, 0.008_368_704, 0.001_381_893_9];
const LOG: [f32; 9] = [
    -0.5,
    0.333_333_3,
    -0.250_008_2,
    0.200_012_42,
    -0.166_234_09,
    0.142_015_8,
    -0.131_596_1,
    0.127_622_17,
    -0.076_364_39,
];
const SIN: [f32; 4] = [-0.166_666_6, 0.008_333_069, -1.980_976_8e-4, 2.606_053_8e-6];
const COS: [f32; 6] = [1.0, -0.5, 1.0 / 24.0, -1.0 / 720.0, 1.0 / 40_320.0, -1.0 / 3_628_800.0];
const TANH: [f32; 5] = [-0.333_332_8, 0.133_314_06, -0.053_736_515, 0.020_628_167, -0.005_692_296];
const ERF: [f32; 7] =
    [0.128_379_17, -0.376_126_26, 0.112_835_79, -0.026_853_347, 0.005_187_162, -7.997_853e-4, 7.806_903e-5];
/// ln erfc(1 + t)
const LOG_ERFC: [f32; 7] =
    [-1.849_605_6, -2.638_963, -0.843_166_05, -0.041_306_872, 0.009_569_948, -0.001_604_117_3, 1.333_544_4e-4];
/// erfc(x)·exp(x²) / (1 - s), in s = x / (x + 2)
const SCALED_ERFC: [f32; 10] = [
    1.0,
    -1.256_758_3,
    0.486_480_8,
    0.211_778_04,
    -0.099_918_45,
    -0.089_127_78,
    -0.014_570_898,
    0.028_155_087,
    0.043_340_75,
    -0.027_342_211,
];

#[inline(always)]
fn polynomial<S: Simd, const N: usize>(simd: S, x: S::f32s, coefficients: [f32; N]) -> S::f32s {
    polynomial_of_each(simd, [x], &coefficients)[0]
}

#[inline(always)]
fn polynomial_of_each<S: Simd, const N: usize, const TERMS: usize>(
    simd: S,
    x: [S::f32s; N],
    coefficients: &[f32; TERMS],
) -> [S::f32s; N] {
    let mut sums = [splat(simd, coefficients[TERMS - 1]); N];
    // Once it has unrolled this loop, the compiler finishes one vector before it starts the next.
    let lower = if N > 1 { black_box(TERMS - 1) } else { TERMS - 1 };
    for &coefficient in coefficients[..lower].iter().rev() {
        for (sum, &x) in sums.iter_mut().zip(&x) {
            *sum = sum.mul_add(x, coefficient);
        }
    }
    sums
}

/// `x` raised to `floor`. NaN stays.
#[inline(always)]
pub fn at_least<S: Simd>(x: S::f32s, floor: S::f32s) -> S::f32s {
    #[cfg(target_arch = "x86_64")]
    // SAFETY: the lanes prove the instruction set. Its maximum is the second operand unless the first is greater.
    unsafe {
        match S::f32s::LEN {
            16 => return transmute_copy(&_mm512_max_ps(transmute_copy(&floor), transmute_copy(&x))),
            8 => return transmute_copy(&_mm256_max_ps(transmute_copy(&floor), transmute_copy(&x))),
            _ => {}
        }
    }
    floor.simd_gt(x).select(floor, x)
}

/// `x` lowered to `ceiling`. NaN stays.
#[inline(always)]
pub fn at_most<S: Simd>(x: S::f32s, ceiling: S::f32s) -> S::f32s {
    #[cfg(target_arch = "x86_64")]
    // SAFETY: as in `at_least`.
    unsafe {
        match S::f32s::LEN {
            16 => return transmute_copy(&_mm512_min_ps(transmute_copy(&ceiling), transmute_copy(&x))),
            8 => return transmute_copy(&_mm256_min_ps(transmute_copy(&ceiling), transmute_copy(&x))),
            _ => {}
        }
    }
    ceiling.simd_lt(x).select(ceiling, x)
}

/// `eˣ`
#[inline(always)]
pub fn exp<S: Simd>(simd: S, x: S::f32s) -> S::f32s {
    exp_of_bounded(simd, at_most::<S>(x, splat(simd, 89.0)))
}

/// `eˣ`, where `x` is at most 89.
#[inline(always)]
fn exp_of_bounded<S: Simd>(simd: S, x: S::f32s) -> S::f32s {
    let x = at_least::<S>(x, splat(simd, -104.0));
    let rounded = x.mul_add(LOG2_E, ROUNDER);
    let n = rounded - ROUNDER;
    let power = polynomial(simd, n.mul_add(-LN_2[1], n.mul_add(-LN_2[0], x)), EXP);
    #[cfg(target_arch = "x86_64")]
    if simd.level().as_avx512().is_some() {
        let mut result = power;
        // SAFETY: the token proves AVX-512, where a vector is 16 floats.
        unsafe {
            let scaled =
                _mm512_scalef_ps(_mm512_loadu_ps(power.as_slice().as_ptr()), _mm512_loadu_ps(n.as_slice().as_ptr()));
            _mm512_storeu_ps(result.as_mut_slice().as_mut_ptr(), scaled);
        }
        return result;
    }
    // Two factors reach the subnormal numbers and infinity, which one exponent field cannot.
    let biased = rounded.to_bits() - (ROUNDER.to_bits() - 254);
    let half = biased >> 1;
    power * S::f32s::from_bits(half << 23) * S::f32s::from_bits((biased - half) << 23)
}

/// `eˣ`, where `x` is at most 40.
#[inline(always)]
pub(crate) fn exp_of_small<S: Simd>(simd: S, x: S::f32s) -> S::f32s {
    exp_of_each(simd, [x])[0]
}

/// [`exp_of_small`] of several vectors, step by step. One alone is a chain of steps that each wait for the last.
#[inline(always)]
pub(super) fn exp_of_each<S: Simd, const N: usize>(simd: S, mut x: [S::f32s; N]) -> [S::f32s; N] {
    #[cfg(target_arch = "x86_64")]
    if simd.level().as_avx512().is_some() {
        for x in &mut x {
            *x = exp_of_bounded(simd, *x);
        }
        return x;
    }
    // The power of two is 2⁶⁴ times too large and the polynomial as much too small, so their product can be subnormal.
    const BIASED: f32 = ROUNDER + 127.0 + 64.0;
    const SHRINK: f32 = 1.0 / (1u128 << 64) as f32;
    let mut rounded = x;
    for (x, rounded) in x.iter_mut().zip(&mut rounded) {
        *x = at_least::<S>(*x, splat(simd, -104.0));
        *rounded = x.mul_add(LOG2_E, BIASED);
    }
    for part in LN_2 {
        for (x, &rounded) in x.iter_mut().zip(&rounded) {
            *x = (rounded - BIASED).mul_add(-part, *x);
        }
    }
    let mut powers = [splat(simd, EXP[EXP.len() - 1] * SHRINK); N];
    for &coefficient in EXP[..EXP.len() - 1].iter().rev() {
        for (power, &x) in powers.iter_mut().zip(&x) {
            *power = power.mul_add(x, coefficient * SHRINK);
        }
    }
    for (power, rounded) in powers.iter_mut().zip(rounded) {
        *power *= S::f32s::from_bits(rounded.to_bits() << 23);
    }
    powers
}

/// The natural logarithm.
#[inline(always)]
pub fn log<S: Simd>(simd: S, x: S::f32s) -> S::f32s {
    let subnormal = x.simd_lt(f32::MIN_POSITIVE);
    // x = 2ⁿ·(1 + f), with 1 + f between √½ and √2.
    let shifted = subnormal.select(x * 8_388_608.0, x).to_bits() + (1f32.to_bits() - FRAC_1_SQRT_2.to_bits());
    let f = S::f32s::from_bits((shifted & 0x007f_ffff) + FRAC_1_SQRT_2.to_bits()) - 1.0;
    let bias = subnormal.select(splat(simd, ROUNDER + 150.0), splat(simd, ROUNDER + 127.0));
    let n = S::f32s::from_bits((shifted >> 23) | ROUNDER.to_bits()) - bias;
    let finite = n.mul_add(LN_2[0], (f * f).mul_add(polynomial(simd, f, LOG), n * LN_2[1]) + f);
    let special =
        x.simd_eq(0.0).select(splat(simd, f32::NEG_INFINITY), x.simd_lt(0.0).select(splat(simd, f32::NAN), x));
    (x.simd_gt(0.0) & x.simd_lt(f32::INFINITY)).select(finite, special)
}

/// `ln(1 + x)`
#[inline(always)]
pub fn log1p<S: Simd>(simd: S, x: S::f32s) -> S::f32s {
    let sum = x + 1.0;
    let (rough, lost) = (log(simd, sum), x - (sum - 1.0));
    sum.simd_eq(1.0).select(x, rough.is_finite().select(rough + lost / sum, rough))
}

/// The sine.
#[inline(always)]
pub fn sin<S: Simd>(simd: S, x: S::f32s) -> S::f32s {
    with_large_angles::<S>(x, sin_of_reducible(simd, x), 0)
}

/// The cosine.
#[inline(always)]
pub fn cos<S: Simd>(simd: S, x: S::f32s) -> S::f32s {
    with_large_angles::<S>(x, cos_of_reducible(simd, x), 1)
}

/// [`sin`] of angles up to [`MAX_REDUCIBLE_ANGLE`]. The call that mends larger ones costs a loop its registers.
#[inline(always)]
pub(crate) fn sin_of_reducible<S: Simd>(simd: S, x: S::f32s) -> S::f32s {
    x.simd_eq(0.0).select(x, shifted_sine(simd, x, 0))
}

/// The same for [`cos`].
#[inline(always)]
pub(crate) fn cos_of_reducible<S: Simd>(simd: S, x: S::f32s) -> S::f32s {
    shifted_sine(simd, x, 1)
}

/// The sine of `x` plus some quarter turns.
#[inline(always)]
fn shifted_sine<S: Simd>(simd: S, x: S::f32s, quarters: u32) -> S::f32s {
    let rounded = x.mul_add(FRAC_2_PI, ROUNDER);
    let (n, quadrant, mut rest) = (rounded - ROUNDER, rounded.to_bits() + quarters, x);
    for part in HALF_PI {
        rest = n.mul_add(-part, rest);
    }
    let square = rest * rest;
    let (sine, cosine) = ((rest * square).mul_add(polynomial(simd, square, SIN), rest), polynomial(simd, square, COS));
    let even = (quadrant & 1).simd_eq(0);
    S::f32s::from_bits(even.select(sine, cosine).to_bits() ^ ((quadrant & 2) << 30))
}

#[inline(always)]
fn with_large_angles<S: Simd>(x: S::f32s, mut y: S::f32s, quarters: u32) -> S::f32s {
    if x.abs().simd_gt(MAX_REDUCIBLE_ANGLE).any_true() {
        let (angles, mut mended) = (x, y);
        mend_large_angles(angles.as_slice(), mended.as_mut_slice(), quarters);
        y = mended;
    }
    y
}

#[cold]
fn mend_large_angles(x: &[f32], y: &mut [f32], quarters: u32) {
    for (&x, y) in x.iter().zip(y).filter(|(x, _)| x.abs() > MAX_REDUCIBLE_ANGLE) {
        *y = if quarters == 0 { x.sin() } else { x.cos() };
    }
}

/// The hyperbolic tangent.
#[inline(always)]
pub fn tanh<S: Simd>(simd: S, x: S::f32s) -> S::f32s {
    let size = x.abs();
    tanh_from_tail(simd, x, splat(simd, 2.0) / (exp(simd, size + size) + 1.0))
}

/// [`tanh`] and its derivative, which stays accurate where the value has rounded to 1.
#[inline(always)]
pub(crate) fn tanh_with_slope<S: Simd>(simd: S, x: S::f32s) -> (S::f32s, S::f32s) {
    let decay = exp_of_small(simd, x.abs() * -2.0);
    let share = splat(simd, 2.0) / (decay + 1.0);
    let tail = decay * share;
    (tanh_from_tail(simd, x, tail), tail * share)
}

/// `tail` is `1 - tanh |x|`.
#[inline(always)]
fn tanh_from_tail<S: Simd>(simd: S, x: S::f32s, tail: S::f32s) -> S::f32s {
    let (size, square) = (x.abs(), x * x);
    let small = (size * square).mul_add(polynomial(simd, square, TANH), size);
    size.simd_lt(0.625).select(small, splat(simd, 1.0) - tail).copysign(x)
}

/// `1 / (1 + e⁻ˣ)`
#[inline(always)]
pub fn sigmoid<S: Simd>(simd: S, x: S::f32s) -> S::f32s {
    let decay = exp_of_small(simd, -x.abs());
    x.simd_lt(0.0).select(decay, splat(simd, 1.0)) / (decay + 1.0)
}

/// The distance of [`sigmoid`] from the nearer of 0 and 1.
#[inline(always)]
pub(crate) fn sigmoid_tail<S: Simd>(simd: S, x: S::f32s) -> S::f32s {
    let decay = exp_of_small(simd, -x.abs());
    decay / (decay + 1.0)
}

/// `ln(1 + eˣ)`
#[inline(always)]
pub fn softplus<S: Simd>(simd: S, x: S::f32s) -> S::f32s {
    at_least::<S>(x, splat(simd, 0.0)) + log1p(simd, exp(simd, -x.abs()))
}

/// The error function.
#[inline(always)]
pub fn erf<S: Simd>(simd: S, x: S::f32s) -> S::f32s {
    let size = at_most::<S>(x.abs(), splat(simd, 4.0));
    let small = size.mul_add(polynomial(simd, size * size, ERF), size);
    let large = splat(simd, 1.0) - exp(simd, polynomial(simd, size - 1.0, LOG_ERFC));
    size.simd_lt(1.0).select(small, large).copysign(x)
}

/// `1 - erf x`. Its error grows with `x²`, to a hundred-thousandth of the result where that is about to underflow.
#[inline(always)]
pub(crate) fn erfc<S: Simd>(simd: S, x: S::f32s) -> S::f32s {
    erfc_of_each(simd, [x])[0]
}

/// [`erfc`] of several vectors, step by step.
#[inline(always)]
pub(super) fn erfc_of_each<S: Simd, const N: usize>(simd: S, x: [S::f32s; N]) -> [S::f32s; N] {
    let (mut shares, mut ratios, mut exponents) = (x, x, x);
    for nth in 0..N {
        let size = at_most::<S>(x[nth].abs(), splat(simd, 10.5));
        shares[nth] = splat(simd, 2.0) / (size + 2.0);
        ratios[nth] = size * shares[nth] * 0.5;
        exponents[nth] = -(size * size);
    }
    let decays = exp_of_each(simd, exponents);
    let mut results = polynomial_of_each(simd, ratios, &SCALED_ERFC);
    for nth in 0..N {
        let tail = shares[nth] * results[nth] * decays[nth];
        results[nth] = x[nth].simd_lt(0.0).select(splat(simd, 2.0) - tail, tail);
    }
    results
}
