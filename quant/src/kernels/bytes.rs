//! Bytes in tensors and in vectors.

#[cfg(target_arch = "x86_64")]
use std::arch::x86_64::*;
use std::slice;

#[cfg(target_arch = "x86_64")]
use fearless_simd::Level;
use sinew_ops_core::{DType, Element, Result, Tensor};
use sinew_ops_cpu::toolkit::{Buffer, Bytes, Simd, SimdBase, SimdNarrow, SimdWiden, lanes};

use crate::{QDType, Quantization};

/// The bytes of the widest vector.
pub(super) const WIDEST: usize = 64;

/// How the bytes of an 8-bit quantization read as unsigned numbers.
#[derive(Clone, Copy, Default)]
pub(super) struct Unsigned {
    /// An exclusive or with this adds 128 to a signed byte.
    pub(super) flip: u8,
    /// The zero point after that.
    pub(super) zero: u8,
}

impl Unsigned {
    pub(super) fn of(quantization: &Quantization) -> Self {
        let flip = if quantization.dtype() == QDType::QInt8 { 0x80 } else { 0 };
        Self { flip, zero: quantization.zero_point() as u8 ^ flip }
    }

    /// How many steps from the zero point the first `V` vectors' worth of `bytes` lie.
    #[inline(always)]
    pub(super) fn steps<S: Simd, const V: usize>(self, simd: S, bytes: &[u8]) -> [S::i32s; V] {
        let mut steps = widen::<S, V>(load::<S, V>(simd, bytes) ^ self.flip);
        for steps in &mut steps {
            *steps -= i32::from(self.zero);
        }
        steps
    }
}

/// The memory of an `i8` or `u8` tensor from its first element to its last, and its strides.
pub(super) fn strided(x: &Tensor) -> Result<(&[u8], &[usize])> {
    if x.dtype() == DType::U8 {
        return x.as_strided();
    }
    let (signed, strides) = x.as_strided::<i8>()?;
    // SAFETY: `i8` and `u8` have one size and alignment, and every byte is valid as both.
    Ok((unsafe { slice::from_raw_parts(signed.as_ptr().cast(), signed.len()) }, strides))
}

/// A row-major tensor of a numeric dtype, whose bytes `fill` writes.
pub(super) fn filled(dtype: DType, shape: &[usize], fill: impl FnOnce(&mut [u8])) -> Result<Tensor> {
    fn typed<T: Element>(shape: &[usize], fill: impl FnOnce(&mut [u8])) -> Result<Tensor> {
        let mut buffer = Buffer::<T>::new(shape.iter().product())?;
        // SAFETY: these are the buffer's bytes, and any bytes are a valid value of each type below.
        fill(unsafe { slice::from_raw_parts_mut(buffer.as_mut_ptr().cast(), size_of_val(&buffer[..])) });
        buffer.into_tensor(shape)
    }
    match dtype {
        DType::I8 => typed::<i8>(shape, fill),
        DType::U8 => typed::<u8>(shape, fill),
        DType::I32 => typed::<i32>(shape, fill),
        _ => typed::<f32>(shape, fill),
    }
}

/// One byte for each lane of `V` vectors, or as many as there are.
#[inline(always)]
pub(super) fn load<S: Simd, const V: usize>(simd: S, from: &[u8]) -> S::u8s {
    let (mut all, len) = ([0; WIDEST], V * lanes::<S>());
    match (from.get(..len), simd.level()) {
        (Some(whole), _) => all[..len].copy_from_slice(whole),
        // SAFETY: the token proves AVX-512. The mask covers the bytes of `from`, and `all` holds a whole vector.
        #[cfg(target_arch = "x86_64")]
        (None, Level::Avx512(_)) => unsafe {
            let bytes = _mm512_maskz_loadu_epi8((1 << from.len()) - 1, from.as_ptr().cast());
            _mm512_storeu_epi8(all.as_mut_ptr().cast(), bytes);
        },
        (None, _) => all = padded(from),
    }
    S::u8s::from_slice(simd, &all[..S::u8s::LEN])
}

/// Writes one byte for each lane of `V` vectors, or as many as there is room for.
#[inline(always)]
pub(super) fn store<S: Simd, const V: usize>(simd: S, bytes: S::u8s, to: &mut [u8]) {
    let len = V * lanes::<S>();
    match (to.get_mut(..len), simd.level()) {
        (Some(whole), _) => whole.copy_from_slice(&bytes.as_slice()[..len]),
        // SAFETY: the token proves AVX-512. `bytes` is a whole vector, and the mask covers the bytes of `to`.
        #[cfg(target_arch = "x86_64")]
        (None, Level::Avx512(_)) => unsafe {
            let bytes = _mm512_loadu_epi8(bytes.as_slice().as_ptr().cast());
            _mm512_mask_storeu_epi8(to.as_mut_ptr().cast(), (1 << to.len()) - 1, bytes);
        },
        (None, _) => store_short::<S>(bytes, to),
    }
}

// A call costs its caller every vector register, so these two are kept out of the way.
#[cold]
#[inline(never)]
fn padded(from: &[u8]) -> [u8; WIDEST] {
    let mut all = [0; WIDEST];
    all[..from.len()].copy_from_slice(from);
    all
}

#[cold]
#[inline(never)]
fn store_short<S: Simd>(bytes: S::u8s, to: &mut [u8]) {
    to.copy_from_slice(&bytes.as_slice()[..to.len()]);
}

/// Writes the four bytes of each lane, or as many as there is room for.
#[inline(always)]
pub(super) fn store_words<S: Simd, W, const V: usize>(simd: S, words: [W; V], to: &mut [u8])
where
    W: Bytes<Bytes = S::u8s> + Copy,
{
    for (at, word) in words.iter().enumerate() {
        store::<S, 4>(simd, word.to_bytes(), to.get_mut(at * S::u8s::LEN..).unwrap_or_default());
    }
}

/// Each of the first bytes in a lane of its own.
#[inline(always)]
pub(super) fn widen<S: Simd, const V: usize>(bytes: S::u8s) -> [S::i32s; V] {
    let (low, high) = bytes.widen();
    let ((a, b), (c, d)) = (low.widen(), high.widen());
    let mut lanes = [a.bitcast(); V];
    lanes.copy_from_slice(&[a.bitcast(), b.bitcast(), c.bitcast(), d.bitcast()][..V]);
    lanes
}

/// The low byte of each lane.
#[inline(always)]
pub(super) fn narrow<S: Simd, const V: usize>(words: [S::u32s; V]) -> S::u8s {
    let low = words[0].narrow(words[1 % V]);
    low.narrow(if V > 2 { words[2 % V].narrow(words[3 % V]) } else { low })
}
