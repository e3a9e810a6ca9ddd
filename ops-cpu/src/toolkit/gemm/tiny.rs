//! Products so small that finding their tiles would take longer than computing them.

use super::{Matrix, Product, read};
use crate::toolkit::{Simd, SimdFloat, for_vectors, lanes, splat, store};

const MOST_MULTIPLICATIONS: usize = 8192;
/// How many rows are summed side by side.
const ROWS: usize = 4;

pub(crate) fn suits(a: Matrix<'_>, b: Matrix<'_>) -> bool {
    let multiplications = a.rows.next_multiple_of(ROWS).saturating_mul(a.columns).saturating_mul(b.columns);
    let product = Product::new(a, b);
    let is_one_pass = product.depth() >= a.columns;
    multiplications <= MOST_MULTIPLICATIONS && b.column_stride == 1 && is_one_pass && !product.takes_dots()
}

/// Writes `a · b` row by row, with the bits of a [`Product`], for operands that it [`suits`].
#[inline(always)]
pub(crate) fn multiply<S: Simd>(simd: S, a: Matrix<'_>, b: Matrix<'_>, out: &mut [f32]) {
    assert!(a.columns == b.rows && b.column_stride == 1 && out.len() == a.rows * b.columns);
    let pair = 2 * lanes::<S>();
    let paired = b.columns - b.columns % pair;
    // SAFETY: the shapes agree, and each call's columns lie in `b`.
    unsafe {
        for column in (0..paired).step_by(pair) {
            columns::<S, 2>(simd, a, b, column, lanes::<S>(), out);
        }
        for_vectors(
            simd,
            b.columns - paired,
            #[inline(always)]
            |at| columns::<S, 1>(simd, a, b, paired + at.start, at.end - at.start, out),
        );
    }
}

/// Writes `VECTORS` vectors of `len` columns each, from `column` on.
///
/// # Safety
/// The shapes are those that [`multiply`] checks, and `b` has these columns.
#[inline(always)]
unsafe fn columns<S: Simd, const VECTORS: usize>(
    simd: S,
    a: Matrix<'_>,
    b: Matrix<'_>,
    column: usize,
    len: usize,
    out: &mut [f32],
) {
    for first in (0..a.rows).step_by(ROWS) {
        // A short strip repeats its last row.
        let rows: [usize; ROWS] = std::array::from_fn(|row| (first + row).min(a.rows - 1));
        let mut sums = [[splat(simd, 0.0); VECTORS]; ROWS];
        for inner in 0..a.columns {
            for vector in 0..VECTORS {
                let start = inner * b.row_stride + column + vector * len;
                // SAFETY: the elements of a matrix lie in its slice.
                let line = unsafe { read(simd, b.data.as_ptr(), start..start + len) };
                for (sums, row) in sums.iter_mut().zip(rows) {
                    // SAFETY: likewise.
                    let factor = unsafe { *a.data.get_unchecked(row * a.row_stride + inner * a.column_stride) };
                    sums[vector] = splat(simd, factor).mul_add(line, sums[vector]);
                }
            }
        }
        for (sums, row) in sums.into_iter().zip(rows) {
            for (vector, sum) in sums.into_iter().enumerate() {
                let start = row * b.columns + column + vector * len;
                // SAFETY: `out` has a row of `b.columns` for each of `a`.
                store(simd, sum, unsafe { out.get_unchecked_mut(start..start + len) });
            }
        }
    }
}
