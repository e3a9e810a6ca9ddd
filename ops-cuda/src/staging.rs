//! Uploads through pinned memory. The driver may wait for the whole stream before it copies from any other kind.

use std::ptr;
use std::sync::{Mutex, PoisonError};

use cudarc::driver::sys::{self, CUresult};
use sinew_ops_core::Result;

use crate::Cuda;
use crate::driver::{Handle, Status};
use crate::event::Event;

const SEGMENT_BYTES: usize = 4 << 20;
const SEGMENTS: usize = 16;
const ALIGNMENT: usize = 256;
const COPYING: &str = "copying to the GPU";

/// `None` on a host that refuses to pin memory.
pub(crate) struct Staging(Option<Mutex<Ring>>);

/// Segments that are filled in turn, so an upload waits only if all of them are still queued.
struct Ring {
    start: Handle<*mut u8>,
    /// For each segment, the end of the copies from it.
    copied: Vec<Event>,
    segment: usize,
    /// How many bytes of that segment are taken.
    used: usize,
}

impl Staging {
    /// Pins the memory in the current context, for good. Pinning may itself wait for the GPU, so it is done only once.
    pub(crate) fn new() -> Result<Self> {
        let mut start = ptr::null_mut();
        // SAFETY: the pointer is valid.
        match unsafe { sys::cuMemHostAlloc(&mut start, SEGMENTS * SEGMENT_BYTES, 0) } {
            CUresult::CUDA_ERROR_OUT_OF_MEMORY | CUresult::CUDA_ERROR_NOT_SUPPORTED => return Ok(Self(None)),
            status => status.check("pinning memory")?,
        }
        let copied = (0..SEGMENTS).map(|_| Event::new()).collect::<Result<_>>()?;
        Ok(Self(Some(Mutex::new(Ring { start: Handle(start.cast()), copied, segment: 0, used: 0 }))))
    }

    /// Queues a copy of `bytes` bytes. The source has been read when this returns.
    ///
    /// # Safety
    /// Both sides hold that many bytes, and those at `target` may be written.
    pub(crate) unsafe fn upload(&self, gpu: &Cuda, target: u64, source: *const u8, bytes: usize) -> Result<()> {
        let stream = gpu.enter()?;
        let Some(ring) = &self.0 else {
            // SAFETY: the caller vouches for both sides. The driver has read pageable memory by the time it returns.
            return unsafe { sys::cuMemcpyHtoDAsync_v2(target, source.cast(), bytes, stream) }.check(COPYING);
        };
        let mut ring = ring.lock().unwrap_or_else(PoisonError::into_inner);
        for offset in (0..bytes).step_by(SEGMENT_BYTES) {
            let length = SEGMENT_BYTES.min(bytes - offset);
            let staged = ring.reserve(gpu, length)?;
            // SAFETY: the piece lies in both of the caller's sides, and no queued copy reads the reserved bytes.
            unsafe {
                staged.copy_from_nonoverlapping(source.add(offset), length);
                sys::cuMemcpyHtoDAsync_v2(target + offset as u64, staged.cast(), length, stream).check(COPYING)?;
            }
        }
        Ok(())
    }
}

impl Ring {
    /// Room for at most a segment's bytes.
    fn reserve(&mut self, gpu: &Cuda, bytes: usize) -> Result<*mut u8> {
        if self.used + bytes > SEGMENT_BYTES {
            let next = (self.segment + 1) % SEGMENTS;
            self.copied[self.segment].record(gpu)?;
            self.copied[next].wait()?;
            self.segment = next;
            self.used = 0;
        }
        let offset = self.segment * SEGMENT_BYTES + self.used;
        self.used += bytes.next_multiple_of(ALIGNMENT);
        Ok(self.start.0.wrapping_add(offset))
    }
}
