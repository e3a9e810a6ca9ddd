//! Products so small that finding their tiles would take longer than computing them.

use super::{Matrix, Product};
use crate::toolkit::{Simd, SimdFloat, for_vectors, load, splat, store};

const MOST_MULTIPLICATIONS: usize = 2048;
/// How many rows are summed side by side.
const ROWS: usize = 4;

pub(crate) fn suits(a: Matrix<'_>, b: Matrix<'_>) -> bool {
    let multiplications = a.rows.saturating_mul(a.columns).saturating_mul(b.columns);
    multiplications <= MOST_MULTIPLICATIONS && b.column_stride == 1 && !Product::new(a, b).takes_dots()
}

/// Writes `a · b` row by row, with the bits of a [`Product`], for operands that it [`suits`].
#[inline(always)]
pub(crate) fn multiply<S: Simd>(simd: S, a: Matrix<'_>, b: Matrix<'_>, out: &mut [f32]) {
    for first in (0..a.rows).step_by(ROWS) {
        // A short strip repeats its last row.
        let rows: [usize; ROWS] = std::array::from_fn(|row| (first + row).min(a.rows - 1));
        for_vectors(
            simd,
            b.columns,
            #[inline(always)]
            |at| {
                let mut sums = [splat(simd, 0.0); ROWS];
                for inner in 0..a.columns {
                    let line = load(simd, &b.data[inner * b.row_stride..][at.clone()], 0.0);
                    for (sum, row) in sums.iter_mut().zip(rows) {
                        *sum = splat(simd, a.data[row * a.row_stride + inner * a.column_stride]).mul_add(line, *sum);
                    }
                }
                for (sum, row) in sums.into_iter().zip(rows) {
                    store(simd, sum, &mut out[row * b.columns..][at.clone()]);
                }
            },
        );
    }
}
