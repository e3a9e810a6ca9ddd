//! The most int8 operations that the instruction set in use can do without saturating.

#[cfg(target_arch = "x86_64")]
use std::arch::x86_64::*;
use std::hint::black_box;

use sinew_ops_cpu::toolkit::{Bytes, Simd, SimdBase, SimdIntWiden, for_each_index, lanes};
use sinew_ops_cpu::{instruction_set, threads, vectorize};

use super::limits::best_seconds;

const STEPS: usize = 200_000;
/// Enough independent sums to hide the latency of each, and few enough for 16 registers.
const SUMS: usize = 12;

/// Operations a second on all threads, of which a multiply-add is two.
pub(super) fn measure() -> f64 {
    (2 * STEPS * SUMS * multiply_add() * threads()) as f64
        / best_seconds(|| for_each_index(threads(), |_| _ = multiply_add()))
}

/// Returns the products in one of its instructions.
fn multiply_add() -> usize {
    match instruction_set() {
        // SAFETY: the processor has the instruction set that is in use.
        #[cfg(target_arch = "x86_64")]
        "avx512" => unsafe { with_avx512() },
        // SAFETY: as above.
        #[cfg(target_arch = "x86_64")]
        "avx2-vnni" => unsafe { with_avx_vnni() },
        _ => vectorize!(simd => in_pairs(simd)),
    }
}

#[inline(always)]
fn repeat<T: Copy>(one: T, step: impl Fn(T, T) -> T) {
    let (one, mut sums) = (black_box(one), black_box([one; SUMS]));
    for _ in 0..STEPS {
        for sum in &mut sums {
            *sum = step(*sum, one);
        }
    }
    black_box(sums.into_iter().reduce(step));
}

#[cfg(target_arch = "x86_64")]
#[target_feature(enable = "avx512f,avx512vnni")]
fn with_avx512() -> usize {
    repeat(_mm512_set1_epi8(1), |sum, one| _mm512_dpbusd_epi32(sum, one, one));
    64
}

#[cfg(target_arch = "x86_64")]
#[target_feature(enable = "avxvnni")]
fn with_avx_vnni() -> usize {
    repeat(_mm256_set1_epi8(1), |sum, one| _mm256_dpbusd_avx_epi32(sum, one, one));
    32
}

/// Each product depends on its sum, or the compiler would compute it once.
#[inline(always)]
fn in_pairs<S: Simd>(simd: S) -> usize {
    repeat(
        S::i32s::splat(simd, 1),
        #[inline(always)]
        |sum, one| sum + sum.bitcast::<S::i16s>().pairwise_dot_product(one.bitcast::<S::i16s>()),
    );
    2 * lanes::<S>()
}
