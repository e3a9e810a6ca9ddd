//! The tile for a single row. A panel of two vectors has too few sums to hide their latency, so it takes several.

use super::tile::{Tile, read, vectors_per_row};
use crate::toolkit::{Isa, Simd, SimdFloat, lanes, splat};
use crate::vectorize;

const PANELS: usize = 4;
const VECTORS: usize = 2;

/// How many panels the tiles of a product with so many `rows` take, where there are enough.
#[inline]
pub(super) fn panels_at_once(rows: usize) -> usize {
    if rows == 1 && vectors_per_row(Isa::current().lanes()) == VECTORS { PANELS } else { 1 }
}

impl Tile<'_> {
    /// Like a [grid](super::grid), with the same bits, for this tile and the ones to its right, whose panels lie
    /// `distance` apart.
    ///
    /// # Safety
    /// As for a grid. The tiles have full panels, and [`panels_at_once`] is more than 1.
    pub(super) unsafe fn run_along_row(&self, distance: usize) {
        // SAFETY: the caller's promise.
        vectorize!(simd => unsafe { self.along_row(simd, distance) });
    }

    #[inline(always)]
    unsafe fn along_row<S: Simd>(&self, simd: S, distance: usize) {
        let (mut sums, mut line) = ([[splat(simd, 0.0); VECTORS]; PANELS], self.panel);
        for piece in self.left {
            for at in 0..piece.len {
                // SAFETY: the piece's row has `len` elements, `left_step` apart.
                let factor = splat(simd, unsafe { piece.rows[0].add(at * self.left_step).read() });
                for (panel, sums) in sums.iter_mut().enumerate() {
                    for (vector, sum) in sums.iter_mut().enumerate() {
                        let first = panel * distance + vector * lanes::<S>();
                        // SAFETY: each panel has a line for this element.
                        *sum = factor.mul_add(unsafe { read(simd, line, first..first + lanes::<S>()) }, *sum);
                    }
                }
                line = line.wrapping_add(self.panel_step);
            }
        }
        let (width, residual) = (VECTORS * lanes::<S>(), self.residual.map(|(first, _)| (first, self.columns)));
        // SAFETY: the tiles follow each other in the output and in each term, as the rows of one tile would.
        unsafe { Tile { out_stride: width, residual, ..*self }.finish(simd, sums, width) };
    }
}
