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

    pub(super) fn data(&self) -> &[f32] {
        &self.data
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
