//! The matrix product behind cuBLASLt and cuDNN.

use crate::simd::vectorised;

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Precision {
    /// Inputs keep ten bits of fraction, and sums are in `f32`.
    Tf32,
    Single,
    Double,
}

/// A matrix in a slice, by the strides of its rows and columns.
#[derive(Clone, Copy)]
pub(super) struct Matrix<'a>(pub(super) &'a [f64], pub(super) [usize; 2]);

const ROWS: usize = 4;
const COLUMNS: usize = 32;

/// Adds `a` times `b` to `sums`, which is row-major with `n` columns.
pub(super) fn multiply(precision: Precision, a: Matrix, b: Matrix, [n, k]: [usize; 2], sums: &mut [f64]) {
    let tf32 = |x: f64| if x.is_nan() { f32::NAN } else { f32::from_bits(((x as f32).to_bits() + 0x1000) & !0x1fff) };
    match precision {
        Precision::Tf32 => tiles(a, b, [n, k], sums, tf32, f32::mul_add),
        Precision::Single => tiles(a, b, [n, k], sums, |x| x as f32, f32::mul_add),
        Precision::Double => tiles(a, b, [n, k], sums, |x| x, f64::mul_add),
    }
}

fn tiles<T: Copy + Default + Into<f64>>(
    a: Matrix,
    b: Matrix,
    [n, k]: [usize; 2],
    sums: &mut [f64],
    narrow: impl Fn(f64) -> T,
    mul_add: impl Fn(T, T, T) -> T,
) {
    let m = sums.len() / n;
    let at = |matrix: Matrix, row: usize, column: usize| narrow(matrix.0[row * matrix.1[0] + column * matrix.1[1]]);
    let mut left = Vec::<[T; ROWS]>::with_capacity(m.div_ceil(ROWS) * k);
    for top in (0..m).step_by(ROWS) {
        left.extend((0..k).map(|depth| std::array::from_fn(|row| at(a, (top + row).min(m - 1), depth))));
    }
    let mut panel = vec![[T::default(); COLUMNS]; k];
    for first in (0..n).step_by(COLUMNS) {
        let width = COLUMNS.min(n - first);
        for (depth, line) in panel.iter_mut().enumerate() {
            line[..width].iter_mut().zip(first..).for_each(|(x, column)| *x = at(b, depth, column));
        }
        for (rows, sums) in left.chunks(k).zip(sums.chunks_mut(ROWS * n)) {
            let tile = vectorised(
                #[inline(always)]
                || {
                    let mut tile = [[T::default(); COLUMNS]; ROWS];
                    for (factors, line) in rows.iter().zip(&panel) {
                        for (sums, &factor) in tile.iter_mut().zip(factors) {
                            for column in 0..COLUMNS {
                                sums[column] = mul_add(factor, line[column], sums[column]);
                            }
                        }
                    }
                    tile
                },
            );
            for (sums, row) in sums.chunks_mut(n).zip(tile) {
                sums[first..][..width].iter_mut().zip(row).for_each(|(sum, x)| *sum += x.into());
            }
        }
    }
}
