//! Tells valgrind's memcheck where buffers end, and that they start unwritten.
//!
//! It would otherwise miss most overruns and every stale read, since blocks are rounded up, zeroed and reused.
//! Only builds for x86-64 with debug assertions make the requests.

// The numbers of the requests, from `valgrind.h` and `memcheck.h`.
const RUNNING_ON_VALGRIND: usize = 0x1001;
const MAKE_MEM_NOACCESS: usize = 0x4d43_0000;
const MAKE_MEM_UNDEFINED: usize = 0x4d43_0001;

#[inline(always)]
pub(super) fn is_watching() -> bool {
    request([RUNNING_ON_VALGRIND, 0, 0, 0, 0, 0]) != 0
}

/// Any access to these bytes is a fault.
#[inline(always)]
pub(super) fn mark_forbidden(start: *const u8, bytes: usize) {
    request([MAKE_MEM_NOACCESS, start.addr(), bytes, 0, 0, 0]);
}

/// These bytes may be accessed, but nothing may depend on one before it is written.
#[inline(always)]
pub(super) fn mark_unwritten(start: *const u8, bytes: usize) {
    request([MAKE_MEM_UNDEFINED, start.addr(), bytes, 0, 0, 0]);
}

/// Valgrind's answer, or 0 without it.
#[cfg(all(debug_assertions, target_arch = "x86_64", not(miri)))]
#[inline(always)]
fn request(words: [usize; 6]) -> usize {
    let mut answer = 0;
    // SAFETY: two full turns and an exchange with itself change only the flags. Valgrind recognises the sequence,
    // reads `words` and changes only its own records.
    unsafe {
        std::arch::asm!(
            "rol rdi, 3; rol rdi, 13; rol rdi, 61; rol rdi, 51; xchg rbx, rbx",
            in("rax") words.as_ptr(),
            inout("rdx") answer,
            options(nostack),
        );
    }
    answer
}

#[cfg(not(all(debug_assertions, target_arch = "x86_64", not(miri))))]
#[inline(always)]
fn request(_: [usize; 6]) -> usize {
    0
}
