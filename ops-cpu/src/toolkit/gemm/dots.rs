//! The tile for a result with too few columns to fill a vector: its vectors run along the inner axis instead.

use super::TILE_ROWS;
use super::tile::{Tile, read, vectors_per_row};
use crate::toolkit::{Simd, SimdBase, SimdFloat, for_vectors, lanes, splat};
use crate::vectorize;

impl Tile<'_> {
    /// Like a [grid](super::grid) of one tile, but the panel's lines are whole columns.
    ///
    /// # Safety
    /// As for a grid. The left step is 1, and the tile has no more columns than a full one has vectors.
    pub(super) unsafe fn run_as_dots(&self) {
        // SAFETY: the caller's promise.
        unsafe {
            match self.columns {
                1 => vectorize!(simd => self.dots::<_, 1>(simd)),
                2 => vectorize!(simd => self.dots::<_, 2>(simd)),
                3 => vectorize!(simd => self.dots::<_, 3>(simd)),
                _ => vectorize!(simd => self.dots::<_, 4>(simd)),
            }
        }
    }

    #[inline(always)]
    unsafe fn dots<S: Simd, const COLUMNS: usize>(&self, simd: S) {
        assert!(COLUMNS <= vectors_per_row(lanes::<S>()), "the sums fit in the registers");
        let (mut sums, mut first_column) = ([[splat(simd, 0.0); COLUMNS]; TILE_ROWS], self.panel);
        for piece in self.left {
            // A short tile repeats its last row.
            let rows: [_; TILE_ROWS] = std::array::from_fn(|row| piece.rows[row.min(self.rows - 1)]);
            for_vectors(
                simd,
                piece.len,
                #[inline(always)]
                |at| {
                    let mut columns = [splat(simd, 0.0); COLUMNS];
                    for (nth, column) in columns.iter_mut().enumerate() {
                        // SAFETY: each column has an element for each of the pieces'.
                        *column = unsafe { read(simd, first_column.add(nth * self.panel_step), at.clone()) };
                    }
                    for (sums, &row) in sums.iter_mut().zip(&rows) {
                        // SAFETY: the piece's rows have `len` adjacent elements.
                        let row = unsafe { read(simd, row, at.clone()) };
                        for (sum, &column) in sums.iter_mut().zip(&columns) {
                            *sum = row.mul_add(column, *sum);
                        }
                    }
                },
            );
            first_column = first_column.wrapping_add(piece.len);
        }
        let mut totals = [[0.0; COLUMNS]; TILE_ROWS];
        for (totals, sums) in totals.iter_mut().zip(sums) {
            for (total, sum) in totals.iter_mut().zip(sums) {
                *total = sum.reduce_sum();
            }
        }
        for (row, totals) in totals.iter().enumerate().take(self.rows) {
            for (column, &total) in totals.iter().enumerate() {
                // SAFETY: the element lies in the tile.
                unsafe { self.finish_one(row, column, total) };
            }
        }
    }

    #[inline(always)]
    unsafe fn finish_one(&self, row: usize, column: usize, mut sum: f32) {
        // SAFETY: the output and each term have the tile's rows and columns, and the output is this tile's alone.
        unsafe {
            let out = self.out.add(row * self.out_stride + column);
            sum = if self.accumulate { sum + *out } else { sum };
            sum = self.scale.map_or(sum, |scale| sum * *scale.add(column));
            sum = self.bias.map_or(sum, |bias| sum + *bias.add(column));
            sum = self.residual.map_or(sum, |(first, stride)| sum + *first.add(row * stride + column));
            *out = if self.floor > sum { self.floor } else { sum };
        }
    }
}
