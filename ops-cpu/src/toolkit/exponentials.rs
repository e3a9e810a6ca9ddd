//! The part that softmax and cross-entropy share.

use std::ops::Range;

use super::math::{exp_of_each, exp_of_small};
use super::vectors::{CACHE_LINE, SUMMED};
use super::{Select, Simd, SimdBase, for_vectors, lanes, load, prefetch, prefetch_to_write, splat, store, sum_vectors};

/// A row whose most likely class has more than this probability is confident. `1 - probability` cancels there.
pub const CONFIDENT: f32 = 0.875;

/// The vectors whose exponentials are computed side by side.
const TOGETHER: usize = 4;

/// The largest of `x`, and the sum of the `powers` `exp(x - largest)`. A NaN reaches the sum, if not the maximum.
///
/// Meanwhile it asks for the memory after both slices, where the next row usually lies.
///
/// # Panics
/// If `powers` is shorter than `x`.
#[inline(always)]
pub fn exponentiate<S: Simd>(simd: S, x: &[f32], powers: Option<&mut [f32]>) -> (f32, f32) {
    exponentiate_beside(simd, x, powers, |_| {})
}

/// [`exponentiate`], which calls `other_work` with each stretch of the row. The exponentials leave loads and stores idle.
#[inline(always)]
pub(crate) fn exponentiate_beside<S: Simd>(
    simd: S,
    x: &[f32],
    powers: Option<&mut [f32]>,
    mut other_work: impl FnMut(Range<usize>),
) -> (f32, f32) {
    let (largest, ahead) = (largest(simd, x), x.len().clamp(512, 4096));
    let mut powers = powers.map(|powers| &mut powers[..x.len()]);
    let mut total = 0.0;
    for (x, start) in x.chunks(SUMMED).zip((0..).step_by(SUMMED)) {
        let mut powers = powers.as_mut().map(|powers| &mut powers[start..][..x.len()]);
        let (mut sum, mut at) = (splat(simd, 0.0), 0);
        while let Some(x) = x.get(at..at + TOGETHER * lanes::<S>()) {
            let powers = powers.as_mut().map(|powers| &mut powers[at..][..x.len()]);
            add_powers::<S, TOGETHER>(simd, x, largest, powers, ahead, &mut sum);
            other_work(start + at..start + at + x.len());
            at += x.len();
        }
        other_work(start + at..start + x.len());
        for_vectors(
            simd,
            x.len() - at,
            #[inline(always)]
            |rest| {
                let powers = powers.as_mut().map(|powers| &mut powers[at..][rest.clone()]);
                add_powers::<S, 1>(simd, &x[at..][rest], largest, powers, ahead, &mut sum);
            },
        );
        total += f64::from(sum.reduce_sum());
    }
    (largest, total as f32)
}

/// `x` has `N` vectors, of which the last may be short.
#[inline(always)]
fn add_powers<S: Simd, const N: usize>(
    simd: S,
    x: &[f32],
    largest: f32,
    mut powers: Option<&mut [f32]>,
    ahead: usize,
    sum: &mut S::f32s,
) {
    for line in 0..(N * lanes::<S>()).div_ceil(CACHE_LINE) {
        prefetch(x.as_ptr().wrapping_add(line * CACHE_LINE + ahead));
        if let Some(powers) = &powers {
            prefetch_to_write(powers.as_ptr().wrapping_add(line * CACHE_LINE + ahead));
        }
    }
    let mut gaps = [splat(simd, 0.0); N];
    for (nth, gap) in gaps.iter_mut().enumerate() {
        *gap = load(simd, &x[nth * lanes::<S>()..], f32::NEG_INFINITY) - largest;
    }
    for (nth, power) in exp_of_each(simd, gaps).into_iter().enumerate() {
        *sum += power;
        if let Some(powers) = &mut powers {
            store(simd, power, &mut powers[nth * lanes::<S>()..]);
        }
    }
}

/// The logarithm of the `total` that [`exponentiate`] gave. A confident row is summed again without its leading 1.
#[inline(always)]
pub fn log_total<S: Simd>(simd: S, x: &[f32], largest: f32, total: f32) -> f32 {
    if total * CONFIDENT < 1.0 {
        let others = sum_vectors(
            simd,
            x.len(),
            #[inline(always)]
            |at| {
                let gap = load(simd, &x[at], f32::NEG_INFINITY) - largest;
                gap.simd_lt(0.0).select(exp_of_small(simd, gap), splat(simd, 0.0))
            },
        );
        return others.ln_1p();
    }
    total.ln()
}

/// Mends the gradient of a confident row's `leader`. The gradients of logits sum to zero, and the others' are accurate.
#[inline(always)]
pub fn balance<S: Simd>(simd: S, gradient: &mut [f32], leader: usize) {
    gradient[leader] = 0.0;
    let others = sum_vectors(
        simd,
        gradient.len(),
        #[inline(always)]
        |at| load(simd, &gradient[at], 0.0),
    );
    gradient[leader] -= others;
}

#[inline(always)]
pub(crate) fn largest<S: Simd>(simd: S, x: &[f32]) -> f32 {
    let (mut maxima, mut rest) = ([splat(simd, f32::NEG_INFINITY); 4], x);
    while let Some((vectors, after)) = rest.split_at_checked(maxima.len() * lanes::<S>()) {
        for (maximum, vector) in maxima.iter_mut().zip(vectors.chunks_exact(lanes::<S>())) {
            *maximum = maximum.max(load(simd, vector, 0.0));
        }
        rest = after;
    }
    let mut largest = maxima[0].max(maxima[1]).max(maxima[2].max(maxima[3]));
    for_vectors(
        simd,
        rest.len(),
        #[inline(always)]
        |at| largest = largest.max(load(simd, &rest[at], f32::NEG_INFINITY)),
    );
    largest.reduce_max()
}
