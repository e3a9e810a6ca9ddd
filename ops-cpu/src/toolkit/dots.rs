//! Dot products of the two `i16` in each 32-bit lane.

#[cfg(target_arch = "x86_64")]
use std::arch::{asm, x86_64::__m512i};
#[cfg(target_arch = "x86_64")]
use std::mem::transmute_copy as same_bits;

use fearless_simd::prelude::*;

/// `sums` plus the dot product of each lane's two pairs. It wraps.
#[inline(always)]
pub fn add_i16_dots<S: Simd>(simd: S, sums: S::i32s, left: S::i32s, right: S::i32s) -> S::i32s {
    match simd.level() {
        // SAFETY: the token proves AVX-512 with VNNI, whose vectors are the 512 bits that are copied.
        #[cfg(target_arch = "x86_64")]
        fearless_simd::Level::Avx512(_) => unsafe {
            same_bits(&dpwssd(same_bits(&sums), same_bits(&left), same_bits(&right)))
        },
        _ => sums + left.bitcast::<S::i16s>().pairwise_dot_product(right.bitcast::<S::i16s>()),
    }
}

// The compiler would split the intrinsic into a product and a sum, which takes longer.
#[cfg(target_arch = "x86_64")]
#[target_feature(enable = "avx512f,avx512vnni")]
#[inline]
fn dpwssd(mut sums: __m512i, a: __m512i, b: __m512i) -> __m512i {
    // SAFETY: the instruction touches only these registers.
    unsafe {
        asm!("vpdpwssd {}, {}, {}", inout(zmm_reg) sums, in(zmm_reg) a, in(zmm_reg) b, options(pure, nomem, nostack))
    };
    sums
}
