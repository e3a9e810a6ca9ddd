//! Dot products of the values in 32-bit words. They wrap, and never saturate.

#[cfg(target_arch = "aarch64")]
use std::arch::{aarch64::int32x4_t, asm};
#[cfg(target_arch = "x86_64")]
use std::arch::{asm, x86_64::*};
#[cfg(any(target_arch = "x86_64", target_arch = "aarch64"))]
use std::mem::transmute_copy as same_bits;
use std::slice;

#[cfg(target_arch = "x86_64")]
use fearless_simd::Level;
use sinew_ops_cpu::internal::{Isa, add_i16_dots};
use sinew_ops_cpu::toolkit::{Bytes, Simd, SimdBase, lanes};

/// An instruction set, and whether it has VNNI or Arm's `sdot`, which multiply and add in one step.
#[derive(Clone, Copy)]
pub(super) struct Dot<S, const VNNI: bool> {
    pub(super) simd: S,
}

/// Compiles an expression for each kind of [`Dot`], and evaluates it for the current one.
macro_rules! with_dot {
    ($dot:ident => $body:expr) => {{
        use sinew_ops_cpu::internal::Isa;
        match Isa::current() {
            #[cfg(target_arch = "x86_64")]
            Isa::Avx512(simd) => with_dot!(@with simd, true, $dot, $body),
            #[cfg(target_arch = "x86_64")]
            Isa::Avx2(simd) if Isa::has_byte_dot() => with_dot!(@with simd, true, $dot, $body),
            #[cfg(target_arch = "x86_64")]
            Isa::Avx2(simd) => with_dot!(@with simd, false, $dot, $body),
            #[cfg(target_arch = "aarch64")]
            Isa::Baseline(simd) if Isa::has_byte_dot() => with_dot!(@with simd, true, $dot, $body),
            Isa::Baseline(simd) => with_dot!(@with simd, false, $dot, $body),
        }
    }};
    (@with $simd:ident, $vnni:literal, $dot:ident, $body:expr) => {{
        let $dot = $crate::kernels::dot::Dot::<_, $vnni> { simd: $simd };
        $body
    }};
}
pub(super) use with_dot;

/// How many vectors of output channels a tile has at most. AVX-512 and NEON have registers for 24 sums, and AVX2 for 12.
pub(super) const fn tile_vectors<S: Simd>() -> usize {
    if lanes::<S>() == 16 || cfg!(target_arch = "aarch64") { 4 } else { 2 }
}

/// What [`Dot::densest`] takes from each unsigned byte before it multiplies. `sdot` knows only signed ones.
pub(super) fn centre() -> i32 {
    if cfg!(target_arch = "aarch64") && Isa::has_byte_dot() { 128 } else { 0 }
}

/// A register tile: `R` rows of `V` vectors.
pub(super) type Sums<S, const R: usize, const V: usize> = [[<S as Simd>::i32s; V]; R];

impl<S: Simd, const VNNI: bool> Dot<S, VNNI> {
    /// Compiles `work`, which must be `#[inline(always)]`, as a function of its own for these instructions.
    #[inline(always)]
    pub(super) fn vectorize(self, work: impl FnOnce()) {
        #[cfg(target_arch = "x86_64")]
        if const { VNNI && lanes::<S>() == 8 } {
            #[target_feature(enable = "avxvnni,avx2,bmi1,bmi2,cmpxchg16b,f16c,fma,fxsr,lzcnt,movbe,popcnt,xsave")]
            fn with_avx_vnni(work: impl FnOnce()) {
                work();
            }
            // SAFETY: `with_dot` saw the first feature, and the token of AVX2 proves the others.
            return unsafe { with_avx_vnni(work) };
        }
        #[cfg(target_arch = "aarch64")]
        if VNNI {
            #[target_feature(enable = "dotprod")]
            fn with_sdot(work: impl FnOnce()) {
                work();
            }
            // SAFETY: `with_dot` saw the feature.
            return unsafe { with_sdot(work) };
        }
        self.simd.vectorize(work);
    }

    /// Adds to each lane of `sum` the dot product of two pairs of `i16`.
    #[inline(always)]
    pub(super) fn pairs(self, sum: S::i32s, x: S::i32s, weight: S::i32s) -> S::i32s {
        match self.simd.level() {
            // SAFETY: `with_dot` saw AVX-VNNI, and the vectors of AVX2 are the 256 bits that are copied.
            #[cfg(target_arch = "x86_64")]
            Level::Avx2(_) if VNNI => unsafe {
                same_bits(&dpwssd_256(same_bits(&sum), same_bits(&x), same_bits(&weight)))
            },
            _ => add_i16_dots(self.simd, sum, x, weight),
        }
    }

    /// The same of four `u8` less the [`centre`] and four `i8` with VNNI, and of [pairs](Self::pairs) without.
    #[inline(always)]
    pub(super) fn densest(self, sum: S::i32s, x: S::i32s, weight: S::i32s) -> S::i32s {
        #[cfg(target_arch = "aarch64")]
        if VNNI {
            return self.signed_quads(sum, x ^ 0x8080_8080_u32.cast_signed(), weight);
        }
        match self.simd.level() {
            // SAFETY: the token proves AVX-512 with VNNI, whose vectors are the 512 bits that are copied.
            #[cfg(target_arch = "x86_64")]
            Level::Avx512(_) => unsafe {
                same_bits(&_mm512_dpbusd_epi32(same_bits(&sum), same_bits(&x), same_bits(&weight)))
            },
            // SAFETY: as in `pairs`.
            #[cfg(target_arch = "x86_64")]
            Level::Avx2(_) if VNNI => unsafe {
                same_bits(&_mm256_dpbusd_avx_epi32(same_bits(&sum), same_bits(&x), same_bits(&weight)))
            },
            _ => self.pairs(sum, x, weight),
        }
    }

    #[cfg(target_arch = "aarch64")]
    #[inline(always)]
    fn signed_quads(self, sum: S::i32s, a: S::i32s, b: S::i32s) -> S::i32s {
        assert!(VNNI);
        // SAFETY: `with_dot` saw the feature, and the vectors of NEON are the 128 bits that are copied.
        unsafe { same_bits(&sdot(same_bits(&sum), same_bits(&a), same_bits(&b))) }
    }

    /// Adds to each lane of `sum` the dot product of eight `u8` and eight `i8`, in two words each.
    ///
    /// AVX2 takes three multiplications for that if the weights [have headroom](crate::operations::dynamic::headroom),
    /// which `HEADROOM` promises. Otherwise its sums in 16 bits could saturate.
    #[inline(always)]
    pub(super) fn octets<const HEADROOM: bool>(self, sum: S::i32s, x: [S::i32s; 2], weight: [S::i32s; 2]) -> S::i32s {
        #[cfg(target_arch = "x86_64")]
        if HEADROOM && matches!(self.simd.level(), Level::Avx2(_)) {
            // SAFETY: the token proves AVX2, whose vectors are the 256 bits that are copied.
            return sum
                + unsafe {
                    let first = _mm256_maddubs_epi16(same_bits(&x[0]), same_bits(&weight[0]));
                    let second = _mm256_maddubs_epi16(same_bits(&x[1]), same_bits(&weight[1]));
                    same_bits::<_, S::i32s>(&_mm256_madd_epi16(_mm256_add_epi16(first, second), _mm256_set1_epi16(1)))
                };
        }
        self.quads(self.quads(sum, x[0], weight[0]), x[1], weight[1])
    }

    /// The dot product of 32 `u8` less their zero point and 32 `i8`, in eight words each. `offset` is that of the zero
    /// point alone, negated.
    ///
    /// The `u8` are at most 15 if `NIBBLES`. Otherwise the `i8` must have [headroom](Self::octets), where each word is
    /// paired with the fourth after it.
    #[inline(always)]
    pub(super) fn block<const NIBBLES: bool>(
        self,
        offset: S::i32s,
        unsigned: &[S::i32s; 8],
        signed: &[S::i32s; 8],
    ) -> S::i32s {
        // The zero point of whole bytes is the centre, which `sdot` takes away.
        let is_centred = cfg!(target_arch = "aarch64") && VNNI && !NIBBLES;
        let mut sum = if is_centred { S::i32s::splat(self.simd, 0) } else { offset };
        #[cfg(target_arch = "aarch64")]
        if VNNI && NIBBLES {
            for word in 0..8 {
                sum = self.signed_quads(sum, unsigned[word], signed[word]);
            }
            return sum;
        }
        if VNNI {
            for word in 0..8 {
                sum = self.densest(sum, unsigned[word], signed[word]);
            }
            return sum;
        }
        #[cfg(target_arch = "x86_64")]
        if NIBBLES && matches!(self.simd.level(), Level::Avx2(_)) {
            // SAFETY: the token proves AVX2, whose vectors are the 256 bits that are copied.
            return sum
                + unsafe {
                    // Sixteen products of 15 and 127 fit in 16 bits.
                    let mut pairs = _mm256_setzero_si256();
                    for word in 0..8 {
                        let products = _mm256_maddubs_epi16(same_bits(&unsigned[word]), same_bits(&signed[word]));
                        pairs = _mm256_add_epi16(pairs, products);
                    }
                    same_bits::<_, S::i32s>(&_mm256_madd_epi16(pairs, _mm256_set1_epi16(1)))
                };
        }
        for word in 0..4 {
            sum = self.octets::<true>(sum, [unsigned[word], unsigned[word + 4]], [signed[word], signed[word + 4]]);
        }
        sum
    }

    /// As [`octets`](Self::octets) for one word, by its even and its odd bytes.
    #[inline(always)]
    fn quads(self, sum: S::i32s, x: S::i32s, weight: S::i32s) -> S::i32s {
        let (x, weight) = (x.bitcast::<S::u16s>(), weight.bitcast::<S::i16s>());
        let even = self.pairs(sum, (x & 0xff).bitcast(), ((weight << 8) >> 8).bitcast());
        self.pairs(even, (x >> 8).bitcast(), (weight >> 8).bitcast())
    }

    /// Adds to each row of `sums` the product of a word of that row and a line of weights, as pairs if `PAIRS`.
    ///
    /// # Safety
    /// `weights` has `V` vectors, and each of the first `R` `rows` has a word `offset` bytes on.
    #[inline(always)]
    pub(super) unsafe fn add_line<const PAIRS: bool, const R: usize, const V: usize>(
        self,
        sums: &mut Sums<S, R, V>,
        rows: &[*const u8],
        offset: usize,
        weights: *const i32,
    ) {
        // SAFETY: the caller's promise.
        let line = line::<S, V>(self.simd, unsafe { slice::from_raw_parts(weights, V * lanes::<S>()) });
        for (sums, row) in sums.iter_mut().zip(rows) {
            // SAFETY: the caller's promise.
            let x = S::i32s::splat(self.simd, unsafe { row.add(offset).cast::<i32>().read_unaligned() });
            for (sum, &weight) in sums.iter_mut().zip(&line) {
                *sum = if PAIRS { self.pairs(*sum, x, weight) } else { self.densest(*sum, x, weight) };
            }
        }
    }
}

// The compiler would split the intrinsic into a product and a sum, which takes longer.
#[cfg(target_arch = "x86_64")]
#[target_feature(enable = "avxvnni")]
#[inline]
fn dpwssd_256(mut sum: __m256i, a: __m256i, b: __m256i) -> __m256i {
    // SAFETY: the instruction touches only these registers.
    unsafe {
        asm!("{{vex}} vpdpwssd {}, {}, {}", inout(ymm_reg) sum, in(ymm_reg) a, in(ymm_reg) b, options(pure, nomem, nostack))
    };
    sum
}

// Its intrinsic is not stable in the minimum Rust. Were it `pure`, the compiler would load all of a tile's rows first,
// and spill sums to make room.
#[cfg(target_arch = "aarch64")]
#[target_feature(enable = "dotprod")]
#[inline]
fn sdot(mut sum: int32x4_t, a: int32x4_t, b: int32x4_t) -> int32x4_t {
    // SAFETY: the instruction touches only these registers.
    unsafe {
        asm!("sdot {:v}.4s, {:v}.16b, {:v}.16b", inout(vreg) sum, in(vreg) a, in(vreg) b, options(nomem, nostack))
    };
    sum
}

/// The first `V` vectors of `words`.
#[inline(always)]
pub(super) fn line<S: Simd, const V: usize>(simd: S, words: &[i32]) -> [S::i32s; V] {
    let mut line = [S::i32s::splat(simd, 0); V];
    for (at, vector) in line.iter_mut().enumerate() {
        *vector = S::i32s::from_slice(simd, &words[at * lanes::<S>()..][..lanes::<S>()]);
    }
    line
}

/// Writes the first vector of `words`.
#[inline(always)]
pub(super) fn put<S: Simd>(vector: S::i32s, words: &mut [i32]) {
    words[..lanes::<S>()].copy_from_slice(vector.as_slice());
}
