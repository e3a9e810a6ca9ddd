//! The gradients of a maxout layer's weight and bias: each line sums the windows that it won, 64 rows at a time.
//!
//! Neighbouring windows overlap, so a block of many of them fits in the cache. Loading them is what takes the time, so
//! units go in pairs: the rows in which the same two lines won are loaded once for both. No sum depends on the tasks.

use std::ops::Range;

use sinew_ops_core::Result;

use super::super::add_to;
use super::gradients::{Winners, load_line, store_line};
use crate::toolkit::{Buffer, Select, Simd, SimdBase, SimdFloat, SimdMask, lanes, load, rows_per_task, splat};
use crate::toolkit::{prefetch_all, store, transpose, try_for_each};
use crate::vectorize;

/// The most sums of one task, which stay in the second-level cache.
const SUMS_PER_TASK: usize = 64 * 1024;

/// The rows of a block: one for each bit of a mask.
const ROWS: usize = u64::BITS as usize;

/// The most columns of a block.
const COLUMNS: usize = 128;

/// The most rows that are summed in order.
const LONGEST_SUM: usize = 32 * ROWS;

/// What `rows` give to the gradients of the weight and the bias.
pub(super) fn compute(winners: &Winners<'_>, x: &[f32], rows: Range<usize>) -> Result<[Buffer<f32>; 2]> {
    if rows.len() <= LONGEST_SUM {
        return sum_in_order(winners, x, rows);
    }
    let middle = rows.start + (rows.len() / 2).next_multiple_of(LONGEST_SUM);
    let mut sums = compute(winners, x, rows.start..middle)?;
    for (sums, later) in sums.iter_mut().zip(compute(winners, x, middle..rows.end)?) {
        vectorize!(simd => add_to(simd, sums, &later));
    }
    Ok(sums)
}

fn sum_in_order(winners: &Winners<'_>, x: &[f32], rows: Range<usize>) -> Result<[Buffer<f32>; 2]> {
    let &Winners { width, units, pieces, lanes, .. } = winners;
    let (span, row_vectors) = (winners.neighbours.span(), width.div_ceil(lanes));
    // Only AVX-512 has registers for two lines of more than 6 vectors. A pass costs about one vector beside its own.
    let choices = if lanes == 16 { &[4, 6, 9, 12][..] } else { &[4, 6] };
    let plans = (1..=row_vectors.min(COLUMNS / lanes)).rev().flat_map(|band| choices.iter().map(move |&n| (band, n)));
    let cost = |&(band, n): &(usize, usize)| row_vectors.div_ceil(band) * (span * band).div_ceil(n) * (n + 1);
    let (band, vectors) = plans.min_by_key(cost).expect("a row has columns");

    let unit_len = pieces * span * width;
    let tasks = (units * unit_len).div_ceil(SUMS_PER_TASK).next_multiple_of(crate::threads());
    let units_each = units.div_ceil(tasks).max(rows_per_task(rows.len() * span * row_vectors)).next_multiple_of(2);
    let (mut d_weight, mut d_bias) = (Buffer::new(units * unit_len)?, Buffer::new(units * pieces)?);
    let parts = d_weight.chunks_mut(units_each * unit_len).zip(d_bias.chunks_mut(units_each * pieces));
    try_for_each(parts.zip((0..units).step_by(units_each)), |((d_weight, d_bias), first)| {
        let task = Task { winners, x, rows: rows.clone(), units: first..units.min(first + units_each), band };
        match vectors {
            4 => vectorize!(simd => task.run::<_, 4>(simd, d_weight, d_bias)),
            6 => vectorize!(simd => task.run::<_, 6>(simd, d_weight, d_bias)),
            9 => vectorize!(simd => task.run::<_, 9>(simd, d_weight, d_bias)),
            _ => vectorize!(simd => task.run::<_, 12>(simd, d_weight, d_bias)),
        }
    })?;
    Ok([d_weight, d_bias])
}

struct Task<'a> {
    winners: &'a Winners<'a>,
    x: &'a [f32],
    rows: Range<usize>,
    units: Range<usize>,
    /// How many vectors of each row a block holds.
    band: usize,
}

impl Task<'_> {
    /// Writes the lines of the task's units, `N` vectors in each pass.
    #[inline(always)]
    fn run<S: Simd, const N: usize>(&self, simd: S, d_weight: &mut [f32], d_bias: &mut [f32]) -> Result<()> {
        let (&Winners { width, pieces, .. }, span) = (self.winners, self.winners.neighbours.span());
        let lines = self.units.len().next_multiple_of(2) * pieces;
        let (pass_len, band_len) = (N * lanes::<S>(), self.band * lanes::<S>());
        let passes = (span * self.band).div_ceil(N);
        // By band, pass and line, which is the order in which they are visited.
        let mut sums = Buffer::<f32>::zeroed(width.div_ceil(band_len) * passes * lines * pass_len)?;
        let (mut wins, mut block) = (Wins::new(self.units.len(), pieces)?, Vec::new());
        let rows_per_pair = (2 * ROWS).div_ceil(self.units.len());
        d_bias.fill(0.0);
        for first in self.rows.clone().step_by(ROWS) {
            let rows = first..self.rows.end.min(first + ROWS);
            wins.find(self.winners, rows.clone(), self.units.start, d_bias);
            for (band, sums) in sums.chunks_exact_mut(passes * lines * pass_len).enumerate() {
                let starts = self.gather(simd, rows.clone(), band * band_len, &mut block);
                // The last pass may read past a window. Those sums are never written.
                block.resize(block.len() + N, splat(simd, 0.0));
                for (pass, sums) in sums.chunks_exact_mut(lines * pass_len).enumerate() {
                    let windows = starts.map(|start| block[start + pass * N..].first_chunk().expect("it was padded"));
                    let mut next = rows.end..self.winners.rows.min(rows.end + if pass == 0 { ROWS } else { 0 });
                    wins.add_to::<S, N>(simd, &windows, sums, || {
                        next.by_ref().take(rows_per_pair).for_each(|row| self.ask_for(row, band * band_len));
                    });
                }
            }
        }
        for (nth, sums) in sums.chunks_exact(lines * pass_len).enumerate() {
            for (vector, position) in (nth % passes * N..span * self.band).take(N).enumerate() {
                let column = width.min(nth / passes * band_len + position % self.band * lanes::<S>());
                let to = position / self.band * width + column..(position / self.band + 1) * width;
                for (sums, line) in sums.chunks_exact(pass_len).zip(d_weight.chunks_exact_mut(span * width)) {
                    store(simd, load(simd, &sums[vector * lanes::<S>()..], 0.0), &mut line[to.clone()]);
                }
            }
        }
        Ok(())
    }

    /// Starts fetching what the next block reads of `row`, for the band from `column`.
    #[inline(always)]
    fn ask_for(&self, row: usize, column: usize) {
        let &Winners { dy, which, width, units, lanes, .. } = self.winners;
        prefetch_all(&self.x[row * width..][column..width.min(column + self.band * lanes)]);
        if column == 0 {
            prefetch_all(&dy[row * units..][self.units.clone()]);
            prefetch_all(&which[row * units..][self.units.clone()]);
        }
    }

    /// Fills `block` with a band of the rows that `rows` see, from `column`. Returns where each window starts.
    #[inline(always)]
    fn gather<S: Simd>(&self, simd: S, rows: Range<usize>, column: usize, block: &mut Vec<S::f32s>) -> [usize; ROWS] {
        let (neighbours, width, mut starts) = (&self.winners.neighbours, self.winners.width, [0; ROWS]);
        let span = neighbours.span();
        block.clear();
        for (row, start) in rows.clone().zip(&mut starts) {
            let is_new = row == rows.start || (span > 1 && neighbours.seen_by(row, span / 2 - 1).is_none());
            // Otherwise all but the last place of the window are there already.
            for place in if is_new { 0 } else { span - 1 }..span {
                let seen =
                    neighbours.seen_by(row, place).map_or(&[][..], |seen| &self.x[seen * width..][column..width]);
                for vector in 0..self.band {
                    block.push(load(simd, seen.get(vector * lanes::<S>()..).unwrap_or(&self.x[..0]), 0.0));
                }
            }
            *start = block.len() - span * self.band;
        }
        starts
    }
}

/// What some units' lines won in one block of rows.
struct Wins {
    /// The gradient of each unit in each row, and likewise the bits of its winner.
    dy: Buffer<f32>,
    which: Buffer<f32>,
    /// For each line, a bit for each row.
    masks: Vec<u64>,
    pieces: usize,
}

impl Wins {
    /// An odd unit gets a partner whose first line wins every row.
    fn new(units: usize, pieces: usize) -> Result<Self> {
        let even = units.next_multiple_of(2);
        let (dy, which, mut masks) = (Buffer::zeroed(even * ROWS)?, Buffer::new(units * ROWS)?, vec![0; even * pieces]);
        masks[(even - 1) * pieces] = u64::MAX;
        Ok(Self { dy, which, masks, pieces })
    }

    /// Reads the wins in `rows` of the units from `first`, and adds their gradients to `d_bias`.
    fn find(&mut self, winners: &Winners<'_>, rows: Range<usize>, first: usize, d_bias: &mut [f32]) {
        let (start, size) = (rows.start * winners.units + first, [rows.len(), self.which.len() / ROWS]);
        if rows.len() < ROWS {
            // No piece has this number.
            self.which.fill(f32::from_bits(u32::MAX));
        }
        transpose(&winners.dy[start..], winners.units, &mut self.dy, ROWS, size);
        transpose(&winners.which[start..], winners.units, &mut self.which, ROWS, size);
        let units = self.dy.as_chunks::<ROWS>().0.iter().zip(self.which.as_chunks::<ROWS>().0);
        let lines = self.masks.chunks_exact_mut(self.pieces).zip(d_bias.chunks_exact_mut(self.pieces));
        vectorize!(simd => for ((dy, which), (masks, d_bias)) in units.zip(lines) {
            for ((mask, d_bias), piece) in masks.iter_mut().zip(d_bias).zip(0..) {
                let (won, total) = rows_won(simd, dy, which, piece);
                (*mask, *d_bias) = (won, *d_bias + total);
            }
        });
    }

    /// Adds to each line's `sums` the windows that it won, times their gradients. Calls `meanwhile` for each pair.
    #[inline(always)]
    fn add_to<S: Simd, const N: usize>(
        &self,
        simd: S,
        windows: &[&[S::f32s; N]; ROWS],
        sums: &mut [f32],
        mut meanwhile: impl FnMut(),
    ) {
        let (line_len, pieces) = (N * lanes::<S>(), self.pieces);
        let pairs = self.dy.as_chunks::<ROWS>().0.chunks_exact(2).zip(self.masks.chunks_exact(2 * pieces));
        for ((dy, masks), sums) in pairs.zip(sums.chunks_exact_mut(2 * pieces * line_len)) {
            meanwhile();
            let ((masks, partner_masks), (sums, partner_sums)) =
                (masks.split_at(pieces), sums.split_at_mut(pieces * line_len));
            for (&mask, sums) in masks.iter().zip(sums.chunks_exact_mut(line_len)).filter(|(mask, _)| **mask != 0) {
                let mut line = load_line::<S, N>(simd, sums);
                for (&partner_mask, partner_sums) in partner_masks.iter().zip(partner_sums.chunks_exact_mut(line_len)) {
                    let mut rows = mask & partner_mask;
                    if rows == 0 {
                        continue;
                    }
                    let mut partner = load_line::<S, N>(simd, partner_sums);
                    while rows != 0 {
                        let row = rows.trailing_zeros() as usize;
                        let factors = [splat(simd, dy[0][row]), splat(simd, dy[1][row])];
                        for ((sum, partner_sum), &term) in line.iter_mut().zip(&mut partner).zip(windows[row]) {
                            (*sum, *partner_sum) =
                                (factors[0].mul_add(term, *sum), factors[1].mul_add(term, *partner_sum));
                        }
                        rows &= rows - 1;
                    }
                    store_line(simd, &partner, partner_sums);
                }
                store_line(simd, &line, sums);
            }
        }
    }
}

/// The rows in which `piece` won, and the sum of their gradients.
#[inline(always)]
fn rows_won<S: Simd>(simd: S, dy: &[f32; ROWS], which: &[f32; ROWS], piece: u32) -> (u64, f32) {
    let (mut mask, mut total) = (0, splat(simd, 0.0));
    for vector in 0..ROWS / lanes::<S>() {
        let first = vector * lanes::<S>();
        let won = load(simd, &which[first..], 0.0).to_bits().simd_eq(piece);
        mask |= won.to_bitmask() << first;
        total += won.select(load(simd, &dy[first..], 0.0), splat(simd, 0.0));
    }
    (mask, total.reduce_sum())
}
