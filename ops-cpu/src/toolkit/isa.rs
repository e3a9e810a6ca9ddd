//! Choosing an instruction set when the program runs.

#[cfg(not(any(target_arch = "x86_64", target_arch = "aarch64")))]
use fearless_simd::Fallback as Baseline;
use fearless_simd::Level;
#[cfg(target_arch = "aarch64")]
use fearless_simd::aarch64::Neon as Baseline;
#[cfg(target_arch = "x86_64")]
use fearless_simd::x86::{Avx2, Avx512, Sse2 as Baseline};

/// An instruction set that this processor has, with the token that proves it.
#[derive(Clone, Copy, Debug)]
pub enum Isa {
    /// AVX-512 as of Ice Lake and Zen 4, VNNI included.
    #[cfg(target_arch = "x86_64")]
    Avx512(Avx512),
    /// AVX2 with FMA.
    #[cfg(target_arch = "x86_64")]
    Avx2(Avx2),
    /// What every processor of the architecture has: SSE2, NEON or scalar code. `mul_add` may round twice here.
    Baseline(Baseline),
}

impl Isa {
    /// The widest set that the processor has and `SINEW_ISA` allows.
    #[inline]
    pub fn current() -> Self {
        crate::settings::SETTINGS.isa
    }

    /// Whether the [current](Self::current) set comes with dot products of four bytes: VNNI, AVX-VNNI, or Arm's `sdot`.
    #[inline]
    pub fn has_byte_dot() -> bool {
        crate::settings::SETTINGS.byte_dot
    }

    /// Whether the [current](Self::current) set is AVX-512 with dot products of two `bf16` that beat `f32`, as on Zen 4.
    #[inline]
    pub fn has_bf16_dot() -> bool {
        match Self::current() {
            // Only AMD has SSE4a. On Intel's processors these products have half the rate of those in `f32`.
            #[cfg(target_arch = "x86_64")]
            Self::Avx512(_) => is_x86_feature_detected!("avx512bf16") && is_x86_feature_detected!("sse4a"),
            _ => false,
        }
    }

    /// How many `f32` a vector holds.
    #[inline]
    pub fn lanes(self) -> usize {
        match self {
            #[cfg(target_arch = "x86_64")]
            Self::Avx512(_) => 16,
            #[cfg(target_arch = "x86_64")]
            Self::Avx2(_) => 8,
            Self::Baseline(_) => 4,
        }
    }

    pub(crate) fn best() -> (Self, bool) {
        Self::best_up_to("avx512").unwrap_or_else(|| (Self::baseline(), false))
    }

    /// The widest set within a name, and whether it comes with dot products of bytes.
    pub(crate) fn best_up_to(name: &str) -> Option<(Self, bool)> {
        #[cfg(target_arch = "x86_64")]
        let (avx512, avx2) = (Level::new().as_avx512().map(Self::Avx512), Level::new().as_avx2().map(Self::Avx2));
        #[cfg(not(target_arch = "x86_64"))]
        let (avx512, avx2) = (None, None);
        let widest = match name {
            "avx512" => avx512.or(avx2),
            "avx2-vnni" | "avx2" => avx2,
            "baseline" => None,
            _ => return None,
        };
        let isa = widest.unwrap_or_else(Self::baseline);
        let byte_dot = match isa {
            #[cfg(target_arch = "x86_64")]
            Self::Avx512(_) => true,
            #[cfg(target_arch = "x86_64")]
            Self::Avx2(_) => name != "avx2" && is_x86_feature_detected!("avxvnni"),
            #[cfg(target_arch = "aarch64")]
            Self::Baseline(_) => name != "baseline" && std::arch::is_aarch64_feature_detected!("dotprod"),
            #[cfg(not(target_arch = "aarch64"))]
            Self::Baseline(_) => false,
        };
        Some((isa, byte_dot))
    }

    fn baseline() -> Self {
        #[cfg(target_arch = "x86_64")]
        let token = Level::baseline().as_sse2().expect("x86-64 includes SSE2");
        #[cfg(target_arch = "aarch64")]
        let token = Level::baseline().as_neon().expect("AArch64 includes NEON");
        #[cfg(not(any(target_arch = "x86_64", target_arch = "aarch64")))]
        let Level::Fallback(token) = Level::fallback() else { unreachable!("the level was asked for") };
        Self::Baseline(token)
    }

    pub(crate) fn name(self) -> &'static str {
        match self {
            #[cfg(target_arch = "x86_64")]
            Self::Avx512(_) => "avx512",
            #[cfg(target_arch = "x86_64")]
            Self::Avx2(_) if Self::has_byte_dot() => "avx2-vnni",
            #[cfg(target_arch = "x86_64")]
            Self::Avx2(_) => "avx2",
            Self::Baseline(_) if Self::has_byte_dot() => "neon-dot",
            Self::Baseline(_) => "baseline",
        }
    }
}

/// Compiles an expression for each instruction set, and evaluates it for the [one in use](crate::instruction_set):
/// `vectorize!(simd => kernel(simd, x))`. Functions and closures that it calls must be `#[inline(always)]`.
#[macro_export]
macro_rules! vectorize {
    ($simd:pat => $body:expr) => {
        match $crate::internal::Isa::current() {
            #[cfg(target_arch = "x86_64")]
            $crate::internal::Isa::Avx512(token) => $crate::vectorize!(@with token, $simd, $body),
            #[cfg(target_arch = "x86_64")]
            $crate::internal::Isa::Avx2(token) => $crate::vectorize!(@with token, $simd, $body),
            $crate::internal::Isa::Baseline(token) => $crate::vectorize!(@with token, $simd, $body),
        }
    };
    (@with $token:ident, $simd:pat, $body:expr) => {
        $crate::toolkit::Simd::vectorize(
            $token,
            #[inline(always)]
            || {
                let $simd = $token;
                $body
            },
        )
    };
}
