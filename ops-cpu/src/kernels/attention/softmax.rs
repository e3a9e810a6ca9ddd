//! The softmax of a panel's scores, a block of keys at a time.

use std::f32::consts::{LN_2, LOG2_E};
use std::ops::Range;

use super::int16::{ROUNDER, WEIGHT_BITS, pair};
use super::panel::MAX_COLUMNS;
use super::tile::TILE_VECTORS;
use super::upcoming::Fetch;
use crate::toolkit::math::at_least;
use crate::toolkit::{Select, Simd, SimdBase, SimdFloat, lanes, load, splat, store};

/// The largest score of a query that has seen no key. It is finite, so that a score of `-inf` has the weight 0.
pub(super) const NO_SCORE: f32 = f32::MIN;

/// `eˣ` for `x ≤ 0`, within 4e-7 + 8e-8·|x| of its size. That is half the work of the toolkit's, whose care for tiny
/// results a sum beside 1 cannot see. Below `e⁻⁶⁰` it gives 0, so that no product with a value is a slow subnormal.
#[inline(always)]
pub(super) fn weight<S: Simd>(simd: S, x: S::f32s) -> S::f32s {
    const POWER: [f32; 6] = [0.001_326_472_7, 0.009_671_513, 0.055_507_336, 0.240_222_42, LN_2, 1.0];
    let [power, whole] = factors_of_exp(simd, x, POWER, 0);
    x.simd_lt(-60.0).select(splat(simd, 0.0), power * whole)
}

/// Two factors of [`weight`] in steps of its integer, to within a step.
#[inline(always)]
fn integer_weight<S: Simd>(simd: S, x: S::f32s) -> [S::f32s; 2] {
    const POWER: [f32; 4] = [0.055_171_67, 0.242_611_12, 0.693_261, 0.999_928_07];
    // Here the second factor is 0. So hidden keys add nothing to a total, however many of them a panel goes through.
    const LEAST: f32 = -LN_2 * (127 + WEIGHT_BITS) as f32;
    factors_of_exp(simd, at_least::<S>(x, splat(simd, LEAST)), POWER, WEIGHT_BITS)
}

/// `eˣ · 2^shift` as 2ᶠ and a whole power of two. `polynomial` gives 2ᶠ for `f` within ±½, highest power first.
#[inline(always)]
fn factors_of_exp<S: Simd, const N: usize>(simd: S, x: S::f32s, polynomial: [f32; N], shift: u32) -> [S::f32s; 2] {
    // This leaves the nearest whole number in the low bits, biased like an exponent.
    let rounder = ROUNDER + (127 + shift) as f32;
    let rounded = x.mul_add(LOG2_E, rounder);
    let fraction = x.mul_add(LOG2_E, splat(simd, rounder) - rounded);
    let mut power = splat(simd, polynomial[0]);
    for &coefficient in &polynomial[1..] {
        power = power.mul_add(fraction, coefficient);
    }
    [power, S::f32s::from_bits(rounded.to_bits() << 23)]
}

/// One over each total, or 0 for a query that saw no key.
#[inline(always)]
pub(super) fn share<S: Simd>(simd: S, total: S::f32s) -> S::f32s {
    total.simd_eq(0.0).select(total, splat(simd, 1.0) / total)
}

/// What a panel's queries have seen so far, a column for each.
pub(super) struct Running<'a> {
    /// The largest score. Weights are relative to it.
    pub(super) largest: &'a mut [f32],
    /// The sum of the weights.
    pub(super) total: &'a mut [f32],
    /// Rows of further sums over the weights.
    pub(super) sums: &'a mut [f32],
}

impl<'a> Running<'a> {
    /// Reads `state` as rows of `columns`: one for each of the first two fields, and the rest for `sums`.
    #[inline(always)]
    pub(super) fn within(state: &'a mut [f32], columns: usize) -> Self {
        let (largest, rest) = state.split_at_mut(columns);
        let (total, sums) = rest.split_at_mut(columns);
        Self { largest, total, sums }
    }

    #[inline(always)]
    pub(super) fn reset(&mut self) {
        self.largest.fill(NO_SCORE);
        self.total.fill(0.0);
        self.sums.fill(0.0);
    }

    /// Turns `scores`, which has a row for each key, into weights, and makes what came before relative to them.
    /// With each key, it asks for a row of what lies `ahead`.
    #[inline(always)]
    pub(super) fn absorb<S: Simd>(&mut self, simd: S, scores: &mut [f32], ahead: Fetch) {
        match self.total.len() / lanes::<S>() {
            1 => self.absorb_vectors::<S, 1>(simd, scores, ahead),
            2 => self.absorb_vectors::<S, 2>(simd, scores, ahead),
            _ => self.absorb_vectors::<S, TILE_VECTORS>(simd, scores, ahead),
        }
    }

    /// As [`absorb`](Self::absorb) for an even number of keys, whose weights become pairs of integers in the first half
    /// of `scores`. The sums are left to be [mixed](Mix) with those of these weights.
    #[inline(always)]
    pub(super) fn absorb_as_pairs<S: Simd>(&mut self, simd: S, scores: &mut [f32], ahead: Fetch) -> Mix {
        match self.total.len() / lanes::<S>() {
            1 => self.absorb_pairs::<S, 1>(simd, scores, ahead),
            2 => self.absorb_pairs::<S, 2>(simd, scores, ahead),
            _ => self.absorb_pairs::<S, TILE_VECTORS>(simd, scores, ahead),
        }
    }

    /// Divides the sums by the totals, and multiplies them by `factor`.
    #[inline(always)]
    pub(super) fn normalize<S: Simd>(&mut self, simd: S, factor: f32) {
        let columns = self.total.len();
        for start in (0..columns).step_by(lanes::<S>()) {
            let factor = share(simd, load(simd, &self.total[start..], 0.0)) * factor;
            for row in self.sums.chunks_exact_mut(columns) {
                let sums = &mut row[start..][..lanes::<S>()];
                store(simd, load(simd, sums, 0.0) * factor, sums);
            }
        }
    }

    #[inline(always)]
    fn absorb_vectors<S: Simd, const VECTORS: usize>(&mut self, simd: S, scores: &mut [f32], mut ahead: Fetch) {
        let columns = VECTORS * lanes::<S>();
        let mut before = [splat(simd, 0.0); VECTORS];
        for (nth, before) in before.iter_mut().enumerate() {
            *before = load(simd, &self.largest[part::<S>(nth)], 0.0);
        }
        let largest = largest_of(simd, before, scores);

        let mut totals = [splat(simd, 0.0); VECTORS];
        for row in scores.chunks_exact_mut(columns) {
            ahead.next_row();
            for (nth, total) in totals.iter_mut().enumerate() {
                let weights = weight(simd, load(simd, &row[part::<S>(nth)], 0.0) - largest[nth]);
                store(simd, weights, &mut row[part::<S>(nth)]);
                *total += weights;
            }
        }

        let mut factors = before;
        for (nth, factor) in factors.iter_mut().enumerate() {
            *factor = weight(simd, before[nth] - largest[nth]);
            let total = &mut self.total[part::<S>(nth)];
            store(simd, load(simd, total, 0.0).mul_add(*factor, totals[nth]), total);
            store(simd, largest[nth], &mut self.largest[part::<S>(nth)]);
        }
        for row in self.sums.chunks_exact_mut(columns) {
            for (nth, &factor) in factors.iter().enumerate() {
                store(simd, load(simd, &row[part::<S>(nth)], 0.0) * factor, &mut row[part::<S>(nth)]);
            }
        }
    }

    #[inline(always)]
    fn absorb_pairs<S: Simd, const VECTORS: usize>(&mut self, simd: S, scores: &mut [f32], mut ahead: Fetch) -> Mix {
        let columns = VECTORS * lanes::<S>();
        // Relative to a larger score in an earlier block, the weights would have few bits.
        let peaks = largest_of(simd, [splat(simd, NO_SCORE); VECTORS], scores);
        let mut totals = [splat(simd, 0.0); VECTORS];
        for row in 0..scores.len() / (2 * columns) {
            ahead.next_row();
            ahead.next_row();
            let two_rows = &scores[2 * row * columns..][..2 * columns];
            let mut pairs = peaks;
            for nth in 0..VECTORS {
                let mut rounded = [peaks[nth]; 2];
                for (side, rounded) in rounded.iter_mut().enumerate() {
                    let gap = load(simd, &two_rows[part::<S>(side * VECTORS + nth)], 0.0) - peaks[nth];
                    let [power, whole] = integer_weight(simd, gap);
                    *rounded = power.mul_add(whole, ROUNDER);
                    totals[nth] = power.mul_add(whole, totals[nth]);
                }
                pairs[nth] = pair::<S>(rounded[0], rounded[1]);
            }
            let to = &mut scores[row * columns..][..columns];
            for (nth, pairs) in pairs.into_iter().enumerate() {
                store(simd, pairs, &mut to[part::<S>(nth)]);
            }
        }

        let mut mix = Mix { earlier: [0.0; MAX_COLUMNS], new: [0.0; MAX_COLUMNS] };
        for nth in 0..VECTORS {
            let before = load(simd, &self.largest[part::<S>(nth)], 0.0);
            let largest = before.max(peaks[nth]);
            let (earlier, new) = (weight(simd, before - largest), weight(simd, peaks[nth] - largest));
            let total = &mut self.total[part::<S>(nth)];
            store(simd, load(simd, total, 0.0).mul_add(earlier, totals[nth] * new), total);
            store(simd, largest, &mut self.largest[part::<S>(nth)]);
            store(simd, earlier, &mut mix.earlier[part::<S>(nth)]);
            store(simd, new, &mut mix.new[part::<S>(nth)]);
        }
        mix
    }
}

/// For each query, the factors of its sums so far and of those over a block's integer weights.
pub(super) struct Mix {
    pub(super) earlier: [f32; MAX_COLUMNS],
    pub(super) new: [f32; MAX_COLUMNS],
}

/// The columns of the `nth` vector.
#[inline(always)]
fn part<S: Simd>(nth: usize) -> Range<usize> {
    nth * lanes::<S>()..(nth + 1) * lanes::<S>()
}

/// The largest of each column of `scores`, or of `largest`.
#[inline(always)]
fn largest_of<S: Simd, const N: usize>(simd: S, mut largest: [S::f32s; N], scores: &[f32]) -> [S::f32s; N] {
    for row in scores.chunks_exact(N * lanes::<S>()) {
        for (nth, largest) in largest.iter_mut().enumerate() {
            *largest = largest.max(load(simd, &row[part::<S>(nth)], 0.0));
        }
    }
    largest
}
