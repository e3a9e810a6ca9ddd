//! Tests that measure a whole process.

use std::alloc::{GlobalAlloc, Layout, System};
use std::process::Command;
use std::sync::atomic::{AtomicIsize, Ordering};
use std::{env, fs, thread};

/// Runs `body` in a process in which no other test runs, with the given environment. Call it from the test's thread.
#[track_caller]
pub fn in_own_process(variables: &[(&str, &str)], body: impl FnOnce()) {
    const MARK: &str = "SINEW_TEST_IN_OWN_PROCESS";
    if env::var_os(MARK).is_some() {
        return body();
    }
    let test = thread::current().name().expect("the harness names a test's thread after it").to_owned();
    // A program for another processor starts only through its emulator.
    let mut programs = env::var_os("SINEW_TEST_EMULATOR").into_iter().chain([env::current_exe().unwrap().into()]);
    let output = Command::new(programs.next().unwrap())
        .args(programs)
        .args([&test, "--exact", "--include-ignored"])
        .env(MARK, "1")
        .envs(variables.iter().copied())
        .output()
        .unwrap();
    let report = String::from_utf8_lossy(&output.stdout);
    assert!(report.contains("ok. 1 passed"), "{report}{}", String::from_utf8_lossy(&output.stderr));
}

/// The bytes of this process that are in RAM, mapped files included. It is `None` where the system doesn't tell, and
/// under an emulator, whose own memory would count.
pub fn resident_bytes() -> Option<isize> {
    memory_status("VmRSS:")
}

/// By how much `work` raised [`resident_bytes`] at its worst.
pub fn resident_peak(work: impl FnOnce()) -> Option<isize> {
    // This request makes the peak start afresh.
    let before = resident_bytes().filter(|_| fs::write("/proc/self/clear_refs", "5").is_ok());
    work();
    Some(memory_status("VmHWM:")? - before?)
}

fn memory_status(key: &str) -> Option<isize> {
    let status =
        fs::read_to_string("/proc/self/status").ok().filter(|_| env::var_os("SINEW_TEST_EMULATOR").is_none())?;
    let kilobytes = status.lines().find_map(|line| line.strip_prefix(key))?.split_whitespace().next()?;
    Some(kilobytes.parse::<isize>().ok()? << 10)
}

/// An allocator that counts, for `#[global_allocator]`. Read it [in a process of its own](in_own_process).
pub struct CountingAllocator;

static LIVE: AtomicIsize = AtomicIsize::new(0);
static PEAK: AtomicIsize = AtomicIsize::new(0);

impl CountingAllocator {
    /// The bytes that are allocated now.
    pub fn live_bytes() -> isize {
        LIVE.load(Ordering::Relaxed)
    }

    /// The most bytes that `work` had allocated at once.
    pub fn peak_bytes(work: impl FnOnce()) -> isize {
        let before = Self::live_bytes();
        PEAK.store(before, Ordering::Relaxed);
        work();
        PEAK.load(Ordering::Relaxed) - before
    }
}

// SAFETY: every request goes to the system's allocator unchanged.
unsafe impl GlobalAlloc for CountingAllocator {
    unsafe fn alloc(&self, layout: Layout) -> *mut u8 {
        let size = layout.size() as isize;
        PEAK.fetch_max(LIVE.fetch_add(size, Ordering::Relaxed) + size, Ordering::Relaxed);
        // SAFETY: the caller's promise.
        unsafe { System.alloc(layout) }
    }

    unsafe fn dealloc(&self, pointer: *mut u8, layout: Layout) {
        LIVE.fetch_sub(layout.size() as isize, Ordering::Relaxed);
        // SAFETY: the caller's promise.
        unsafe { System.dealloc(pointer, layout) }
    }
}
