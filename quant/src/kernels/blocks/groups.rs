//! Rounding each block of the input to signed bytes.

use fearless_simd::{f32x8, i32x8};
use sinew_ops_core::{Result, Tensor};
use sinew_ops_cpu::toolkit::{Buffer, Bytes, Simd, SimdBase, SimdSplit, for_each, rows_per_task};
use sinew_ops_cpu::vectorize;

use crate::block_weight::{BLOCK, Bits};
use crate::kernels::finisher::ROUNDER;
use crate::operations::blocks::LARGEST_SUM;

/// The most rows that pass by a block of weights. Their sums stay in the first-level cache, and they in the second.
pub(super) const BAND: usize = 64;

/// One block of one row: eight words of four bytes, the [`SCALE`], and an [`offset`] for each size of weight.
pub(super) type Group = [i32; 11];
/// The bits of the scale. It is NaN if an element isn't finite.
pub(super) const SCALE: usize = 8;

/// Where a group has what the zero point of such weights adds to a dot product with it, negated.
#[inline(always)]
pub(super) const fn offset(bits: Bits) -> usize {
    match bits {
        Bits::Eight => 9,
        Bits::Four => 10,
    }
}

/// For each band, for each block: the group of each row.
pub(super) struct Groups {
    words: Buffer<i32>,
    blocks: usize,
}

impl Groups {
    pub(super) fn new(x: &Tensor) -> Result<Self> {
        let (dense, inputs) = (x.contiguous()?, x.size(-1)?);
        let blocks = inputs.div_ceil(BLOCK);
        let mut words = Buffer::new(x.len() / inputs * blocks * size_of::<Group>() / 4)?;
        let bands = dense.as_slice::<f32>()?.chunks(BAND * inputs);
        let tasks = bands.zip(words.as_chunks_mut().0.chunks_mut(BAND * blocks)).flat_map(|(x, groups)| {
            let rows = x.len() / inputs;
            let per_task = rows_per_task(rows * BLOCK);
            let stretches = groups.chunks_mut(per_task * rows).zip((0..).step_by(per_task * BLOCK));
            stretches.map(move |(groups, first)| (x, groups, first))
        });
        for_each(tasks, |(x, groups, first)| vectorize!(simd => round_stretch(simd, x, inputs, first, groups)));
        Ok(Self { words, blocks })
    }

    /// The band that starts at `first_row`, and has so many `rows`.
    pub(super) fn band(&self, first_row: usize, rows: usize) -> &[Group] {
        &self.words.as_chunks().0[first_row * self.blocks..][..rows * self.blocks]
    }
}

/// Fills `groups` with the blocks of a band `x` from the input `first` on.
#[inline(always)]
fn round_stretch<S: Simd>(simd: S, x: &[f32], inputs: usize, first: usize, groups: &mut [Group]) {
    let rows = x.len() / inputs;
    for (nth, row) in x.chunks_exact(inputs).enumerate() {
        let (whole, rest) = row[first..].as_chunks();
        let mut padded = [0.0; BLOCK];
        padded[..rest.len()].copy_from_slice(rest);
        let block = |at: usize| whole.get(at).unwrap_or(&padded);
        // In one loop, each block would wait for its scale.
        for (at, group) in groups[nth..].iter_mut().step_by(rows).enumerate() {
            group[SCALE] = scale(simd, block(at)).to_bits().cast_signed();
        }
        for (at, group) in groups[nth..].iter_mut().step_by(rows).enumerate() {
            round(simd, block(at), group);
        }
    }
}

#[inline(always)]
fn quarters<S: Simd>(simd: S, block: &[f32; BLOCK]) -> [f32x8<S>; 4] {
    let mut quarters = [f32x8::splat(simd, 0.0); 4];
    for (quarter, elements) in quarters.iter_mut().zip(block.as_chunks::<8>().0) {
        *quarter = f32x8::from_slice(simd, elements);
    }
    quarters
}

#[inline(always)]
fn scale<S: Simd>(simd: S, block: &[f32; BLOCK]) -> f32 {
    let nothing = f32x8::splat(simd, 0.0);
    let quarters = quarters(simd, block);
    let mut largest = nothing.split().0;
    for [a, b] in [[quarters[0], quarters[1]], [quarters[2], quarters[3]]] {
        let (low, high) = (a.max(nothing) + b.max(nothing)).split();
        largest = largest.max(low + high);
        let (low, high) = (a.min(nothing) + b.min(nothing)).split();
        largest = largest.max(-(low + high));
    }
    (largest.reduce_max() / LARGEST_SUM).max(f32::MIN_POSITIVE)
}

/// Completes a `group` that has its scale. Word `i` gets the elements `i`, `i + 8`, `i + 16` and `i + 24`, so that
/// nothing moves between lanes.
#[inline(always)]
fn round<S: Simd>(simd: S, block: &[f32; BLOCK], group: &mut Group) {
    let factor = 1.0 / f32::from_bits(group[SCALE].cast_unsigned());
    let mut words = i32x8::splat(simd, 0);
    let mut sum = f32x8::splat(simd, 0.0);
    for (byte, quarter) in quarters(simd, block).into_iter().enumerate() {
        let rounded = quarter * factor + ROUNDER;
        words |= (rounded.bitcast::<i32x8<S>>() & 0xff) << (8 * byte as u32);
        sum += rounded - ROUNDER;
    }
    let sum = sum.reduce_sum();
    group[..8].copy_from_slice(words.as_slice());
    for bits in [Bits::Eight, Bits::Four] {
        group[offset(bits)] = -i32::from(bits.zero_point()) * sum as i32;
    }
    if sum.is_nan() {
        group[SCALE] = sum.to_bits().cast_signed();
    }
}
