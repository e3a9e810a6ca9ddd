//! The right operand, laid out in the order that tiles read it.

use sinew_ops_core::Result;

use super::Matrix;
use super::tile::{padded, panel_width};
use crate::toolkit::strided::copy_run;
use crate::toolkit::{Buffer, for_each_chunk, map_vectors, rows_per_task, transpose};
use crate::vectorize;

/// A matrix cut into panels of [`panel_width`] columns, each stored row by row. The last is padded to whole vectors.
pub struct Packed {
    data: Buffer<f32>,
    rows: usize,
    columns: usize,
}

impl Packed {
    /// Packs `matrix`, in parallel.
    pub fn new(matrix: Matrix<'_>) -> Result<Self> {
        let Matrix { rows, columns, .. } = matrix;
        let mut data = Buffer::new(rows.saturating_mul(padded(columns)))?;
        let columns_per_task = rows_per_task(rows * panel_width()) * panel_width();
        for_each_chunk(&mut data, columns_per_task * rows, |start, panels| {
            let first = start / rows;
            pack(matrix.columns(first, columns_per_task.min(columns - first)), panels);
        });
        Ok(Self { data, rows, columns })
    }

    /// The rows and columns of the matrix.
    pub fn shape(&self) -> [usize; 2] {
        [self.rows, self.columns]
    }

    pub(super) fn panels(&self) -> Panels<'_> {
        Panels { data: &self.data, shape: self.shape() }
    }
}

/// A borrowed matrix in the layout of [`Packed`].
#[derive(Clone, Copy)]
pub struct Panels<'a> {
    pub(super) data: &'a [f32],
    pub(super) shape: [usize; 2],
}

/// The layout of packed matrices of one shape that follow each other, for kernels that write them directly.
#[derive(Clone, Copy)]
pub(crate) struct PanelStack {
    shape: [usize; 2],
    width: usize,
    padded_columns: usize,
}

impl PanelStack {
    pub(crate) fn new(shape: [usize; 2]) -> Self {
        Self { shape, width: panel_width(), padded_columns: padded(shape[1]) }
    }

    /// The distance between matrices. Its odd cache line keeps their elements out of each other's cache sets.
    #[inline(always)]
    pub(crate) fn stride(&self) -> usize {
        self.shape[0] * self.padded_columns + 16
    }

    /// Where a vector that starts at `column` lies in the first matrix. There is room for a whole one.
    #[inline(always)]
    pub(crate) fn offset(&self, row: usize, column: usize) -> usize {
        let first = column & !(self.width - 1);
        first * self.shape[0] + row * self.width.min(self.padded_columns - first) + column - first
    }

    pub(crate) fn matrix<'a>(&self, data: &'a [f32], nth: usize) -> Panels<'a> {
        Panels { data: &data[nth * self.stride()..][..self.stride()], shape: self.shape }
    }
}

/// Writes the panels of `matrix`, which has some rows, to the start of `panels`.
pub(super) fn pack(matrix: Matrix<'_>, panels: &mut [f32]) {
    let (rows, full) = (matrix.rows, panel_width());
    for (first, panel) in (0..matrix.columns).step_by(full).zip(panels.chunks_mut(rows * full)) {
        let part = matrix.columns(first, full.min(matrix.columns - first));
        let width = padded(part.columns);
        let panel = &mut panel[..rows * width];
        if width > part.columns {
            panel.fill(0.0);
        }
        let lines = panel.chunks_exact_mut(width).enumerate();
        let lines = lines.map(|(row, line)| (&part.data[row * part.row_stride..], &mut line[..part.columns]));
        if part.column_stride == 1 {
            vectorize!(simd => for (from, to) in lines {
                map_vectors(simd, from, to, #[inline(always)] |vector| vector);
            });
        } else if part.row_stride == 1 {
            transpose(part.data, part.column_stride, panel, width, [part.columns, rows]);
        } else {
            lines.for_each(|(from, to)| copy_run(from, part.column_stride, to));
        }
    }
}
