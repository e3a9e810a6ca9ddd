//! One allocation, in one of a few sizes.

use std::alloc::{self, Layout};
use std::ptr::NonNull;

use crate::toolkit::memcheck;

/// A cache line, and the widest vector.
const ALIGN: usize = 64;
/// Sizes are rounded up to one of this many per doubling.
const CLASSES_PER_DOUBLING: usize = 4;
pub(super) const CLASSES: usize = usize::BITS as usize * CLASSES_PER_DOUBLING;

/// Initialized memory of any content, aligned to a cache line.
pub(in crate::toolkit) struct Block {
    allocation: NonNull<u8>,
    pub(super) class: usize,
    /// The thread that returned it last.
    pub(super) thread: usize,
}

// SAFETY: a block owns its allocation, as a `Box<[u8]>` does.
unsafe impl Send for Block {}
// SAFETY: as above.
unsafe impl Sync for Block {}

pub(super) fn class_size(class: usize) -> usize {
    (CLASSES_PER_DOUBLING + class % CLASSES_PER_DOUBLING) << (class / CLASSES_PER_DOUBLING)
}

pub(super) fn class_of(bytes: usize) -> usize {
    let last = bytes.max(ALIGN) - 1;
    let doublings = (last / CLASSES_PER_DOUBLING).ilog2() as usize;
    doublings * CLASSES_PER_DOUBLING + (last >> doublings) - CLASSES_PER_DOUBLING + 1
}

impl Block {
    /// Aligning by hand lets the allocator return untouched pages instead of clearing them.
    fn layout(class: usize) -> Option<Layout> {
        Layout::from_size_align(class_size(class).checked_add(ALIGN)?, 1).ok()
    }

    pub(super) fn allocate(class: usize) -> Option<Self> {
        // SAFETY: the layout's size isn't zero.
        let allocation = NonNull::new(unsafe { alloc::alloc_zeroed(Self::layout(class)?) })?;
        let block = Self { allocation, class, thread: 0 };
        // SAFETY: this advice changes no content.
        #[cfg(target_os = "linux")]
        unsafe {
            block.advise(libc::MADV_HUGEPAGE, 2 << 20);
        }
        Some(block)
    }

    /// Frees the block, and its pages too, which an allocator would keep for later requests.
    pub(super) fn return_to_system(self) {
        // SAFETY: nothing reads the block again.
        #[cfg(target_os = "linux")]
        unsafe {
            self.advise(libc::MADV_DONTNEED, libc::sysconf(libc::_SC_PAGESIZE) as usize);
        }
    }

    /// Gives `advice` about the whole pages inside the block. A refusal is harmless.
    ///
    /// # Safety
    /// If the advice changes the content, nothing may rely on that content.
    #[cfg(target_os = "linux")]
    unsafe fn advise(&self, advice: libc::c_int, page: usize) {
        let skipped = self.start().align_offset(page);
        let bytes = class_size(self.class).saturating_sub(skipped) / page * page;
        if bytes > 0 {
            // SAFETY: the range lies inside the block.
            unsafe { libc::madvise(self.start().add(skipped).cast(), bytes, advice) };
        }
    }

    pub(super) fn forbid(&self) {
        memcheck::mark_forbidden(self.allocation.as_ptr(), class_size(self.class) + ALIGN);
    }

    #[inline]
    pub(in crate::toolkit) fn start(&self) -> *mut u8 {
        self.allocation.as_ptr().map_addr(|address| address.next_multiple_of(ALIGN))
    }
}

impl Drop for Block {
    fn drop(&mut self) {
        // SAFETY: `allocate` got the allocation with this layout.
        unsafe { alloc::dealloc(self.allocation.as_ptr(), Self::layout(self.class).expect("it was allocated")) }
    }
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
