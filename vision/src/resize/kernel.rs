//! Resizing on the CPU.
//!
//! Both sides are filtered by one loop, which adds up weighted runs of memory. Vertically the runs are rows.
//! Horizontally they are a pixel's channels if enough of those lie together, and else columns of a few transposed rows.

use std::ops::Range;

use sinew_ops_core::extend::Meta;
use sinew_ops_core::{Result, Tensor};
use sinew_ops_cpu::toolkit::{Buffer, rows_per_task};
use sinew_ops_cpu::vectorize;

use super::Resample;
use crate::real::{Real, add_scaled};
use crate::taps::{Samples, Tap, hull};
use crate::tasks::try_for_each;

/// The rows that are transposed together.
const STRIP: usize = 16;
const CHANNELS_LAST: [usize; 4] = [0, 2, 3, 1];

/// The result has its channels last in memory if `x` has.
pub(super) fn resample<T: Real>(op: &Resample, x: &Tensor, output: &Meta) -> Result<Tensor> {
    let mut y = Buffer::<T>::new(output.len())?;
    let channels_last = x.strides()?[1] == 1;
    let source = if channels_last { x.permute(CHANNELS_LAST)?.contiguous()? } else { x.contiguous()? };
    let planes = Planes {
        rows: op.samples(&op.rows),
        columns: op.samples(&op.columns),
        source: source.as_slice()?,
        height: x.shape()[2],
        width: x.shape()[3],
        depth: if channels_last { x.shape()[1] } else { 1 },
    };
    let (len, count) = (planes.new_row_len(), planes.rows_per_task());
    try_for_each(y.chunks_mut(count * len).enumerate(), |(task, y)| planes.compute(task * count, y))?;
    if !channels_last {
        return y.into_tensor(&output.shape);
    }
    let strides = [planes.rows.len() * len, 1, len, planes.depth];
    y.into_strided(&output.shape, &strides)
}

/// Planes of `height × width × depth` elements. Their rows are numbered through, so a task can span small planes.
struct Planes<'a, T> {
    rows: Samples<T>,
    columns: Samples<T>,
    source: &'a [T],
    height: usize,
    width: usize,
    depth: usize,
}

impl<T: Real> Planes<'_, T> {
    fn old_row_len(&self) -> usize {
        self.width * self.depth
    }

    fn new_row_len(&self) -> usize {
        self.columns.len() * self.depth
    }

    /// Enough that the horizontal pass fills its strips, and that tasks share few source rows.
    fn rows_per_task(&self) -> usize {
        let least = if self.depth < STRIP { STRIP } else { 4 } * self.rows.len().div_ceil(self.height);
        rows_per_task(self.new_row_len().max(self.old_row_len())).next_multiple_of(least)
    }

    /// Fills `y` with the rows from `first` on. The horizontal pass costs more, so it gets the fewer rows.
    fn compute(&self, first: usize, y: &mut [T]) -> Result<()> {
        let (old, new) = (self.old_row_len(), self.new_row_len());
        let rows = first..first + y.len() / new;
        if self.rows.len() <= self.height {
            let mut between = Buffer::new(rows.len() * old)?;
            self.vertical(self.source, 0, first, &mut between, old);
            return self.horizontal(&between, y);
        }
        let read = self.reach(rows);
        let mut between = Buffer::new(read.len() * new)?;
        self.horizontal(&self.source[read.start * old..read.end * old], &mut between)?;
        self.vertical(&between, read.start, first, y, new);
        Ok(())
    }

    /// The source rows that these rows read.
    fn reach(&self, rows: Range<usize>) -> Range<usize> {
        let count = self.rows.len();
        let of_plane = |plane: usize| {
            let (first, top) = (plane * count, plane * self.height);
            let read = self.rows.reach(rows.start.saturating_sub(first)..count.min(rows.end - first))?;
            Some(top + read.start..top + read.end)
        };
        (rows.start / count..rows.end.div_ceil(count)).filter_map(of_plane).reduce(hull).unwrap_or(0..0)
    }

    /// `x` starts at source row `x_first`, and `y` at row `y_first`.
    fn vertical(&self, x: &[T], x_first: usize, y_first: usize, y: &mut [T], len: usize) {
        let (mut plane, mut row) = (y_first / self.rows.len(), y_first % self.rows.len());
        vectorize!(_ => for y in y.chunks_exact_mut(len) {
            mix(self.rows.taps(row), (plane * self.height).wrapping_sub(x_first), x, y);
            (plane, row) = if row + 1 == self.rows.len() { (plane + 1, 0) } else { (plane, row + 1) };
        });
    }

    fn horizontal(&self, x: &[T], y: &mut [T]) -> Result<()> {
        let (old, new) = (self.old_row_len(), self.new_row_len());
        if self.depth >= STRIP || x.len() < old * STRIP / 4 {
            x.chunks(old).zip(y.chunks_mut(new)).for_each(|(x, y)| self.mix_columns(x, y, self.depth));
            return Ok(());
        }
        let (mut x_turned, mut y_turned) = (Buffer::new(old * STRIP)?, Buffer::new(new * STRIP)?);
        for (x, y) in x.chunks(old * STRIP).zip(y.chunks_mut(new * STRIP)) {
            let rows = x.len() / old;
            if rows < STRIP {
                // Leftover bits could be subnormal numbers, which are slow.
                x_turned.fill(T::default());
            }
            T::transpose(x, old, &mut x_turned, STRIP, [rows, old]);
            self.mix_columns(&x_turned, &mut y_turned, self.depth * STRIP);
            T::transpose(&y_turned, STRIP, y, new, [new, rows]);
        }
        Ok(())
    }

    fn mix_columns(&self, x: &[T], y: &mut [T], len: usize) {
        vectorize!(_ => if len == STRIP {
            for (column, y) in y.as_chunks_mut::<STRIP>().0.iter_mut().enumerate() {
                mix(self.columns.taps(column), 0, x, y);
            }
        } else {
            for (column, y) in y.chunks_exact_mut(len).enumerate() {
                mix(self.columns.taps(column), 0, x, y);
            }
        });
    }
}

/// Sets `y` to a weighted sum of the runs of its length in `x`. A tap's run is its pixel plus `shift`, wrapping.
#[inline(always)]
fn mix<T: Real>(taps: &[Tap<T>], shift: usize, x: &[T], y: &mut [T]) {
    match y.len() {
        64.. => mix_blocks::<T, 64>(taps, shift, x, y),
        16.. => mix_blocks::<T, 16>(taps, shift, x, y),
        4.. => mix_blocks::<T, 4>(taps, shift, x, y),
        _ => mix_blocks::<T, 1>(taps, shift, x, y),
    }
}

/// The last block overlaps the one before it, unless `N` divides the length.
#[inline(always)]
fn mix_blocks<T: Real, const N: usize>(taps: &[Tap<T>], shift: usize, x: &[T], y: &mut [T]) {
    let len = y.len();
    for block in 0..len.div_ceil(N) {
        let (start, mut sum) = ((block * N).min(len - N), [T::default(); N]);
        for tap in taps {
            let run = &x[tap.pixel.wrapping_add(shift) * len + start..][..N];
            add_scaled(&mut sum, tap.weight, &run.as_chunks().0[0]);
        }
        y[start..start + N].copy_from_slice(&sum);
    }
}
