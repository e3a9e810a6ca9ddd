//! `xʸ` for `f32`. The logarithm's error is multiplied by `y`, so the work is done in `f64`.

use std::f64::consts::{FRAC_1_SQRT_2, LN_2, LOG2_E};
use std::slice;

use super::loops::Spans;
use crate::vectorize;

const GROUP: usize = 64;
/// Adding this rounds a small float to a whole number, which is then in the low bits.
const ROUNDER: f64 = 1.5 * (1u64 << 52) as f64;

/// # Safety
/// The spans are `f32`.
pub(super) unsafe fn power(spans: &Spans) {
    let mut results = [0.0; GROUP];
    for start in (0..spans.len).step_by(GROUP) {
        let results = &mut results[..GROUP.min(spans.len - start)];
        // SAFETY: the group lies in the spans, and the operands are read before the result is written.
        unsafe {
            let [x, y] = [0, 1]
                .map(|operand| slice::from_raw_parts(spans.operands[operand].cast::<f32>().add(start), results.len()));
            vectorize!(_ => powers(x, y, results));
            spans.result.cast::<f32>().add(start).copy_from_nonoverlapping(results.as_ptr(), results.len());
        }
    }
}

#[inline(always)]
fn powers(x: &[f32], y: &[f32], results: &mut [f32]) {
    let ordinary = |x: f32, y: f32| (x != 0.0) & x.is_finite() & (y.abs() < 1e6);
    let mut all_ordinary = true;
    for ((result, &x), &y) in results.iter_mut().zip(x).zip(y) {
        let (size, rounded) = (exp2(f64::from(y) * log2(x.abs().into())) as f32, f64::from(y) + ROUNDER);
        let signed = f32::from_bits(size.to_bits() | (rounded.to_bits() as u32) << 31);
        let of_negative = if rounded - ROUNDER == f64::from(y) { signed } else { f32::NAN };
        *result = if x < 0.0 { of_negative } else { size };
        all_ordinary &= ordinary(x, y);
    }
    if !all_ordinary {
        let lanes = results.iter_mut().zip(x).zip(y);
        lanes.filter(|&((_, &x), &y)| !ordinary(x, y)).for_each(|((result, x), &y)| *result = x.powf(y));
    }
}

/// By the series of 2·atanh((m - 1) / (m + 1)), for a significand m between √½ and √2.
#[inline(always)]
fn log2(x: f64) -> f64 {
    let shifted = x.to_bits().wrapping_add(1f64.to_bits() - FRAC_1_SQRT_2.to_bits());
    let significand = f64::from_bits((shifted & ((1 << 52) - 1)).wrapping_add(FRAC_1_SQRT_2.to_bits()));
    let exponent = f64::from_bits(shifted >> 52 | ROUNDER.to_bits()) - (ROUNDER + 1023.0);
    let (s, mut series) = ((significand - 1.0) / (significand + 1.0), 1.0 / 13.0);
    for denominator in [11.0, 9.0, 7.0, 5.0, 3.0, 1.0] {
        series = series * (s * s) + 1.0 / denominator;
    }
    exponent + 2.0 * LOG2_E * s * series
}

/// By the Taylor series around the nearest whole number.
#[inline(always)]
fn exp2(x: f64) -> f64 {
    let x = x.clamp(-200.0, 200.0);
    let rounded = x + ROUNDER;
    let (rest, mut series) = ((x - (rounded - ROUNDER)) * LN_2, 1.0 / 40_320.0);
    for factorial in [5040.0, 720.0, 120.0, 24.0, 6.0, 2.0, 1.0, 1.0] {
        series = series * rest + 1.0 / factorial;
    }
    series * f64::from_bits(rounded.to_bits().wrapping_add(1023) << 52)
}
