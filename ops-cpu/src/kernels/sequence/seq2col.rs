//! Each row beside its neighbours, and the transpose of that.

use std::ops::Range;

use sinew_ops_core::Tensor;
use sinew_ops_core::extend::Meta;
use sinew_ops_core::internal::primitives::{Seq2Col, Windows};

use super::{add_to, serves};
use crate::kernels::{Outputs, one};
use crate::toolkit::{Buffer, for_each_chunk, rows_per_task};
use crate::vectorize;

/// Finds the rows in each window without a search.
pub(super) struct Neighbours {
    reach: usize,
    /// For each row, the rows of its sequence.
    sequences: Vec<Range<usize>>,
}

impl Neighbours {
    pub(super) fn new(windows: &Windows) -> Self {
        let mut sequences = Vec::with_capacity(windows.lengths.total());
        windows.lengths.ranges().for_each(|rows| sequences.resize(rows.end, rows));
        Self { reach: windows.reach, sequences }
    }

    /// The number of places in a window.
    pub(super) fn span(&self) -> usize {
        2 * self.reach + 1
    }

    /// The row at `place` in the window of `row`.
    #[inline(always)]
    pub(super) fn seen_by(&self, row: usize, place: usize) -> Option<usize> {
        Some((row + place).wrapping_sub(self.reach)).filter(|seen| self.sequences[row].contains(seen))
    }

    /// The first row that `count` rows from `first` see, if none of their windows passes the end of a sequence.
    pub(super) fn unbroken(&self, first: usize, count: usize) -> Option<usize> {
        let fits = self.reach == 0 || first + count + self.reach <= self.sequences[first].end;
        self.seen_by(first, 0).filter(|_| fits)
    }

    /// The row whose window has `row` at `place`.
    #[inline(always)]
    pub(super) fn seeing(&self, row: usize, place: usize) -> Option<usize> {
        self.seen_by(row, 2 * self.reach - place)
    }
}

pub(crate) fn forward(op: &Seq2Col, inputs: &[&Tensor], outputs: &[Meta]) -> Outputs {
    if !serves(inputs[0]) {
        return Ok(None);
    }
    let mut y = Buffer::<f32>::new(outputs[0].len())?;
    let (x, neighbours) = (inputs[0].contiguous()?, Neighbours::new(&op.windows));
    let (x_width, y_width, x) = (x.shape()[1], outputs[0].shape[1], x.as_slice::<f32>()?);
    for_each_chunk(&mut y, rows_per_task(x_width.max(y_width)) * y_width, |start, y| {
        let rows = y.chunks_exact_mut(y_width).zip(start / y_width..);
        if op.backward {
            vectorize!(simd => for (y, row) in rows {
                y.fill(0.0);
                for place in 0..neighbours.span() {
                    if let Some(other) = neighbours.seeing(row, place) {
                        add_to(simd, y, &x[other * x_width + place * y_width..]);
                    }
                }
            });
            return;
        }
        for (y, row) in rows {
            for (place, y) in y.chunks_exact_mut(x_width).enumerate() {
                match neighbours.seen_by(row, place) {
                    Some(other) => y.copy_from_slice(&x[other * x_width..][..x_width]),
                    None => y.fill(0.0),
                }
            }
        }
    });
    one(y.into_tensor(&outputs[0].shape)?)
}
