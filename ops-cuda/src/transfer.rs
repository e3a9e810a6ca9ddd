//! Copies between the host and a card.

use std::ops::Range;
use std::sync::atomic::Ordering::Relaxed;

use cudarc::driver::sys;
use sinew_ops_core::internal::{Memory, Slice, Storage};
use sinew_ops_core::{DType, Element, Error, Result, with_dtype};

use crate::driver::Status;
use crate::toolkit::faults;
use crate::toolkit::memory::Buffer;
use crate::{Cuda, replay};

pub(crate) fn upload(gpu: &'static Cuda, host: &dyn Memory) -> Result<Storage> {
    let (dtype, count) = (host.dtype(), host.count());
    let source = host.host().and_then(|elements| Some((elements, elements.address(dtype, 0..count)?)));
    let (elements, source) = source.ok_or_else(|| Error::invalid("only host memory can be uploaded"))?;
    let mut buffer = Buffer::for_upload(gpu, dtype, count)?;
    buffer.highest = highest(elements, dtype);
    if count > 0 {
        gpu.counters.uploads.fetch_add(1, Relaxed);
        // SAFETY: both sides hold that many bytes, and the buffer is new.
        unsafe { gpu.staging.upload(gpu, buffer.address(), source.cast(), count * dtype.size())? };
    }
    Ok(Storage::new(buffer))
}

/// The greatest entry of what may be an index. A negative one wraps to a huge one.
fn highest(elements: Slice<'_>, dtype: DType) -> Option<u64> {
    fn of<T: Element>(elements: Slice<'_>) -> Option<u64> {
        elements.typed::<T>()?.iter().map(|&entry| u64::from_scalar(entry.into())).max()
    }
    if dtype.is_integer() && dtype.size() >= 4 { with_dtype!(dtype, T => of::<T>(elements)) } else { None }
}

pub(crate) fn download(gpu: &'static Cuda, storage: &Storage, range: Range<usize>) -> Result<Storage> {
    let (buffer, dtype) = (Buffer::of(gpu, storage)?, storage.memory().dtype());
    if range.start > range.end || range.end > storage.memory().count() {
        return Err(Error::argument("download", "elements", "a range inside the storage", range));
    }
    let source = buffer.address() + (range.start * dtype.size()) as u64;
    let host = match dtype {
        // A faulty kernel must not be able to make an invalid `bool`.
        DType::Bool => {
            Storage::new(read::<u8>(gpu, source, range.len())?.iter().map(|&byte| byte != 0).collect::<Vec<_>>())
        }
        _ => with_dtype!(dtype, T => Storage::new(read::<T>(gpu, source, range.len())?)),
    };
    faults::raise(gpu, buffer.origin.as_ref())?;
    Ok(host)
}

/// Waits for the card, and copies `count` numbers from `source`. `T` isn't `bool`.
pub(crate) fn read<T: Element>(gpu: &Cuda, source: u64, count: usize) -> Result<Vec<T>> {
    replay::expect_not_recording()?;
    let (mut elements, bytes) = (Vec::new(), count * size_of::<T>());
    elements.try_reserve_exact(count).map_err(|_| Error::out_of_memory("cpu", bytes))?;
    elements.resize(count, T::default());
    if count > 0 {
        gpu.counters.downloads.fetch_add(1, Relaxed);
        // SAFETY: the vector holds that many bytes, any bits are a number, and we wait for the copy below.
        unsafe { sys::cuMemcpyDtoHAsync_v2(elements.as_mut_ptr().cast(), source, bytes, gpu.enter()?) }
            .check("copying from the card")?;
    }
    wait(gpu).map(|()| elements)
}

pub(crate) fn wait(gpu: &Cuda) -> Result<()> {
    replay::expect_not_recording()?;
    // SAFETY: the stream lives as long as the process.
    unsafe { sys::cuStreamSynchronize(gpu.enter()?) }.check("waiting for the card")
}
