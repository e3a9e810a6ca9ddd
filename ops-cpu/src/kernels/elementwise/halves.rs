//! Conversions between `f32` and the half-precision floats, which round to nearest even and keep NaN a NaN.

use sinew_ops_core::DType;

use super::loops::{Kernel, Spans};
use crate::vectorize;

/// The kernel of a cast, if it is one of these.
pub(super) fn conversion(from: DType, to: DType) -> Option<Kernel> {
    macro_rules! each {
        ($convert:ident) => {
            // SAFETY: a kernel's caller passes the dtypes that it was chosen for, and a half has the bits of a `u16`.
            |spans: &Spans| vectorize!(_ => unsafe { spans.ternary(#[inline(always)] |x, (), ()| $convert(x)) })
        };
    }
    Some(match (from, to) {
        (DType::BF16, DType::F32) => each!(from_bf16),
        (DType::F32, DType::BF16) => each!(to_bf16),
        // SAFETY: as in `each`.
        (DType::F16, DType::F32) => |spans| unsafe { instructions::widen(*spans).ternary(|x, (), ()| from_f16(x)) },
        // SAFETY: as in `each`.
        (DType::F32, DType::F16) => |spans| unsafe { instructions::narrow(*spans).ternary(|x, (), ()| to_f16(x)) },
        _ => return None,
    })
}

#[inline(always)]
fn from_bf16(bits: u16) -> f32 {
    f32::from_bits(u32::from(bits) << 16)
}

#[inline(always)]
fn to_bf16(x: f32) -> u16 {
    let bits = x.to_bits();
    let rounded = bits.wrapping_add(0x7fff + (bits >> 16 & 1));
    (if x.is_nan() { bits | 1 << 22 } else { rounded } >> 16) as u16
}

/// The difference between the exponent biases of `f32` and `f16`, in an `f32`'s exponent field.
const REBIAS: u32 = (127 - 15) << 23;
/// The smallest normal `f16`, 2⁻¹⁴, as the bits of an `f32`.
const SMALLEST_NORMAL: u32 = REBIAS + (1 << 23);

#[inline(always)]
fn from_f16(bits: u16) -> f32 {
    let (sign, shifted) = (u32::from(bits & 0x8000) << 16, u32::from(bits & 0x7fff) << 13);
    let subnormal = f32::from_bits(shifted | SMALLEST_NORMAL) - f32::from_bits(SMALLEST_NORMAL);
    let normal = shifted + if shifted >> 23 == 31 { 2 * REBIAS } else { REBIAS };
    f32::from_bits(sign | if shifted >> 23 == 0 { subnormal.to_bits() } else { normal })
}

#[inline(always)]
fn to_f16(x: f32) -> u16 {
    let (sign, bits) = (x.to_bits() >> 16 & 0x8000, x.abs().to_bits());
    // Beside 0.5, the last bit of an f32 is worth that of a subnormal f16, so the addition rounds.
    let subnormal = (x.abs() + 0.5).to_bits().wrapping_sub(0.5f32.to_bits());
    let normal = (bits.wrapping_sub(REBIAS).wrapping_add(0xfff + (bits >> 13 & 1)) >> 13).min(0x7c00);
    let magnitude = if bits < SMALLEST_NORMAL { subnormal } else { normal };
    (sign | if x.is_nan() { 0x7e00 } else { magnitude }) as u16
}

/// Each function converts whole vectors where the processor has an instruction for it, and returns what is left.
/// The spans must hold the function's dtypes.
#[cfg(target_arch = "x86_64")]
mod instructions {
    use std::arch::x86_64::*;

    use super::Spans;
    use crate::toolkit::{Isa, Simd};

    const NEAREST: i32 = _MM_FROUND_TO_NEAREST_INT;

    /// A vector at any address. Unlike the intrinsics that load and store, it has no slow checks in the dev profile.
    #[repr(C, packed)]
    struct Unaligned<V>(V);

    /// # Safety
    /// `A` and `B` are vectors of `lanes` elements of the operand and of the result.
    #[inline(always)]
    unsafe fn by_vectors<A, B>(simd: impl Simd, spans: Spans, lanes: usize, convert: impl Fn(A) -> B) -> Spans {
        let (from, to) = (spans.operands[0].cast::<Unaligned<A>>(), spans.result.cast::<Unaligned<B>>());
        let whole = spans.len / lanes;
        simd.vectorize(
            #[inline(always)]
            move || {
                for at in 0..whole {
                    // SAFETY: whole vectors lie within the spans.
                    unsafe { to.add(at).write(Unaligned(convert(from.add(at).read().0))) };
                }
            },
        );
        let operands = [from.wrapping_add(whole).cast(); 3];
        Spans { operands, result: to.wrapping_add(whole).cast(), len: spans.len % lanes }
    }

    macro_rules! converter {
        ($name:ident, $sixteen:expr, $eight:expr) => {
            pub(super) unsafe fn $name(spans: Spans) -> Spans {
                // SAFETY: the caller's promise. The token proves the instructions, as that of AVX2 includes F16C.
                unsafe {
                    match Isa::current() {
                        Isa::Avx512(simd) => by_vectors(
                            simd,
                            spans,
                            16,
                            #[inline(always)]
                            |x| $sixteen(x),
                        ),
                        Isa::Avx2(simd) => by_vectors(
                            simd,
                            spans,
                            8,
                            #[inline(always)]
                            |x| $eight(x),
                        ),
                        Isa::Baseline(_) => spans,
                    }
                }
            }
        };
    }

    converter!(widen, _mm512_cvtph_ps, _mm256_cvtph_ps);
    converter!(narrow, _mm512_cvtps_ph::<NEAREST>, _mm256_cvtps_ph::<NEAREST>);
}

#[cfg(not(target_arch = "x86_64"))]
mod instructions {
    pub(super) use std::convert::{identity as narrow, identity as widen};
}
