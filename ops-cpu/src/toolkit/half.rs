//! Reading half-precision floats as `f32` vectors.

#[cfg(target_arch = "x86_64")]
use std::arch::x86_64::{_mm_loadu_si128, _mm256_cvtph_ps, _mm256_loadu_si256, _mm512_cvtph_ps};
#[cfg(target_arch = "x86_64")]
use std::mem::transmute_copy as same_bits;

#[cfg(target_arch = "x86_64")]
use fearless_simd::Level;
use sinew_ops_core::{Element, bf16, f16};

use super::{Simd, lanes, load, store};

/// `bf16` or `f16`.
pub trait Half: Element + Copy + Into<f32> + Sync {
    /// The first vector of `halves`, which has a whole one.
    fn widen<S: Simd>(simd: S, halves: &[Self]) -> S::f32s;
}

impl Half for bf16 {
    #[inline(always)]
    fn widen<S: Simd>(simd: S, halves: &[Self]) -> S::f32s {
        let mut wide = [0.0; 16];
        for (wide, half) in wide.iter_mut().zip(&halves[..lanes::<S>()]) {
            *wide = f32::from_bits(u32::from(half.to_bits()) << 16);
        }
        load(simd, &wide, 0.0)
    }
}

impl Half for f16 {
    #[inline(always)]
    fn widen<S: Simd>(simd: S, halves: &[Self]) -> S::f32s {
        let halves = &halves[..lanes::<S>()];
        match simd.level() {
            // SAFETY: the token proves AVX-512, whose vectors have the 16 numbers that are read and copied.
            #[cfg(target_arch = "x86_64")]
            Level::Avx512(_) => unsafe { same_bits(&_mm512_cvtph_ps(_mm256_loadu_si256(halves.as_ptr().cast()))) },
            // SAFETY: the token proves AVX2 and F16C, whose vectors have the 8 numbers that are read and copied.
            #[cfg(target_arch = "x86_64")]
            Level::Avx2(_) => unsafe { same_bits(&_mm256_cvtph_ps(_mm_loadu_si128(halves.as_ptr().cast()))) },
            _ => {
                let mut wide = [0.0; 16];
                wide.iter_mut().zip(halves).for_each(|(wide, half)| *wide = half.to_f32());
                load(simd, &wide, 0.0)
            }
        }
    }
}

/// Sets `wide` to `halves`, which are as many.
#[inline(always)]
pub(super) fn widen_all<S: Simd, H: Half>(simd: S, halves: &[H], wide: &mut [f32]) {
    let whole = halves.len() - halves.len() % lanes::<S>();
    for (halves, wide) in halves.chunks_exact(lanes::<S>()).zip(wide.chunks_exact_mut(lanes::<S>())) {
        store(simd, H::widen(simd, halves), wide);
    }
    wide[whole..].iter_mut().zip(&halves[whole..]).for_each(|(wide, &half)| *wide = half.into());
}
