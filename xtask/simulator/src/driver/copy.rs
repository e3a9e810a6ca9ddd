//! Copies to and from host memory, and memsets.

use super::{Driver, Work, in_context, wait, with_context};
use crate::ffi::{Handle, status};
use crate::status::{Code, INVALID_VALUE, Result, refuse, require};

impl Driver {
    /// The device that holds a range, which must lie in one allocation.
    fn holder(&self, address: u64, len: usize, current: usize) -> Result<usize> {
        let holder = self.memory.owner(address, len).or((len == 0).then_some(current));
        holder.ok_or_else(|| refuse(INVALID_VALUE, format_args!("{len} bytes at {address:#x} are in no allocation")))
    }

    fn check_host(&mut self, host: u64, len: usize, stream: Handle) -> Result {
        require!(len == 0 || host != 0 && host >> 56 == 0, INVALID_VALUE, "{host:#x} is not host memory");
        // A real graph would keep the host's address, and follow it at each launch.
        self.forbid_capture_of(stream, "a copy with host memory")
    }
}

/// Pinned memory is read as late as it may be. Pageable memory is read at once, but only after a wait for the stream.
#[unsafe(no_mangle)]
unsafe extern "C" fn cuMemcpyHtoDAsync_v2(to: u64, from: usize, len: usize, stream: Handle) -> Code {
    // SAFETY: the caller's buffer holds `len` bytes. Only pinned memory, which is never freed, is read after the call.
    let source = move || if len == 0 { &[] } else { unsafe { std::slice::from_raw_parts(from as *const u8, len) } };
    status(|| {
        let (holder, is_pinned, end) = with_context(|driver, device| {
            driver.check_host(from as u64, len, stream)?;
            let is_pinned = driver.pinned.iter().any(|range| range.start <= from && from + len <= range.end);
            Ok((driver.holder(to, len, device)?, is_pinned, driver.end_of(stream)?))
        })?;
        let staged = if is_pinned { None } else { wait(end).map(|()| Some(source().to_vec()))? };
        let copy = Work::task(move |memory, _| {
            memory.bytes(holder, to, len).map(|to| to.copy_from_slice(staged.as_deref().unwrap_or_else(|| source())))
        });
        with_context(|driver, _| driver.submit(stream, copy))
    })
}

#[unsafe(no_mangle)]
unsafe extern "C" fn cuMemcpyDtoHAsync_v2(to: *mut u8, from: u64, len: usize, stream: Handle) -> Code {
    status(|| {
        let (holder, end) = with_context(|driver, device| {
            driver.check_host(to as u64, len, stream)?;
            Ok((driver.holder(from, len, device)?, driver.end_of(stream)?))
        })?;
        wait(end)?;
        with_context(|driver, _| {
            let bytes = driver.memory.bytes(holder, from, len).map_err(|fault| refuse(INVALID_VALUE, fault.message))?;
            // SAFETY: the caller's buffer holds `len` bytes.
            unsafe { to.copy_from_nonoverlapping(bytes.as_ptr(), len) };
            Ok(())
        })
    })
}

#[unsafe(no_mangle)]
extern "C" fn cuMemsetD8Async(to: u64, value: u8, len: usize, stream: Handle) -> Code {
    in_context(|driver, device| {
        let holder = driver.holder(to, len, device)?;
        driver.submit(stream, Work::task(move |memory, _| memory.bytes(holder, to, len).map(|to| to.fill(value))))
    })
}
