//! The instruction set, the cache and the thread count, read once from the processor and the environment.

use std::cell::Cell;
use std::env::{self, VarError};
use std::num::NonZero;
use std::sync::LazyLock;

use sinew_ops_core::{Error, Result};

use crate::toolkit::Isa;

const MAX_THREADS: usize = 1024;

pub(crate) struct Settings {
    pub(crate) isa: Isa,
    pub(crate) byte_dot: bool,
    /// The bytes of a core's second-level cache.
    pub(crate) cache: usize,
    pub(crate) threads: usize,
    /// What is wrong with the environment. Every op reports it, since making a device cannot fail.
    problem: Option<String>,
}

pub(crate) static SETTINGS: LazyLock<Settings> = LazyLock::new(|| {
    let count = |text: &str| text.parse().ok().filter(|count| (1..=MAX_THREADS).contains(count));
    let isa = read("SINEW_ISA", "avx512, avx2-vnni, avx2 or baseline", Isa::best_up_to);
    let threads = read("SINEW_THREADS", "a number from 1 to 1024", count);
    let cores = || std::thread::available_parallelism().map_or(1, NonZero::get).min(MAX_THREADS);
    let problem = isa.as_ref().err().or(threads.as_ref().err()).cloned();
    let (isa, byte_dot) = isa.ok().flatten().unwrap_or_else(Isa::best);
    Settings {
        isa,
        byte_dot,
        cache: second_level_cache(),
        threads: threads.ok().flatten().unwrap_or_else(cores),
        problem,
    }
});

/// Elsewhere than on x86-64 only the system knows. Arm's recent cores have at least 1 MiB each.
fn second_level_cache() -> usize {
    #[cfg(target_arch = "x86_64")]
    #[allow(unused_unsafe, reason = "the minimum Rust needs it")]
    // SAFETY: every x86-64 processor has the instruction, and this leaf of it.
    let kibibytes = unsafe { std::arch::x86_64::__cpuid(0x8000_0006) }.ecx as usize >> 16;
    #[cfg(not(target_arch = "x86_64"))]
    let kibibytes = 1024usize;
    kibibytes.clamp(256, 2048) << 10
}

fn read<T>(name: &str, expected: &str, parse: impl Fn(&str) -> Option<T>) -> Result<Option<T>, String> {
    let text = match env::var(name) {
        Err(VarError::NotPresent) => return Ok(None),
        Err(VarError::NotUnicode(text)) => text.to_string_lossy().into_owned(),
        Ok(text) if text.is_empty() => return Ok(None),
        Ok(text) => text,
    };
    parse(text.trim()).map(Some).ok_or_else(|| format!("{name}: expected {expected}, got {text:?}"))
}

#[inline]
pub(crate) fn check() -> Result<()> {
    SETTINGS.problem.as_ref().map_or(Ok(()), |problem| Err(Error::invalid(problem)))
}

thread_local! {
    static THREAD_LIMIT: Cell<usize> = const { Cell::new(MAX_THREADS) };
}

/// The instruction set in use: `avx512`, `avx2-vnni`, `avx2`, `neon-dot` or `baseline`.
pub fn instruction_set() -> &'static str {
    SETTINGS.isa.name()
}

/// How many threads an op called from this thread may use, this one included.
pub fn threads() -> usize {
    SETTINGS.threads.min(THREAD_LIMIT.get())
}

/// Runs `work` with its ops limited to `limit` threads. With 1 they run on the calling thread alone.
pub fn with_threads<R>(limit: usize, work: impl FnOnce() -> R) -> R {
    struct Restore(usize);

    impl Drop for Restore {
        fn drop(&mut self) {
            THREAD_LIMIT.set(self.0);
        }
    }

    let _restore = Restore(THREAD_LIMIT.replace(limit.clamp(1, THREAD_LIMIT.get())));
    work()
}
