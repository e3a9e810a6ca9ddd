//! Memory on a card. It is used again in the order of the stream, so memory that a queued kernel still reads may be
//! dropped.

use std::any::Any;
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;

use sinew_ops_core::extend::Meta;
use sinew_ops_core::internal::{Layout, Memory, Storage, Stored};
use sinew_ops_core::{DType, Error, Result, Tensor};

use super::faults::Origin;
use crate::open::lasting;
use crate::{Cuda, replay};

pub(crate) struct Allocation {
    gpu: &'static Cuda,
    pub(crate) address: u64,
    pub(crate) bytes: usize,
}

impl Allocation {
    pub(crate) fn new(gpu: &'static Cuda, bytes: usize) -> Result<Self> {
        let address = if bytes == 0 { 0 } else { gpu.allocator.allocate(gpu, bytes)? };
        gpu.counters.live_bytes.fetch_add(bytes, Relaxed);
        Ok(Self { gpu, address, bytes })
    }
}

impl Drop for Allocation {
    fn drop(&mut self) {
        self.gpu.counters.live_bytes.fetch_sub(self.bytes, Relaxed);
        if self.bytes > 0 {
            // SAFETY: the memory is ours, and all work on it is queued already.
            _ = unsafe { self.gpu.allocator.free(self.gpu, self.address, self.bytes) };
        }
    }
}

/// The elements of a tensor.
pub(crate) struct Buffer {
    /// A graph shares the memory that was taken while it was recorded.
    allocation: Arc<Allocation>,
    dtype: DType,
    count: usize,
    /// The greatest of the integers that the host uploaded, for as long as they are unchanged.
    pub(crate) highest: Option<u64>,
    /// `None` if no bad value can have gone into the elements.
    pub(crate) origin: Option<Origin>,
}

impl Buffer {
    fn new(gpu: &'static Cuda, dtype: DType, count: usize, upload: bool) -> Result<Self> {
        let bytes = count.saturating_mul(dtype.size());
        let allocation = match replay::recorded_memory(gpu, bytes, upload)? {
            Some(allocation) => allocation,
            None => Arc::new(Allocation::new(gpu, bytes)?),
        };
        let origin = if upload { None } else { Origin::here(gpu) };
        Ok(Self { allocation, dtype, count, highest: None, origin })
    }

    pub(crate) fn for_upload(gpu: &'static Cuda, dtype: DType, count: usize) -> Result<Self> {
        Self::new(gpu, dtype, count, true)
    }

    pub(crate) fn of<'a>(gpu: &Cuda, storage: &'a Storage) -> Result<&'a Self> {
        let buffer = (storage.memory() as &dyn Any).downcast_ref::<Self>();
        let own = buffer.filter(|buffer| buffer.allocation.gpu.index == gpu.index);
        own.ok_or_else(|| Error::invalid(format_args!("{}: a kernel was given another device's memory", gpu.name)))
    }

    pub(crate) fn address(&self) -> u64 {
        self.allocation.address
    }
}

impl Memory for Buffer {
    fn dtype(&self) -> DType {
        self.dtype
    }

    fn count(&self) -> usize {
        self.count
    }
}

/// # Memory for kernels
impl Cuda {
    /// A row-major tensor on this card, whose elements are unspecified until a kernel writes them.
    pub fn empty(&'static self, meta: &Meta) -> Result<Tensor> {
        self.empty_strided(meta, Layout::row_major(&meta.shape))
    }

    /// Like [`empty`](Self::empty), in another layout.
    pub(crate) fn empty_strided(&'static self, meta: &Meta, layout: Layout) -> Result<Tensor> {
        let buffer = Buffer::new(self, meta.dtype, layout.end(&meta.shape), false)?;
        Tensor::from_storage(meta.with_device(self.device()), Storage::new(buffer), layout)
    }

    /// The address of a tensor's first element on this card. New memory is aligned to 256 bytes, but views aren't.
    pub fn address(&self, x: &Tensor) -> Result<u64> {
        let Stored { storage, layout } = x.stored()?;
        let buffer = Buffer::of(self, storage)?;
        // Every kernel and library call gets its addresses here.
        if let Some(origin) = &buffer.origin {
            origin.inherit(lasting(self))?;
        }
        Ok(buffer.address() + (layout.offset * x.dtype().size()) as u64)
    }

    /// Whether a kernel may write over `x`, which is so if nothing shares its memory. Ask before each such write.
    pub fn claim(&self, x: &mut Tensor) -> bool {
        let buffer = x.memory_mut().and_then(|memory| (memory as &mut dyn Any).downcast_mut::<Buffer>());
        // A graph shares its memory too: it doesn't repeat an upload, so a replay would find that changed.
        let Some(buffer) = buffer.filter(|buffer| Arc::strong_count(&buffer.allocation) == 1) else { return false };
        if buffer.origin.as_ref().is_some_and(|origin| origin.inherit(lasting(self)).is_err()) {
            return false;
        }
        buffer.highest = None;
        buffer.origin = Origin::here(self);
        true
    }
}
