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
    let whole = [rows - rows % side, columns - columns % side];
    let mut one = {
        #[inline(always)]
        |i: usize, j: usize, size: [usize; 2]| {
            // SAFETY: each square is cut to the matrices.
            unsafe {
                let from = from.get_unchecked(i * from_stride + j..);
                square(simd, from, from_stride, to.get_unchecked_mut(j * to_stride + i..), to_stride, size);
            }
        }
    };
    // Whole squares get a loop of their own, which keeps its addresses in registers.
    for i in (0..whole[0]).step_by(side) {
        for j in (0..whole[1]).step_by(side) {
            one(i, j, [side, side]);
        }
    }
    for i in (0..rows).step_by(side) {
        for j in (if i < whole[0] { whole[1] } else { 0 }..columns).step_by(side) {
            one(i, j, [side.min(rows - i), side.min(columns - j)]);
        }
    }
}

/// Transposes at most a vector of rows and of columns.
///
/// # Safety
/// As for [`squares`].
#[inline(always)]
pub(super) unsafe fn square<S: Simd>(
    simd: S,
    from: &[f32],
    from_stride: usize,
    to: &mut [f32],
    to_stride: usize,
    size: [usize; 2],
) {
    let ([rows, columns], side) = (size, lanes::<S>());
    #[cfg(target_arch = "x86_64")]
    if side == 8 && size == [8, 8] {
        // SAFETY: the caller's promise; only AVX2 has eight lanes.
        return unsafe { square_with_avx2(from.as_ptr(), from_stride, to.as_mut_ptr(), to_stride) };
    }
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

/// Shuffles across the halves of a vector are slow on AVX2, so the loads do that part.
///
/// # Safety
/// The processor has AVX2, and each pointer is valid for 8 lines of 8 elements.
#[cfg(target_arch = "x86_64")]
#[inline(always)]
unsafe fn square_with_avx2(from: *const f32, from_stride: usize, to: *mut f32, to_stride: usize) {
    use std::arch::x86_64::*;
    for j in [0, 4] {
        // SAFETY: the caller's promise.
        unsafe {
            let mut lines = [_mm256_setzero_ps(); 4];
            for (i, line) in lines.iter_mut().enumerate() {
                *line = _mm256_loadu2_m128(from.add((i + 4) * from_stride + j), from.add(i * from_stride + j));
            }
            for _ in 0..2 {
                let [a, b, c, d] = lines;
                lines = [
                    _mm256_unpacklo_ps(a, c),
                    _mm256_unpackhi_ps(a, c),
                    _mm256_unpacklo_ps(b, d),
                    _mm256_unpackhi_ps(b, d),
                ];
            }
            for (nth, line) in lines.into_iter().enumerate() {
                _mm256_storeu_ps(to.add((j + nth) * to_stride), line);
            }
        }
    }
}
