//! The gradient of a maxout layer's input: each row sums the lines of the weight that won, a block of them at a time.

use std::ops::Range;

use sinew_ops_core::Result;

use super::gradients::{BLOCK, Winners, add_scaled};
use crate::toolkit::{Buffer, Simd, for_each_chunk, lanes, load, splat, store};
use crate::vectorize;

/// The rows of a task, over which copying each block is spread. No sum depends on it.
const ROWS_PER_TASK: Range<usize> = 32..256;

/// The weights of some outputs on some columns of one place in the window.
struct Block {
    units: Range<usize>,
    place: usize,
    columns: Range<usize>,
}

pub(super) fn compute(winners: &Winners<'_>, weight: &[f32]) -> Result<Buffer<f32>> {
    let &Winners { rows, width, units, pieces, lanes, .. } = winners;
    let vectors = width.div_ceil(lanes);
    let vectors = vectors.div_ceil(vectors.div_ceil(8)).next_multiple_of(2);
    let (columns_each, units_each) = (vectors * lanes, BLOCK.div_ceil(pieces * vectors * lanes));
    let units_each = units.div_ceil(units.div_ceil(units_each));
    let tasks = rows.div_ceil(ROWS_PER_TASK.end).next_multiple_of(crate::threads());
    let mut d_x = Buffer::new(rows * width)?;
    for_each_chunk(&mut d_x, rows.div_ceil(tasks).max(ROWS_PER_TASK.start) * width, |start, d_x| {
        d_x.fill(0.0);
        for (column, unit) in
            (0..width).step_by(columns_each).flat_map(|c| (0..units).step_by(units_each).map(move |u| (c, u)))
        {
            for place in 0..winners.neighbours.span() {
                let (units, columns) = (unit..units.min(unit + units_each), column..width.min(column + columns_each));
                let (block, first) = (Block { units, place, columns }, start / width);
                match vectors {
                    2 => vectorize!(simd => block.add_to::<_, 2>(simd, winners, weight, first, d_x)),
                    4 => vectorize!(simd => block.add_to::<_, 4>(simd, winners, weight, first, d_x)),
                    6 => vectorize!(simd => block.add_to::<_, 6>(simd, winners, weight, first, d_x)),
                    _ => vectorize!(simd => block.add_to::<_, 8>(simd, winners, weight, first, d_x)),
                }
            }
        }
    });
    Ok(d_x)
}

impl Block {
    /// Adds the winning lines, times their gradients, to `d_x`, which starts at row `first`.
    #[inline(always)]
    fn add_to<S: Simd, const N: usize>(
        &self,
        simd: S,
        winners: &Winners<'_>,
        weight: &[f32],
        first: usize,
        d_x: &mut [f32],
    ) {
        let &Winners { ref neighbours, width, pieces, .. } = winners;
        let mut lines = Vec::with_capacity(self.units.len() * pieces);
        for line in self.units.start * pieces..self.units.end * pieces {
            let start = (line * neighbours.span() + self.place) * width;
            lines.push(load_line::<S, N>(simd, &weight[start..][self.columns.clone()]));
        }
        for (d_x, row) in d_x.chunks_exact_mut(width).zip(first..) {
            let Some(seeing) = neighbours.seeing(row, self.place) else { continue };
            let d_x = &mut d_x[self.columns.clone()];
            let mut sums = load_line::<S, N>(simd, d_x);
            for (line, dy) in winners.of(seeing, self.units.start, self.units.len()) {
                add_scaled(simd, &mut sums, &lines[line], dy);
            }
            store_line(simd, &sums, d_x);
        }
    }
}

#[inline(always)]
fn load_line<S: Simd, const N: usize>(simd: S, from: &[f32]) -> [S::f32s; N] {
    let mut line = [splat(simd, 0.0); N];
    if from.len() == N * lanes::<S>() {
        for (vector, from) in line.iter_mut().zip(from.chunks_exact(lanes::<S>())) {
            *vector = load(simd, from, 0.0);
        }
        return line;
    }
    for (position, vector) in line.iter_mut().enumerate() {
        *vector = load(simd, from.get(position * lanes::<S>()..).unwrap_or_default(), 0.0);
    }
    line
}

#[inline(always)]
fn store_line<S: Simd, const N: usize>(simd: S, line: &[S::f32s; N], to: &mut [f32]) {
    if to.len() == N * lanes::<S>() {
        for (&vector, to) in line.iter().zip(to.chunks_exact_mut(lanes::<S>())) {
            store(simd, vector, to);
        }
        return;
    }
    for (position, &vector) in line.iter().enumerate() {
        store(simd, vector, to.get_mut(position * lanes::<S>()..).unwrap_or_default());
    }
}
