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

/// One block of one row: eight words of four bytes, and then [`OFFSET`] and [`SCALE`].
pub(super) type Group = [i32; 10];
/// What the weights' zero point adds to a dot product with the group, negated.
pub(super) const OFFSET: usize = 8;
/// The bits of the scale. It is NaN if an element isn't finite.
pub(super) const SCALE: usize = 9;

/// For each band, for each block: the group of each row.
pub(super) struct Groups {
    words: Buffer<i32>,
    blocks: usize,
}

impl Groups {
    pub(super) fn new(x: &Tensor, bits: Bits) -> Result<Self> {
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
        for_each(tasks, |(x, groups, first)| vectorize!(simd => round_stretch(simd, x, inputs, first, bits, groups)));
        Ok(Self { words, blocks })
    }

    /// The band that starts at `first_row`, and has so many `rows`.
    pub(super) fn band(&self, first_row: usize, rows: usize) -> &[Group] {
        &self.words.as_chunks().0[first_row * self.blocks..][..rows * self.blocks]
    }
}

/// Fills `groups` with the blocks of a band `x` from the input `first` on.
#[inline(always)]
fn round_stretch<S: Simd>(simd: S, x: &[f32], inputs: usize, first: usize, bits: Bits, groups: &mut [Group]) {
    let zero = i32::from(bits.zero_point());
    for (groups, start) in groups.chunks_exact_mut(x.len() / inputs).zip((first..).step_by(BLOCK)) {
        for (group, row) in groups.iter_mut().zip(x.chunks_exact(inputs)) {
            let mut padded = [0.0; BLOCK];
            let rest = &row[start..];
            let block = match rest.first_chunk() {
                Some(whole) => whole,
                None => {
                    padded[..rest.len()].copy_from_slice(rest);
                    &padded
                }
            };
            *group = round(simd, block, zero);
        }
    }
}

/// Word `i` gets the elements `i`, `i + 8`, `i + 16` and `i + 24`, so that nothing moves between lanes.
#[inline(always)]
fn round<S: Simd>(simd: S, block: &[f32; BLOCK], zero: i32) -> Group {
    let nothing = f32x8::splat(simd, 0.0);
    let mut quarters = [nothing; 4];
    for (quarter, elements) in quarters.iter_mut().zip(block.as_chunks::<8>().0) {
        *quarter = f32x8::from_slice(simd, elements);
    }
    let mut largest = nothing.split().0;
    for [a, b] in [[quarters[0], quarters[1]], [quarters[2], quarters[3]]] {
        let (low, high) = (a.max(nothing) + b.max(nothing)).split();
        largest = largest.max(low + high);
        let (low, high) = (a.min(nothing) + b.min(nothing)).split();
        largest = largest.max(-(low + high));
    }
    let scale = (largest.reduce_max() / LARGEST_SUM).max(f32::MIN_POSITIVE);
    let factor = 1.0 / scale;
    let (mut words, mut sum) = (i32x8::splat(simd, 0), nothing);
    for (byte, quarter) in quarters.into_iter().enumerate() {
        let rounded = quarter * factor + ROUNDER;
        words |= (rounded.bitcast::<i32x8<S>>() & 0xff) << (8 * byte as u32);
        sum += rounded - ROUNDER;
    }
    let sum = sum.reduce_sum();
    let mut group = [0; 10];
    group[..8].copy_from_slice(words.as_slice());
    group[OFFSET] = -zero * sum as i32;
    group[SCALE] = if sum.is_nan() { sum } else { scale }.to_bits().cast_signed();
    group
}
