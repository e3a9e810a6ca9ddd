//! Products of two `bf16` operands, where the processor multiplies a pair of them in each lane.
//!
//! Two neighbours along the inner axis are as wide as an `f32`. So both operands pass for `f32` matrices of half the
//! depth, and are packed and tiled as those are. Only the multiplication differs.

use sinew_ops_core::bf16;

use super::{Matrix, Product};
use crate::toolkit::Isa;
#[cfg(target_arch = "x86_64")]
use crate::toolkit::Simd;

impl<'a> Product<'a> {
    /// `x · weightᵀ`, where both have rows of so many `inputs`, with sums in `f32`. Subnormal numbers count as zero.
    ///
    /// `None` if the processor has no such instruction, or a row doesn't start where an `f32` could.
    pub fn of_bf16(x: &'a [bf16], weight: &'a [bf16], inputs: usize) -> Option<Self> {
        if !Isa::has_bf16_dot() || inputs == 0 || !inputs.is_multiple_of(2) {
            return None;
        }
        let in_pairs = |halves: &'a [bf16]| {
            // SAFETY: any bits are an `f32`.
            let (before, pairs, _) = unsafe { halves.align_to::<f32>() };
            before.is_empty().then(|| Matrix::row_major(pairs, halves.len() / inputs, inputs / 2))
        };
        Some(Self { in_pairs: true, ..Self::new(in_pairs(x)?, in_pairs(weight)?.t()) })
    }
}

/// `sums` plus the dot product of each lane's two pairs.
///
/// # Safety
/// `S` is AVX-512, and [`Isa::has_bf16_dot`].
#[cfg(target_arch = "x86_64")]
#[inline(always)]
pub(super) unsafe fn add_dots<S: Simd>(sums: S::f32s, left: S::f32s, right: S::f32s) -> S::f32s {
    use std::arch::x86_64::__m512;
    use std::mem::transmute_copy as same_bits;

    /// The intrinsic would not be inlined into code that is compiled for every AVX-512 processor.
    #[inline]
    #[target_feature(enable = "avx512f")]
    unsafe fn instruction(mut sums: __m512, left: __m512, right: __m512) -> __m512 {
        // SAFETY: the processor has it, as `add_dots` is promised, and it touches only these registers.
        unsafe {
            std::arch::asm!(
                "vdpbf16ps {}, {}, {}",
                inout(zmm_reg) sums,
                in(zmm_reg) left,
                in(zmm_reg) right,
                options(pure, nomem, nostack, preserves_flags),
            );
        }
        sums
    }
    // SAFETY: the caller's promise, by which the vectors have 16 lanes too.
    unsafe { same_bits(&instruction(same_bits(&sums), same_bits(&left), same_bits(&right))) }
}
