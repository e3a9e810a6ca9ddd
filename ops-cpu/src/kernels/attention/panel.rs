//! A few vectors of queries. Their matrices are transposed: a row for each key or feature, a column for each query.

use std::ops::Range;

use sinew_ops_core::internal::primitives::Attention;

use super::problem::Head;
use super::tile::{Rows, TILE_VECTORS, Write, multiply, tile_columns};
use super::{KEY_BLOCK, blocks};
use crate::toolkit::{Select, Simd, SimdBase, lanes, load, splat, store, transpose};

/// The most columns on any instruction set.
pub(super) const MAX_COLUMNS: usize = TILE_VECTORS * 16;

pub(super) struct Panel<'a> {
    head: &'a Head<'a>,
    pub(super) queries: Range<usize>,
    /// The number of queries, rounded up to whole vectors.
    pub(super) columns: usize,
}

impl<'a> Panel<'a> {
    /// The panels that `queries` make. Only the last has spare columns.
    #[inline(always)]
    pub(super) fn all<S: Simd>(head: &'a Head<'a>, queries: Range<usize>) -> impl Iterator<Item = Self> {
        tile_columns::<S>(queries).map(move |queries| Self {
            head,
            columns: queries.len().next_multiple_of(lanes::<S>()),
            queries,
        })
    }

    /// The keys that any of the queries sees.
    #[inline(always)]
    pub(super) fn keys(&self) -> Range<usize> {
        self.head.keys_seen_by(self.queries.clone())
    }

    /// Writes the queries' rows of `from`, times `factor`, to `rows` as [`padded`] rows, and to `columns` transposed.
    #[inline(always)]
    pub(super) fn gather<S: Simd>(
        &self,
        simd: S,
        (from, width): (Rows, usize),
        factor: f32,
        rows: &mut [f32],
        columns: &mut [f32],
    ) {
        let stride = padded::<S>(width);
        let filled = if stride == width { self.queries.len() } else { 0 };
        rows[filled * stride..self.columns * stride].fill(0.0);
        from.copy(simd, self.queries.clone(), width, factor, (rows, stride));
        transpose(rows, stride, columns, self.columns, [self.columns, width]);
    }

    /// `columns`, which has `width` rows, as a row for each query.
    #[inline(always)]
    pub(super) fn scatter<'b>(&self, columns: &[f32], width: usize, rows: &'b mut [f32]) -> Rows<'b> {
        transpose(columns, self.columns, rows, width, [width, self.columns]);
        Rows::new(rows, width)
    }

    /// Sets `scores` for the keys `numbers`, whose rows are `keys`, with the bias added and hidden keys at `-inf`.
    /// `spare` has room for the scores of a [`KEY_BLOCK`].
    #[inline(always)]
    pub(super) fn score<S: Simd>(
        &self,
        simd: S,
        queries: &[f32],
        (numbers, keys): (Range<usize>, Rows),
        scores: &mut [f32],
        spare: &mut [f32],
    ) {
        let keys = keys.left(numbers.len(), self.head.problem.width);
        multiply(simd, keys, Rows::new(queries, self.columns), scores, self.columns, Write::Over);
        self.mask(numbers, scores, spare);
    }

    /// The second half of [`score`](Self::score), for `scores` that have the dot products.
    #[inline(always)]
    pub(super) fn mask(&self, numbers: Range<usize>, scores: &mut [f32], spare: &mut [f32]) {
        if let Some(bias) = self.head.bias {
            self.add_bias(bias, numbers.clone(), scores, spare);
        }
        let op = self.head.problem.op;
        if op.before.is_some() || op.after.is_some() {
            self.hide(numbers, scores);
        }
    }

    #[inline(always)]
    fn add_bias(&self, bias: Rows, keys: Range<usize>, scores: &mut [f32], spare: &mut [f32]) {
        // A padding mask is the same for every query, and mostly zero.
        if bias.stride == 0 {
            for (row, &bias) in scores.chunks_exact_mut(self.columns).zip(&bias.data[keys]) {
                if bias != 0.0 {
                    row.iter_mut().for_each(|score| *score += bias);
                }
            }
            return;
        }
        let bias = bias.skip(self.queries.start);
        let spare = &mut spare[..keys.len().min(KEY_BLOCK) * self.columns];
        if self.queries.len() < self.columns {
            spare.fill(0.0);
        }
        for (block, scores) in blocks(keys, KEY_BLOCK).zip(scores.chunks_mut(KEY_BLOCK * self.columns)) {
            transpose(&bias.data[block.start..], bias.stride, spare, self.columns, [self.queries.len(), block.len()]);
            for (score, bias) in scores.iter_mut().zip(&*spare) {
                *score += bias;
            }
        }
    }

    #[inline(always)]
    fn hide(&self, keys: Range<usize>, scores: &mut [f32]) {
        let column = |query: usize| query.clamp(self.queries.start, self.queries.end) - self.queries.start;
        let seen_by_first = self.head.keys_seen_by(self.queries.start..self.queries.start + 1);
        let seen_by_last = self.head.keys_seen_by(self.queries.end - 1..self.queries.end);
        let seen_by_all = seen_by_last.start..seen_by_first.end;
        for (key, row) in keys.zip(scores.chunks_exact_mut(self.columns)) {
            if !seen_by_all.contains(&key) {
                let seeing = self.head.queries_that_see(key);
                row[..column(seeing.start)].fill(f32::NEG_INFINITY);
                row[column(seeing.end)..].fill(f32::NEG_INFINITY);
            }
        }
    }

    /// Zeroes what dropout drops of `weights`, which has a row for each of `keys`.
    #[inline(always)]
    pub(super) fn drop_out<S: Simd>(&self, simd: S, keys: Range<usize>, weights: &mut [f32]) {
        if self.head.problem.op.dropout == 0.0 {
            return;
        }
        let threshold = self.head.problem.op.dropout_threshold();
        let [step, first, second] = Attention::HASH_FACTORS;
        let mut seeds = [0; MAX_COLUMNS];
        for (seed, query) in seeds.iter_mut().zip(self.queries.clone()) {
            *seed = self.head.seed(query).unwrap_or_default();
        }
        for (key, row) in keys.zip(weights.chunks_exact_mut(self.columns)) {
            let offset = (key as u32).wrapping_mul(step);
            for (weights, seeds) in row.chunks_exact_mut(lanes::<S>()).zip(seeds.chunks_exact(lanes::<S>())) {
                let hash = S::u32s::from_slice(simd, seeds) + offset;
                let hash = (hash ^ (hash >> 16)) * first;
                let is_kept = ((hash ^ (hash >> 13)) * second).simd_ge(threshold);
                store(simd, is_kept.select(load(simd, weights, 0.0), splat(simd, 0.0)), weights);
            }
        }
    }
}

/// `width`, rounded up to whole vectors.
#[inline(always)]
pub(super) fn padded<S: Simd>(width: usize) -> usize {
    width.next_multiple_of(lanes::<S>())
}
