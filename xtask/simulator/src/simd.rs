//! Compiles a loop for the widest vectors that this processor has.

/// Calls `body`, which must be `#[inline(always)]` to gain anything.
#[inline(always)]
pub(crate) fn vectorised<T>(body: impl FnOnce() -> T) -> T {
    #[cfg(target_arch = "x86_64")]
    {
        #[target_feature(enable = "avx512f,avx512dq,avx512vl,avx512bw")]
        fn avx512<T>(body: impl FnOnce() -> T) -> T {
            body()
        }
        #[target_feature(enable = "avx2,fma")]
        fn avx2<T>(body: impl FnOnce() -> T) -> T {
            body()
        }
        #[inline(never)]
        fn baseline<T>(body: impl FnOnce() -> T) -> T {
            body()
        }
        use std::arch::is_x86_feature_detected as has;
        if has!("avx512vl") && has!("avx512dq") && has!("avx512bw") {
            // SAFETY: the processor has these features, and they imply the foundation.
            unsafe { avx512(body) }
        } else if has!("avx2") && has!("fma") {
            // SAFETY: the processor has these features.
            unsafe { avx2(body) }
        } else {
            baseline(body)
        }
    }
    #[cfg(not(target_arch = "x86_64"))]
    body()
}

/// An `if` that the compiler cannot turn into a branch or a lookup, which would keep its loop from being vectorised.
#[inline(always)]
pub(crate) fn choose(condition: bool, yes: u64, no: u64) -> u64 {
    no ^ (yes ^ no) & u64::from(condition).wrapping_neg()
}
