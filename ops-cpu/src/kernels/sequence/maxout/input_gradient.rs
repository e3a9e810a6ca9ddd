//! The gradient of a maxout layer's input: each row sums the lines of the weight that won, a block of them at a time.

use std::ops::Range;

use sinew_ops_core::Result;

use super::gradients::{Winners, load_line, store_line};
use crate::toolkit::{Buffer, CACHE_LINE, Simd, SimdBase, SimdFloat, for_vectors, lanes, load, prefetch_near};
use crate::toolkit::{prefetch_all, splat, store, try_for_each};
use crate::vectorize;

/// The rows of a task, over which copying each block is spread. No sum depends on it.
const ROWS_PER_TASK: Range<usize> = 32..400;

pub(super) fn compute(winners: &Winners<'_>, weight: &[f32]) -> Result<Buffer<f32>> {
    let &Winners { rows, width, units, pieces, lanes, .. } = winners;
    let row_vectors = width.div_ceil(lanes);
    let vectors = [12, 8, 6, 4, 2].into_iter().min_by_key(|n| row_vectors.div_ceil(*n) * (n + 1)).unwrap_or_default();
    // A block of the weight stays in the first-level cache, which is smaller where vectors are narrower.
    let block_len: usize = if lanes == 16 { 9 << 10 } else { 7 << 10 };
    let units_each = units.div_ceil(units.div_ceil(block_len.div_ceil(pieces * vectors * lanes)));
    let tasks = rows.div_ceil(ROWS_PER_TASK.end).next_multiple_of(crate::threads());
    let (rows_each, mut d_x) = (rows.div_ceil(tasks).max(ROWS_PER_TASK.start), Buffer::new(rows * width)?);
    try_for_each(d_x.chunks_mut(rows_each * width).zip((0..).step_by(rows_each)), |(d_x, first)| {
        let reach = winners.neighbours.span() / 2;
        let seeing = usize::saturating_sub(first, reach)..rows.min(first + rows_each + reach);
        let mut wins = Buffer::new(seeing.len() * 2 * units_each)?;
        for unit in (0..units).step_by(units_each) {
            let block = Block { winners, weight, units: unit..units.min(unit + units_each), seeing: seeing.clone() };
            match vectors {
                2 => vectorize!(simd => block.add_to::<_, 2>(simd, &mut wins, first, d_x)),
                4 => vectorize!(simd => block.add_to::<_, 4>(simd, &mut wins, first, d_x)),
                6 => vectorize!(simd => block.add_to::<_, 6>(simd, &mut wins, first, d_x)),
                8 => vectorize!(simd => block.add_to::<_, 8>(simd, &mut wins, first, d_x)),
                _ => vectorize!(simd => block.add_to::<_, 12>(simd, &mut wins, first, d_x)),
            }
        }
        Ok(())
    })?;
    Ok(d_x)
}

/// What some outputs give to the rows of a task.
struct Block<'a> {
    winners: &'a Winners<'a>,
    weight: &'a [f32],
    units: Range<usize>,
    /// The rows whose windows may see those of the task.
    seeing: Range<usize>,
}

impl Block<'_> {
    /// Adds the winning lines, times their gradients, to `d_x`, which starts at row `first`.
    #[inline(always)]
    fn add_to<S: Simd, const N: usize>(&self, simd: S, wins: &mut [f32], first: usize, d_x: &mut [f32]) {
        let (&Winners { ref neighbours, width, pieces, .. }, count) = (self.winners, self.units.len());
        self.list_wins(simd, size_of::<[S::f32s; N]>() as u32, wins);
        let mut lines = Vec::with_capacity(count * pieces);
        for column in (0..width).step_by(N * lanes::<S>()) {
            let columns = column..width.min(column + N * lanes::<S>());
            for place in 0..neighbours.span() {
                lines.clear();
                for line in self.units.start * pieces..self.units.end * pieces {
                    let start = (line * neighbours.span() + place) * width;
                    lines.push(load_line::<S, N>(simd, &self.weight[start..][columns.clone()]));
                }
                let mut next_lines = self.lines_after(column, columns.len(), place);
                let is_first = self.units.start == 0 && place == 0;
                for (d_x, row) in d_x.chunks_exact_mut(width).zip(first..) {
                    if column == 0 && place == 0 {
                        self.ask_for_next(row);
                    }
                    next_lines.next().into_iter().for_each(prefetch_all);
                    let d_x = &mut d_x[columns.clone()];
                    let Some(seeing) = neighbours.seeing(row, place) else {
                        if is_first {
                            d_x.fill(0.0);
                        }
                        continue;
                    };
                    let (offsets, dy) = wins[(seeing - self.seeing.start) * 2 * count..][..2 * count].split_at(count);
                    for line in 0..(N * lanes::<S>()).div_ceil(CACHE_LINE) {
                        prefetch_near(d_x.as_ptr().wrapping_add(width + line * CACHE_LINE));
                    }
                    for line in 0..4 {
                        prefetch_near(offsets.as_ptr().wrapping_add(4 * count + line * CACHE_LINE));
                    }
                    let mut sums = if is_first { [splat(simd, 0.0); N] } else { load_line::<S, N>(simd, d_x) };
                    for (offset, &dy) in offsets.iter().zip(dy) {
                        // SAFETY: `list_wins` wrote the offset of one of the block's lines, which are all there.
                        let line = unsafe { &*lines.as_ptr().byte_add(offset.to_bits() as usize) };
                        for (sum, &term) in sums.iter_mut().zip(line) {
                            *sum = splat(simd, dy).mul_add(term, *sum);
                        }
                    }
                    store_line(simd, &sums, d_x);
                }
            }
        }
    }

    /// The lines of the weight that are copied after those of `len` columns at a `place` of the window.
    #[inline(always)]
    fn lines_after(&self, column: usize, len: usize, place: usize) -> impl Iterator<Item = &[f32]> {
        let (&Winners { width, pieces, .. }, span) = (self.winners, self.winners.neighbours.span());
        let (unit, start) = match (place + 1 < span, column + len < width) {
            (true, _) => (self.units.start, (place + 1) * width + column),
            (false, true) => (self.units.start, column + len),
            (false, false) => (self.units.end, 0),
        };
        let lines = self.weight[unit * pieces * span * width..].chunks_exact(span * width);
        lines.take(self.units.len() * pieces).map(move |line| &line[start..line.len().min(start + len)])
    }

    /// Starts fetching the winners of `row` that the next block reads, or else those of the next task's row.
    #[inline(always)]
    fn ask_for_next(&self, row: usize) {
        let &Winners { dy, which, units, .. } = self.winners;
        let start =
            if self.units.end < units { row * units + self.units.end } else { (row + self.seeing.len()) * units };
        for all in [dy, which] {
            prefetch_all(all.get(start..start + self.units.len()).unwrap_or_default());
        }
    }

    /// Writes for each row the offsets in bytes of its winners among the block's lines, and then their gradients.
    #[inline(always)]
    fn list_wins<S: Simd>(&self, simd: S, line_bytes: u32, wins: &mut [f32]) {
        let (&Winners { dy, which, units, pieces, .. }, count) = (self.winners, self.units.len());
        let (lane, pieces) = (S::u32s::from_fn(simd, |lane| lane as u32), pieces as u32);
        for (row, wins) in self.seeing.clone().zip(wins.chunks_exact_mut(2 * count)) {
            let (which, dy) = (&which[row * units..][self.units.clone()], &dy[row * units..][self.units.clone()]);
            let (offsets, gradients) = wins.split_at_mut(count);
            for_vectors(
                simd,
                count,
                #[inline(always)]
                |at| {
                    let piece = load(simd, &which[at.clone()], 0.0).to_bits().min(pieces - 1);
                    let offset = ((lane + at.start as u32) * pieces + piece) * line_bytes;
                    store(simd, S::f32s::from_bits(offset), &mut offsets[at.clone()]);
                    store(simd, load(simd, &dy[at.clone()], 0.0), &mut gradients[at]);
                },
            );
        }
    }
}
