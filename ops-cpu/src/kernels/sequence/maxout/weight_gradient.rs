//! The gradient of a maxout layer's weight: each line sums the windows that it won, a block of rows at a time.
//!
//! Neighbouring windows overlap, so a block of many of them fits in the cache. Sums run in the order of the rows,
//! whatever the blocks and tasks are.

use std::ops::Range;

use sinew_ops_core::Result;

use super::gradients::{BLOCK, Winners, add_scaled};
use crate::toolkit::{Buffer, Simd, for_each_chunk, lanes, load, rows_per_task, splat, store};
use crate::vectorize;

/// The most sums of one task, which stay in the second-level cache.
const SUMS_PER_TASK: usize = 64 * 1024;

const MAX_BLOCK_ROWS: usize = 128;

pub(super) fn compute(winners: &Winners<'_>, x: &[f32]) -> Result<Buffer<f32>> {
    let (units, span) = (winners.units, winners.neighbours.span());
    let (unit_len, line_vectors) =
        (winners.pieces * span * winners.width, span * winners.width.div_ceil(winners.lanes));
    // Only AVX-512 has registers for 18 sums. A pass costs about three vectors beside its own.
    let choices = if winners.lanes == 16 { &[2, 6, 12, 18][..] } else { &[2, 6, 12] };
    let vectors = choices.iter().min_by_key(|&&vectors| line_vectors.div_ceil(vectors) * (vectors + 3));
    let tasks = (units * unit_len).div_ceil(SUMS_PER_TASK).next_multiple_of(crate::threads());
    let units_each = units.div_ceil(tasks).max(rows_per_task(winners.rows * line_vectors));
    let mut d_weight = Buffer::new(units * unit_len)?;
    for_each_chunk(&mut d_weight, units_each * unit_len, |start, d_weight| {
        let units = start / unit_len..(start + d_weight.len()) / unit_len;
        match vectors {
            Some(2) => vectorize!(simd => sum_windows::<_, 2>(simd, winners, x, units, d_weight)),
            Some(6) => vectorize!(simd => sum_windows::<_, 6>(simd, winners, x, units, d_weight)),
            Some(12) => vectorize!(simd => sum_windows::<_, 12>(simd, winners, x, units, d_weight)),
            _ => vectorize!(simd => sum_windows::<_, 18>(simd, winners, x, units, d_weight)),
        }
    });
    Ok(d_weight)
}

/// Writes the lines of `units`, `N` vectors in each pass.
#[inline(always)]
fn sum_windows<S: Simd, const N: usize>(
    simd: S,
    winners: &Winners<'_>,
    x: &[f32],
    units: Range<usize>,
    d_weight: &mut [f32],
) {
    let (width, span, lines) = (winners.width, winners.neighbours.span(), units.len() * winners.pieces);
    let row_vectors = width.div_ceil(lanes::<S>());
    let (passes, block_rows) =
        ((span * row_vectors).div_ceil(N), MAX_BLOCK_ROWS.min(BLOCK / (N.min(row_vectors) * lanes::<S>())));
    let (mut sums, mut block) = (vec![[splat(simd, 0.0); N]; lines * passes], Vec::new());
    // For each line, the windows in the block that it won, with their gradients.
    let (mut wins, mut counts) = (vec![(0, 0.0); lines * block_rows], vec![0; lines]);
    for first in (0..winners.rows).step_by(block_rows) {
        block.clear();
        counts.fill(0);
        for row in first..winners.rows.min(first + block_rows) {
            let is_new = row == first || (span > 1 && winners.neighbours.seen_by(row, span / 2 - 1).is_none());
            // Otherwise all but the last place of the window are there already.
            for place in if is_new { 0 } else { span - 1 }..span {
                let seen = winners.neighbours.seen_by(row, place).map_or(&[][..], |seen| &x[seen * width..][..width]);
                append_row(simd, seen, row_vectors, &mut block);
            }
            let window = (block.len() / row_vectors - span) as u32;
            for (line, dy) in winners.of(row, units.start, units.len()) {
                wins[line * block_rows + counts[line]] = (window, dy);
                counts[line] += 1;
            }
        }
        // The last pass may read past a window. Those sums are never written.
        append_row(simd, &[], N, &mut block);
        for pass in 0..passes {
            let terms = &block[pass * N..];
            for (line, (wins, &count)) in wins.chunks_exact(block_rows).zip(&counts).enumerate() {
                let mut part = sums[line * passes + pass];
                for &(window, dy) in &wins[..count] {
                    add_scaled(simd, &mut part, &terms[window as usize * row_vectors..], dy);
                }
                sums[line * passes + pass] = part;
            }
        }
    }
    for (sums, line) in sums.chunks_exact(passes).zip(d_weight.chunks_exact_mut(span * width)) {
        let parts = line.chunks_exact_mut(width).flat_map(|place| place.chunks_mut(lanes::<S>()));
        for (&sum, part) in sums.as_flattened().iter().zip(parts) {
            store(simd, sum, part);
        }
    }
}

/// Appends `row`, filled up with zeros to a number of `vectors`.
#[inline(always)]
fn append_row<S: Simd>(simd: S, row: &[f32], vectors: usize, block: &mut Vec<S::f32s>) {
    let start = block.len();
    block.resize(start + vectors, splat(simd, 0.0));
    for (vector, part) in block[start..].iter_mut().zip(row.chunks(lanes::<S>())) {
        *vector = load(simd, part, 0.0);
    }
}
