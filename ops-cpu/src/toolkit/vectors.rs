//! Moving `f32` vectors in and out of slices of any length.

#[cfg(target_arch = "x86_64")]
use std::arch::x86_64::*;

use fearless_simd::prelude::*;

/// How many `f32` a vector holds.
#[inline(always)]
pub const fn lanes<S: Simd>() -> usize {
    S::f32s::LEN
}

/// A vector that holds `value` in every lane.
#[inline(always)]
pub fn splat<S: Simd>(simd: S, value: f32) -> S::f32s {
    S::f32s::splat(simd, value)
}

/// The first elements of `from`. Lanes past its end hold `padding`.
#[inline(always)]
pub fn load<S: Simd>(simd: S, from: &[f32], padding: f32) -> S::f32s {
    if from.len() >= lanes::<S>() {
        return S::f32s::from_slice(simd, &from[..lanes::<S>()]);
    }
    let mut all = [padding; 16];
    match simd.level() {
        // SAFETY: the token proves AVX-512. The mask covers the elements of `from`, and `all` holds a whole vector.
        #[cfg(target_arch = "x86_64")]
        fearless_simd::Level::Avx512(_) => unsafe {
            let vector = _mm512_mask_loadu_ps(_mm512_set1_ps(padding), (1 << from.len()) - 1, from.as_ptr());
            _mm512_storeu_ps(all.as_mut_ptr(), vector);
        },
        // SAFETY: as above, for AVX2.
        #[cfg(target_arch = "x86_64")]
        fearless_simd::Level::Avx2(_) => unsafe {
            let mask = avx2_mask(from.len());
            let vector = _mm256_maskload_ps(from.as_ptr(), mask);
            _mm256_storeu_ps(
                all.as_mut_ptr(),
                _mm256_blendv_ps(_mm256_set1_ps(padding), vector, _mm256_castsi256_ps(mask)),
            );
        },
        _ => all[..from.len()].copy_from_slice(from),
    }
    S::f32s::from_slice(simd, &all[..lanes::<S>()])
}

/// Writes as many lanes as `to` has room for.
#[inline(always)]
pub fn store<S: Simd>(simd: S, vector: S::f32s, to: &mut [f32]) {
    if to.len() >= lanes::<S>() {
        return vector.store_slice(&mut to[..lanes::<S>()]);
    }
    let all = vector.as_slice();
    match simd.level() {
        // SAFETY: the token proves AVX-512. `all` is a whole vector, and the mask covers the elements of `to`.
        #[cfg(target_arch = "x86_64")]
        fearless_simd::Level::Avx512(_) => unsafe {
            _mm512_mask_storeu_ps(to.as_mut_ptr(), (1 << to.len()) - 1, _mm512_loadu_ps(all.as_ptr()));
        },
        // SAFETY: the token proves AVX2. `all` is a whole vector, and `to` is shorter.
        #[cfg(target_arch = "x86_64")]
        fearless_simd::Level::Avx2(_) => unsafe { store_in_parts(_mm256_loadu_ps(all.as_ptr()), to) },
        _ => to.copy_from_slice(&all[..to.len()]),
    }
}

/// AVX2's masked store is slow on AMD's processors, so this writes four lanes, two and one.
///
/// # Safety
/// The processor has AVX2, and `to` has fewer than 8 elements.
#[cfg(target_arch = "x86_64")]
#[inline(always)]
unsafe fn store_in_parts(vector: __m256, to: &mut [f32]) {
    let (len, to) = (to.len(), to.as_mut_ptr());
    // SAFETY: the parts are the binary digits of the length, so they end with the slice.
    unsafe {
        let mut rest = _mm256_castps256_ps128(vector);
        if len & 4 != 0 {
            _mm_storeu_ps(to, rest);
            rest = _mm256_extractf128_ps::<1>(vector);
        }
        if len & 2 != 0 {
            _mm_storeu_si64(to.add(len & 4).cast(), _mm_castps_si128(rest));
            rest = _mm_movehl_ps(rest, rest);
        }
        if len & 1 != 0 {
            _mm_store_ss(to.add(len & 6), rest);
        }
    }
}

#[cfg(target_arch = "x86_64")]
#[inline]
#[target_feature(enable = "avx2")]
fn avx2_mask(count: usize) -> __m256i {
    _mm256_cmpgt_epi32(_mm256_set1_epi32(count as i32), _mm256_setr_epi32(0, 1, 2, 3, 4, 5, 6, 7))
}

/// Calls `step` with the range of each whole vector in `0..len`, then with the rest if there is any.
/// The whole vectors get a loop of their own, in which [`load`] and [`store`] are single instructions.
#[inline(always)]
pub fn for_vectors<S: Simd>(_: S, len: usize, mut step: impl FnMut(std::ops::Range<usize>)) {
    let mut start = 0;
    while len - start >= lanes::<S>() {
        step(start..start + lanes::<S>());
        start += lanes::<S>();
    }
    if start < len {
        step(start..len);
    }
}

/// Sets `y` to a function of `x`, which has the same length.
#[inline(always)]
pub fn map_vectors<S: Simd>(simd: S, x: &[f32], y: &mut [f32], function: impl Fn(S::f32s) -> S::f32s) {
    let x = &x[..y.len()];
    for_vectors(
        simd,
        y.len(),
        #[inline(always)]
        |at| store(simd, function(load(simd, &x[at.clone()], 0.0)), &mut y[at]),
    );
}

/// Closing a sum after so many elements keeps a long row as accurate as a short one.
pub(super) const SUMMED: usize = 2048;

/// The sum of the vectors that `term` gives for the ranges of [`for_vectors`]. Lanes past a range must be zero.
#[inline(always)]
pub fn sum_vectors<S: Simd>(simd: S, len: usize, mut term: impl FnMut(std::ops::Range<usize>) -> S::f32s) -> f32 {
    let (mut total, mut start) = (0.0f64, 0);
    while start < len {
        let (mut sum, end) = (splat(simd, 0.0), len.min(start + SUMMED));
        while end - start >= lanes::<S>() {
            sum += term(start..start + lanes::<S>());
            start += lanes::<S>();
        }
        if start < end {
            sum += term(start..end);
        }
        (total, start) = (total + f64::from(sum.reduce_sum()), end);
    }
    total as f32
}

/// The elements in a cache line.
pub const CACHE_LINE: usize = 16;

/// Starts moving a cache line to the second-level cache. Any address will do.
#[inline(always)]
pub fn prefetch(_address: *const f32) {
    #[cfg(target_arch = "x86_64")]
    // SAFETY: x86-64 has the instruction, and it never faults or changes memory.
    unsafe {
        _mm_prefetch::<_MM_HINT_T1>(_address.cast());
    }
}

/// [`prefetch`] for all of `data`.
#[inline(always)]
pub(crate) fn prefetch_all(data: &[f32]) {
    for line in 0..data.len().div_ceil(CACHE_LINE) {
        prefetch(data.as_ptr().wrapping_add(line * CACHE_LINE));
    }
}

/// Like [`prefetch`], but to the first-level cache, for what is needed within a few hundred cycles.
#[inline(always)]
pub(crate) fn prefetch_near(_address: *const f32) {
    #[cfg(target_arch = "x86_64")]
    // SAFETY: as in `prefetch`.
    unsafe {
        _mm_prefetch::<_MM_HINT_T0>(_address.cast());
    }
}

/// Like [`prefetch`], for a line that will soon be written: other cores give up their copies meanwhile.
#[inline(always)]
pub fn prefetch_to_write(_address: *const f32) {
    #[cfg(target_arch = "x86_64")]
    // SAFETY: as in `prefetch`. The few processors that lack the instruction skip it.
    unsafe {
        std::arch::asm!("prefetchw [{}]", in(reg) _address, options(nostack, readonly, preserves_flags));
    }
}
