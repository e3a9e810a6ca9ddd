//! Taking memory from the driver, and keeping what is freed for the next tensor of its size.
//!
//! All work is on one stream, so whatever next writes a freed block runs after all that read it.

use std::collections::HashMap;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Mutex, MutexGuard, PoisonError};
use std::{env, mem};

use cudarc::driver::sys::{self, CUdevice, CUdevice_attribute, CUmemPool_attribute, CUresult};
use sinew_ops_core::{Error, Result};

use crate::Cuda;
use crate::driver::{Status, written};

/// When a generation of the free list has more bytes or blocks than this, the one before it goes back to the driver.
const MOST_BYTES: usize = 512 << 20;
const MOST_BLOCKS: usize = 4096;

pub(crate) struct Allocator {
    /// Whether the driver has a stream-ordered pool. Some virtual GPUs and Windows' TCC mode have none.
    has_pool: bool,
    /// `None` lets a memory checker see each allocation.
    free_list: Option<Mutex<FreeList>>,
}

/// Sizes that are not asked for again grow old and leave, so ragged batches don't fill the GPU.
#[derive(Default)]
struct FreeList {
    young: Generation,
    old: Generation,
}

#[derive(Default)]
struct Generation {
    /// The addresses of each size.
    blocks: HashMap<usize, Vec<u64>>,
    count: usize,
    bytes: usize,
}

impl Generation {
    fn take(&mut self, bytes: usize) -> Option<u64> {
        let address = self.blocks.get_mut(&bytes)?.pop()?;
        self.count -= 1;
        self.bytes -= bytes;
        Some(address)
    }

    fn put(&mut self, address: u64, bytes: usize) {
        self.blocks.entry(bytes).or_default().push(address);
        self.count += 1;
        self.bytes += bytes;
    }

    fn is_full(&self) -> bool {
        self.bytes > MOST_BYTES || self.count.max(self.blocks.len()) > MOST_BLOCKS
    }

    fn into_addresses(self) -> impl Iterator<Item = u64> {
        self.blocks.into_values().flatten()
    }
}

impl Allocator {
    pub(crate) fn new(card: CUdevice) -> Result<Self> {
        let pools = CUdevice_attribute::CU_DEVICE_ATTRIBUTE_MEMORY_POOLS_SUPPORTED;
        // SAFETY: the call writes its answer.
        let has_pool =
            unsafe { written("asking about the GPU", |to| sys::cuDeviceGetAttribute(to, pools, card)) }? != 0;
        if has_pool {
            // By default the pool hands freed memory back to the system at every read.
            let threshold = CUmemPool_attribute::CU_MEMPOOL_ATTR_RELEASE_THRESHOLD;
            let mut keep_all = u64::MAX;
            // SAFETY: the first call writes the pool, and the threshold is the u64 that it should be.
            unsafe {
                let pool = written("finding the pool", |pool| sys::cuDeviceGetDefaultMemPool(pool, card))?;
                sys::cuMemPoolSetAttribute(pool, threshold, (&raw mut keep_all).cast()).check("setting up the pool")?;
            }
        }
        let keeps = env::var_os("SINEW_CUDA_FREE_LIST").is_none_or(|value| value != "0");
        Ok(Self { has_pool, free_list: keeps.then(Mutex::default) })
    }

    /// The address of `bytes` bytes, which are more than none.
    pub(crate) fn allocate(&self, gpu: &Cuda, bytes: usize) -> Result<u64> {
        let kept = self.free_list().and_then(|mut list| list.young.take(bytes).or_else(|| list.old.take(bytes)));
        if let Some(address) = kept {
            return Ok(address);
        }
        if let Some(address) = self.ask_driver(gpu, bytes)? {
            return Ok(address);
        }
        let FreeList { young, old } = self.free_list().map(|mut list| mem::take(&mut *list)).unwrap_or_default();
        self.give_back(gpu, young.into_addresses().chain(old.into_addresses()))?;
        self.ask_driver(gpu, bytes)?.ok_or_else(|| Error::out_of_memory(&gpu.name, bytes))
    }

    /// # Safety
    /// The block came from [`allocate`](Self::allocate), and all work on it is queued already.
    pub(crate) unsafe fn free(&self, gpu: &Cuda, address: u64, bytes: usize) -> Result<()> {
        let Some(mut list) = self.free_list().filter(|_| bytes <= MOST_BYTES) else {
            return self.give_back(gpu, [address]);
        };
        list.young.put(address, bytes);
        if !list.young.is_full() {
            return Ok(());
        }
        let aged = mem::take(&mut list.young);
        let stale = mem::replace(&mut list.old, aged);
        drop(list);
        self.give_back(gpu, stale.into_addresses())
    }

    fn free_list(&self) -> Option<MutexGuard<'_, FreeList>> {
        self.free_list.as_ref().map(|list| list.lock().unwrap_or_else(PoisonError::into_inner))
    }

    /// `None` if the GPU is full.
    fn ask_driver(&self, gpu: &Cuda, bytes: usize) -> Result<Option<u64>> {
        let stream = gpu.enter()?;
        let mut address = 0;
        gpu.counters.allocations.fetch_add(1, Relaxed);
        // SAFETY: the pointer is valid, and the stream lives as long as the process.
        let status = unsafe {
            match self.has_pool {
                true => sys::cuMemAllocAsync(&mut address, bytes, stream),
                false => sys::cuMemAlloc_v2(&mut address, bytes),
            }
        };
        match status {
            CUresult::CUDA_ERROR_OUT_OF_MEMORY => Ok(None),
            status => status.check("allocating").map(|()| Some(address)),
        }
    }

    fn give_back(&self, gpu: &Cuda, addresses: impl IntoIterator<Item = u64>) -> Result<()> {
        let stream = gpu.enter()?;
        // SAFETY: the blocks are ours, and all work on them is queued on this stream. Without a pool we wait for it.
        unsafe {
            if self.has_pool {
                return addresses.into_iter().try_for_each(|at| sys::cuMemFreeAsync(at, stream).check("freeing"));
            }
            sys::cuStreamSynchronize(stream).check("freeing")?;
            addresses.into_iter().try_for_each(|at| sys::cuMemFree_v2(at).check("freeing"))
        }
    }
}
