//! Transposing `f32` matrices in registers.

use super::{Simd, SimdBase, lanes, load, splat, store};
use crate::vectorize;

/// Sets `to[j * to_stride + i] = from[i * from_stride + j]` for `i` below `rows` and `j` below `columns`, on the
/// calling thread.
///
/// # Panics
/// If a slice is too short.
pub fn transpose(from: &[f32], from_stride: usize, to: &mut [f32], to_stride: usize, [rows, columns]: [usize; 2]) {
    let end = |lines: usize, stride: usize, len: usize| (lines - 1).saturating_mul(stride).saturating_add(len);
    if rows > 0 && columns > 0 {
        assert!(end(rows, from_stride, columns) <= from.len() && end(columns, to_stride, rows) <= to.len());
        // SAFETY: both matrices lie in their slices.
        vectorize!(simd => unsafe { squares(simd, from, from_stride, to, to_stride, [rows, columns]) });
    }
}

/// # Safety
/// Both matrices lie in their slices.
#[inline(always)]
unsafe fn squares<S: Simd>(
    simd: S,
    from: &[f32],
    from_stride: usize,
    to: &mut [f32],
    to_stride: usize,
    size: [usize; 2],
) {
    let ([rows, columns], side) = (size, lanes::<S>());
    for i in (0..rows).step_by(side) {
        for j in (0..columns).step_by(side) {
            let (from, to) = (&from[i * from_stride + j..], &mut to[j * to_stride + i..]);
            // SAFETY: the square is cut to the matrices.
            unsafe {
                if i + side <= rows && j + side <= columns {
                    square(simd, from, from_stride, to, to_stride, [side, side]);
                } else {
                    square(simd, from, from_stride, to, to_stride, [side.min(rows - i), side.min(columns - j)]);
                }
            }
        }
    }
}

/// # Safety
/// As for [`squares`].
#[inline(always)]
unsafe fn square<S: Simd>(
    simd: S,
    from: &[f32],
    from_stride: usize,
    to: &mut [f32],
    to_stride: usize,
    size: [usize; 2],
) {
    let ([rows, columns], side) = (size, lanes::<S>());
    let mut vectors = [splat(simd, 0.0); 16];
    for (i, vector) in vectors[..rows].iter_mut().enumerate() {
        // SAFETY: the caller's promise.
        *vector = load(simd, unsafe { from.get_unchecked(i * from_stride..i * from_stride + columns) }, 0.0);
    }
    // Each perfect shuffle rotates the bits of an element's (row, column) number by one.
    vectors = shuffle::<S>(shuffle::<S>(vectors));
    if side >= 8 {
        vectors = shuffle::<S>(vectors);
    }
    if side == 16 {
        vectors = shuffle::<S>(vectors);
    }
    for (j, &vector) in vectors[..columns].iter().enumerate() {
        // SAFETY: the caller's promise.
        store(simd, vector, unsafe { to.get_unchecked_mut(j * to_stride..j * to_stride + rows) });
    }
}

#[inline(always)]
fn shuffle<S: Simd>(vectors: [S::f32s; 16]) -> [S::f32s; 16] {
    let (mut shuffled, half) = (vectors, lanes::<S>() / 2);
    for i in 0..half {
        (shuffled[2 * i], shuffled[2 * i + 1]) = vectors[i].interleave(vectors[i + half]);
    }
    shuffled
}
