//! Attention's two products in 16-bit integers, which x86 multiplies two to a lane.
//!
//! A pair of them is as wide as an `f32`, so both factors pass for `f32` matrices of half the depth. Each query has a
//! scale of its own, and so have the keys and the values of each block. No sum can overflow.

use std::ops::Range;

use super::KEY_BLOCK;
use super::panel::MAX_COLUMNS;
use super::problem::{Problem, Sequence};
use super::tile::{Arithmetic, Rows, multiply};
use crate::toolkit::dots::add_i16_dots;
use crate::toolkit::{Bytes, Simd, SimdBase, SimdFloat, SimdInt, for_vectors, lanes, load, splat, store};

/// The largest weight is 2 to this power.
pub(super) const WEIGHT_BITS: u32 = 13;
/// A block's weights times values of this size add up to just under 2³¹.
const MAX_VALUE: f32 = (i32::MAX as usize / (KEY_BLOCK << WEIGHT_BITS)) as f32;
/// Adding this leaves a small float's nearest integer in the low bits.
pub(super) const ROUNDER: f32 = 12_582_912.0;
/// The least size that is scaled up to the whole range. Smaller ones would make the product of two scales subnormal.
const TINY: f32 = 1e-12;
/// With fewer queries or keys than this, rounding them costs more than it saves.
const MIN_STEPS: usize = MAX_COLUMNS;
/// Wider heads would leave their numbers under 11 bits.
const MAX_WIDTH: usize = 512;

pub(super) fn suits(problem: &Problem, sequence: Sequence) -> bool {
    let is_allowed = cfg!(target_arch = "x86_64") && problem.op.allows_int16 && problem.op.dropout == 0.0;
    let has_pairs = problem.width.is_multiple_of(2) && problem.width <= MAX_WIDTH;
    is_allowed && has_pairs && sequence.queries.min(sequence.keys) >= MIN_STEPS
}

/// The largest number in a query or a key of this `width`.
#[inline(always)]
fn max_feature(width: usize) -> f32 {
    (i32::MAX as usize / width).isqrt() as f32
}

/// Two vectors in one, from sums with [`ROUNDER`].
#[inline(always)]
pub(super) fn pair<S: Simd>(low: S::f32s, high: S::f32s) -> S::f32s {
    S::f32s::from_bits((low.to_bits() & 0xffff) | (high.to_bits() << 16))
}

#[inline(always)]
fn round_pair<S: Simd>(simd: S, [low, high]: [&[f32]; 2], factor: S::f32s) -> S::f32s {
    pair::<S>(load(simd, low, 0.0).mul_add(factor, ROUNDER), load(simd, high, 0.0).mul_add(factor, ROUNDER))
}

/// The bits of magnitudes are ordered as they are, with NaN on top. So a NaN reaches the scale, and from there the result.
#[inline(always)]
fn raise<S: Simd>(simd: S, largest: &mut S::u32s, numbers: &[f32]) {
    *largest = largest.max(load(simd, numbers, 0.0).abs().to_bits());
}

/// Rounds a panel's `queries`, which have a row of `columns` for each feature. The first half of the rows then has the
/// pairs, and the next row has the scales.
#[inline(always)]
pub(super) fn round_queries<S: Simd>(simd: S, queries: &mut [f32], columns: usize) {
    let limit = max_feature(queries.len() / columns);
    for start in (0..columns).step_by(lanes::<S>()) {
        let mut largest = S::u32s::splat(simd, TINY.to_bits());
        for row in queries.chunks_exact(columns) {
            raise(simd, &mut largest, &row[start..]);
        }
        let largest = S::f32s::from_bits(largest);
        let factor = splat(simd, limit) / largest;
        let (first, second) = queries.split_at_mut(queries.len() / 2);
        for (low, high) in first.chunks_exact_mut(columns).zip(second.chunks_exact(columns)) {
            store(simd, round_pair(simd, [&low[start..], &high[start..]], factor), &mut low[start..]);
        }
        store(simd, largest / limit, &mut second[start..]);
    }
}

/// Sets `scores` to the dot products of a panel's [rounded](round_queries) `queries` with as many `keys` as it has rows.
#[inline(always)]
pub(super) fn score<S: Simd>(simd: S, queries: &[f32], keys: Rounded, scores: &mut [f32], columns: usize) {
    let (pairs, query_scales) = queries.split_at(queries.len() / 2);
    let mut scales = [0.0; MAX_COLUMNS];
    for (scale, query_scale) in scales.iter_mut().zip(&query_scales[..columns]) {
        *scale = query_scale * keys.scale;
    }
    let keys = keys.pairs.left(scores.len() / columns, keys.pairs.stride);
    multiply(simd, keys, Rows::new(pairs, columns), scores, columns, Pairs { scales: &scales, decays: None });
}

/// The keys or the values of a block, in pairs.
#[derive(Clone, Copy)]
pub(super) struct Rounded<'a> {
    pub(super) pairs: Rows<'a>,
    pub(super) scale: f32,
}

impl<'a> Rounded<'a> {
    /// Each feature of a key's first half is paired with one of its second, as in the queries.
    #[inline(always)]
    pub(super) fn keys<S: Simd>(simd: S, keys: Rows, block: Range<usize>, width: usize, to: &'a mut [f32]) -> Self {
        let (largest, limit) = (largest(simd, keys, block.clone(), width), max_feature(width));
        for (key, to) in block.zip(to.chunks_exact_mut(width / 2)) {
            let (low, high) = keys.row(key, width).split_at(width / 2);
            round_rows(simd, [low, high], limit / largest, to);
        }
        Self { pairs: Rows::new(to, width / 2), scale: largest / limit }
    }

    /// Each value is paired with the next. An odd one out is paired with itself, and must have the weight 0 there.
    #[inline(always)]
    pub(super) fn values<S: Simd>(simd: S, values: Rows, block: Range<usize>, width: usize, to: &'a mut [f32]) -> Self {
        let largest = largest(simd, values, block.clone(), width);
        for (key, to) in block.clone().step_by(2).zip(to.chunks_exact_mut(width)) {
            let next = (key + 1).min(block.end - 1);
            round_rows(simd, [values.row(key, width), values.row(next, width)], MAX_VALUE / largest, to);
        }
        Self { pairs: Rows::new(to, width), scale: largest / MAX_VALUE }
    }

    /// The rows of pairs from `first` on.
    #[inline(always)]
    pub(super) fn skip(self, first: usize) -> Self {
        Self { pairs: self.pairs.skip(first), ..self }
    }
}

#[inline(always)]
fn largest<S: Simd>(simd: S, rows: Rows, block: Range<usize>, width: usize) -> f32 {
    let mut largest = S::u32s::splat(simd, TINY.to_bits());
    for row in block {
        let row = rows.row(row, width);
        for_vectors(
            simd,
            width,
            #[inline(always)]
            |at| raise(simd, &mut largest, &row[at]),
        );
    }
    f32::from_bits(largest.reduce_max())
}

#[inline(always)]
fn round_rows<S: Simd>(simd: S, [low, high]: [&[f32]; 2], factor: f32, to: &mut [f32]) {
    let (low, high, factor) = (&low[..to.len()], &high[..to.len()], splat(simd, factor));
    for_vectors(
        simd,
        to.len(),
        #[inline(always)]
        |at| store(simd, round_pair(simd, [&low[at.clone()], &high[at.clone()]], factor), &mut to[at]),
    );
}

/// A product of pairs. Each column of its sums is multiplied by one of the `scales`.
#[derive(Clone, Copy)]
pub(super) struct Pairs<'a> {
    pub(super) scales: &'a [f32; MAX_COLUMNS],
    /// If there are any, the sums are added to what was in the result, times these.
    pub(super) decays: Option<&'a [f32; MAX_COLUMNS]>,
}

impl Arithmetic for Pairs<'_> {
    #[inline(always)]
    fn mul_add<S: Simd>(simd: S, left: S::f32s, right: S::f32s, sums: S::f32s) -> S::f32s {
        add_i16_dots(simd, sums.bitcast(), left.bitcast(), right.bitcast()).bitcast()
    }

    #[inline(always)]
    fn result<S: Simd>(self, simd: S, sums: S::f32s, column: usize, before: &[f32]) -> S::f32s {
        let at = column..column + lanes::<S>();
        let scaled = sums.bitcast::<S::i32s>().to_float::<S::f32s>() * load(simd, &self.scales[at.clone()], 0.0);
        match self.decays {
            Some(decays) => load(simd, before, 0.0).mul_add(load(simd, &decays[at], 0.0), scaled),
            None => scaled,
        }
    }
}
