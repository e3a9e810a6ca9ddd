//! Blocks of memory that are reused instead of freed, since fresh pages cost more than most ops on them.

use std::alloc::{self, Layout};
use std::collections::VecDeque;
use std::ptr::NonNull;
use std::sync::{Mutex, MutexGuard, PoisonError};

use super::memcheck;

/// A cache line, and the widest vector.
const ALIGN: usize = 64;
/// Sizes are rounded up to one of this many per doubling.
const CLASSES_PER_DOUBLING: usize = 4;
const CLASSES: usize = usize::BITS as usize * CLASSES_PER_DOUBLING;
/// The most that is ever kept unused.
const MAX_IDLE: usize = 1 << 30;

/// Initialized memory of any content, aligned to a cache line.
pub(super) struct Block {
    allocation: NonNull<u8>,
    class: usize,
    /// The thread that returned it last.
    thread: usize,
}

// SAFETY: a block owns its allocation, as a `Box<[u8]>` does.
unsafe impl Send for Block {}
// SAFETY: as above.
unsafe impl Sync for Block {}

fn class_size(class: usize) -> usize {
    (CLASSES_PER_DOUBLING + class % CLASSES_PER_DOUBLING) << (class / CLASSES_PER_DOUBLING)
}

fn class_of(bytes: usize) -> usize {
    let last = bytes.max(ALIGN) - 1;
    let doublings = (last / CLASSES_PER_DOUBLING).ilog2() as usize;
    doublings * CLASSES_PER_DOUBLING + (last >> doublings) - CLASSES_PER_DOUBLING + 1
}

impl Block {
    /// Aligning by hand lets the allocator return untouched pages instead of clearing them.
    fn layout(class: usize) -> Option<Layout> {
        Layout::from_size_align(class_size(class).checked_add(ALIGN)?, 1).ok()
    }

    fn allocate(class: usize) -> Option<Self> {
        // SAFETY: the layout's size isn't zero.
        let allocation = NonNull::new(unsafe { alloc::alloc_zeroed(Self::layout(class)?) })?;
        let block = Self { allocation, class, thread: 0 };
        #[cfg(target_os = "linux")]
        block.ask_for_huge_pages();
        Some(block)
    }

    #[cfg(target_os = "linux")]
    fn ask_for_huge_pages(&self) {
        use std::ffi::{c_int, c_void};

        const HUGE_PAGE: usize = 2 << 20;
        const MADV_HUGEPAGE: c_int = 14;
        unsafe extern "C" {
            fn madvise(start: *mut c_void, bytes: usize, advice: c_int) -> c_int;
        }

        let skipped = self.start().align_offset(HUGE_PAGE);
        let bytes = class_size(self.class).saturating_sub(skipped) / HUGE_PAGE * HUGE_PAGE;
        if bytes > 0 {
            // SAFETY: the range lies inside the block, and this advice changes no content. A refusal is harmless.
            unsafe { madvise(self.start().add(skipped).cast(), bytes, MADV_HUGEPAGE) };
        }
    }

    fn forbid(&self) {
        memcheck::mark_forbidden(self.allocation.as_ptr(), class_size(self.class) + ALIGN);
    }

    #[inline]
    pub(super) fn start(&self) -> *mut u8 {
        self.allocation.as_ptr().map_addr(|address| address.next_multiple_of(ALIGN))
    }
}

impl Drop for Block {
    fn drop(&mut self) {
        // SAFETY: `allocate` got the allocation with this layout.
        unsafe { alloc::dealloc(self.allocation.as_ptr(), Self::layout(self.class).expect("it was allocated")) }
    }
}

struct Pool {
    /// Unused blocks by class, oldest first, each with the time of its return.
    idle: [VecDeque<(u64, Block)>; CLASSES],
    clock: u64,
    idle_bytes: usize,
    used_bytes: usize,
    peak_bytes: usize,
}

fn pool() -> MutexGuard<'static, Pool> {
    static POOL: Mutex<Pool> = Mutex::new(Pool {
        idle: [const { VecDeque::new() }; CLASSES],
        clock: 0,
        idle_bytes: 0,
        used_bytes: 0,
        peak_bytes: 0,
    });
    POOL.lock().unwrap_or_else(PoisonError::into_inner)
}

impl Pool {
    fn shrink_to(&mut self, bytes: usize) {
        while self.idle_bytes > bytes {
            let oldest = self.idle.iter_mut().filter(|blocks| !blocks.is_empty()).min_by_key(|blocks| blocks[0].0);
            let Some((_, block)) = oldest.and_then(VecDeque::pop_front) else { return };
            self.idle_bytes -= class_size(block.class);
        }
    }

    fn allocate(&mut self, class: usize) -> Option<Block> {
        // Sizes that keep changing must not pile up: all blocks together stay within 1.5 times the most ever used.
        let used = self.used_bytes + class_size(class);
        let peak = self.peak_bytes.max(used);
        self.shrink_to(peak - used + peak / 2 + (4 << 20));
        Block::allocate(class).or_else(|| {
            self.shrink_to(0);
            Block::allocate(class)
        })
    }
}

/// A number that no other running thread has.
fn this_thread() -> usize {
    thread_local!(static MARK: u8 = const { 0 });
    MARK.with(|mark| std::ptr::from_ref(mark).addr())
}

/// The block that this thread returned last is likeliest to be in its cache, and not in that of another core.
fn warmest(blocks: &mut VecDeque<(u64, Block)>) -> Option<(u64, Block)> {
    let thread = this_thread();
    match blocks.iter().rev().take(64).position(|(_, block)| block.thread == thread) {
        None | Some(0) => blocks.pop_back(),
        Some(from_back) => blocks.remove(blocks.len() - 1 - from_back),
    }
}

/// A block of at least `bytes`.
pub(super) fn take(bytes: usize) -> Option<Block> {
    let class = class_of(Some(bytes).filter(|&bytes| bytes <= isize::MAX as usize / 4)?);
    let mut pool = pool();
    let block = match pool.idle[class..class + 3].iter_mut().find_map(warmest) {
        Some((_, block)) => {
            pool.idle_bytes -= class_size(block.class);
            block
        }
        None => pool.allocate(class)?,
    };
    pool.used_bytes += class_size(block.class);
    pool.peak_bytes = pool.peak_bytes.max(pool.used_bytes);
    block.forbid();
    memcheck::mark_unwritten(block.start(), bytes);
    Some(block)
}

pub(super) fn give_back(mut block: Block) {
    block.forbid();
    block.thread = this_thread();
    let (mut pool, class) = (pool(), block.class);
    pool.used_bytes -= class_size(class);
    if class_size(class) <= MAX_IDLE {
        pool.clock += 1;
        pool.idle_bytes += class_size(class);
        let now = pool.clock;
        pool.idle[class].push_back((now, block));
        pool.shrink_to(MAX_IDLE);
    }
}

/// Frees the memory that is kept for reuse: at most 1 GiB, and at most 1.5 times what tensors ever held at once.
pub fn release_buffers() {
    let mut pool = pool();
    pool.idle.fill_with(VecDeque::new);
    (pool.idle_bytes, pool.peak_bytes) = (0, pool.used_bytes);
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_size_gets_the_smallest_class_that_holds_it() {
        for bytes in (65..5000).chain([1 << 20, (1 << 20) + 1, 3 << 28]) {
            let class = class_of(bytes);
            assert!(class_size(class - 1) < bytes && bytes <= class_size(class), "{bytes}");
        }
    }
}
