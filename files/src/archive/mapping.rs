//! A file in memory, whose bytes stay as they were whatever becomes of the file.
//!
//! A plain mapping would follow a write to its file, and kill the process if the file were cut short. So a [`Lease`]
//! makes a writer wait, while a thread puts a private copy of the bytes at the same address.

use std::fs::File;
use std::ops::Range;
use std::os::unix::fs::FileExt;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError, Weak};
use std::time::Duration;
use std::{io, mem, thread};

use memmap2::{Mmap, MmapMut, UncheckedAdvice};

use super::lease::Lease;

/// A smaller file is read about as fast.
const MIN_MAPPED_BYTES: u64 = 1 << 20;
/// Each holds a file descriptor, of which a process often has 1,024.
const MAX_MAPPINGS: usize = 256;
/// Reading one byte can bring in pages this far from it.
const FAULT_REACH: usize = 2 << 20;
/// How long a writer may go unnoticed.
const WATCH_INTERVAL: Duration = Duration::from_millis(100);

/// The watching thread runs for as long as this is not empty.
static WATCHED: Mutex<Vec<Weak<Mapping>>> = Mutex::new(Vec::new());

pub(crate) struct Mapping {
    map: Mmap,
    /// `None` once the bytes are a private copy.
    lease: Mutex<Option<Lease>>,
}

impl Mapping {
    /// `None` if the file is better read, or cannot be mapped safely.
    pub(crate) fn new(file: &File) -> Option<Arc<Self>> {
        if file.metadata().ok()?.len() < MIN_MAPPED_BYTES {
            return None;
        }
        let mut watched = lock(&WATCHED);
        if watched.iter().filter(|mapping| mapping.strong_count() > 0).count() >= MAX_MAPPINGS {
            return None;
        }
        let lease = Lease::take(file)?;
        // SAFETY: the lease keeps the file from changing until `detach` has moved the bytes out of it.
        let map = unsafe { Mmap::map(file) }.ok()?;
        if watched.is_empty() {
            thread::Builder::new().name("sinew-leases".into()).spawn(watch).ok()?;
        }
        let mapping = Arc::new(Self { map, lease: Mutex::new(Some(lease)) });
        watched.push(Arc::downgrade(&mapping));
        Some(mapping)
    }

    pub(crate) fn bytes(&self) -> &[u8] {
        &self.map
    }

    /// Copies some of the bytes, without bringing their pages into this process's memory.
    pub(super) fn read_at(&self, start: usize, copy: &mut [u8]) -> io::Result<()> {
        if let Some(lease) = &*lock(&self.lease) {
            return lease.file().read_exact_at(copy, start as u64);
        }
        copy.copy_from_slice(&self.map[start..][..copy.len()]);
        Ok(())
    }

    /// Takes the pages in and around a range out of this process's memory. Reading them brings them back.
    pub(super) fn release(&self, bytes: Range<usize>) {
        let start = bytes.start.saturating_sub(FAULT_REACH);
        let end = bytes.end.saturating_add(FAULT_REACH).min(self.map.len());
        let lease = lock(&self.lease);
        if lease.is_some() {
            // SAFETY: while the lease is held, the pages are the file's, and come back unchanged.
            let _ = unsafe { self.map.unchecked_advise_range(UncheckedAdvice::DontNeed, start, end - start) };
        }
    }

    /// Lets a waiting writer go on, if there is memory for a copy. Says whether the file is still mapped.
    fn make_way(&self) -> bool {
        let mut lease = lock(&self.lease);
        if lease.as_ref().is_some_and(Lease::has_waiting_writer) && self.detach() {
            *lease = None;
        }
        lease.is_some()
    }

    fn detach(&self) -> bool {
        let length = self.map.len();
        let Ok(mut copy) = MmapMut::map_anon(length) else { return false };
        copy.copy_from_slice(&self.map);
        let (from, to) = (copy.as_mut_ptr().cast(), self.map.as_ptr().cast::<libc::c_void>());
        // SAFETY: one step replaces this mapping's own pages with equal ones, so its readers see no change.
        let moved = unsafe { libc::mremap(from, length, length, libc::MREMAP_MAYMOVE | libc::MREMAP_FIXED, to) };
        if moved == libc::MAP_FAILED {
            return false;
        }
        // Its pages are now those that `self.map` unmaps.
        mem::forget(copy);
        true
    }
}

fn watch() {
    loop {
        thread::sleep(WATCH_INTERVAL);
        let mut watched = lock(&WATCHED);
        watched.retain(|mapping| mapping.upgrade().is_some_and(|mapping| mapping.make_way()));
        if watched.is_empty() {
            return;
        }
    }
}

fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}
