//! The softmax of a panel's scores, a block of keys at a time.

use std::f32::consts::{LN_2, LOG2_E};

use super::tile::TILE_VECTORS;
use super::upcoming::Fetch;
use crate::toolkit::{Select, Simd, SimdBase, SimdFloat, lanes, load, splat, store};

/// The largest score of a query that has seen no key. It is finite, so that a score of `-inf` has the weight 0.
pub(super) const NO_SCORE: f32 = f32::MIN;

/// `eˣ` for `x ≤ 0`, within 4e-7 + 8e-8·|x| of its size. That is half the work of the toolkit's, whose care for tiny
/// results a sum beside 1 cannot see. Below `e⁻⁶⁰` it gives 0, so that no product with a value is a slow subnormal.
#[inline(always)]
pub(super) fn weight<S: Simd>(simd: S, x: S::f32s) -> S::f32s {
    /// Adding this leaves the nearest whole number in the low bits, biased like an exponent.
    const ROUNDER: f32 = 12_582_912.0 + 127.0;
    /// 2ᶠ for `f` within ±½, highest power first.
    const POWER: [f32; 6] = [0.001_326_472_7, 0.009_671_513, 0.055_507_336, 0.240_222_42, LN_2, 1.0];
    let rounded = x.mul_add(LOG2_E, ROUNDER);
    let fraction = x.mul_add(LOG2_E, splat(simd, ROUNDER) - rounded);
    let mut power = splat(simd, POWER[0]);
    for &coefficient in &POWER[1..] {
        power = power.mul_add(fraction, coefficient);
    }
    x.simd_lt(-60.0).select(splat(simd, 0.0), power * S::f32s::from_bits(rounded.to_bits() << 23))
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
        let part = |nth: usize| nth * lanes::<S>()..(nth + 1) * lanes::<S>();
        let mut largest = [splat(simd, 0.0); VECTORS];
        for (nth, largest) in largest.iter_mut().enumerate() {
            *largest = load(simd, &self.largest[part(nth)], 0.0);
        }
        let before = largest;
        for row in scores.chunks_exact(columns) {
            for (nth, largest) in largest.iter_mut().enumerate() {
                *largest = largest.max(load(simd, &row[part(nth)], 0.0));
            }
        }

        let mut totals = [splat(simd, 0.0); VECTORS];
        for row in scores.chunks_exact_mut(columns) {
            ahead.next_row();
            for (nth, total) in totals.iter_mut().enumerate() {
                let weights = weight(simd, load(simd, &row[part(nth)], 0.0) - largest[nth]);
                store(simd, weights, &mut row[part(nth)]);
                *total += weights;
            }
        }

        let mut factors = before;
        for (nth, factor) in factors.iter_mut().enumerate() {
            *factor = weight(simd, before[nth] - largest[nth]);
            let total = &mut self.total[part(nth)];
            store(simd, load(simd, total, 0.0).mul_add(*factor, totals[nth]), total);
            store(simd, largest[nth], &mut self.largest[part(nth)]);
        }
        for row in self.sums.chunks_exact_mut(columns) {
            for (nth, &factor) in factors.iter().enumerate() {
                store(simd, load(simd, &row[part(nth)], 0.0) * factor, &mut row[part(nth)]);
            }
        }
    }
}
