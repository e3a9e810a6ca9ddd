//! Copies and memsets. Only page-locked host memory is read and written in stream order.

use super::stream::synchronise;
use super::{Driver, NodeKind, Work, in_context, with_context};
use crate::ffi::{Handle, status};
use crate::memory::Memory;
use crate::status::{Code, INVALID_VALUE, Result, refuse, require};

impl Driver {
    /// The device that can reach a range, which must lie in one allocation.
    fn holder(&self, address: u64, len: usize, current: usize) -> Result<usize> {
        let pinned = || self.memory.pinned(address)?.locate(address, len as u64).ok().map(|_| current);
        let holder = self.memory.owner(address, len).or_else(pinned).or((len == 0).then_some(current));
        holder.ok_or_else(|| refuse(INVALID_VALUE, format_args!("{len} bytes at {address:#x} are in no allocation")))
    }

    fn copy(&mut self, to: u64, from: u64, len: usize, stream: Handle, device: usize) -> Result {
        let (writer, reader) = (self.holder(to, len, device)?, self.holder(from, len, device)?);
        require!(to.abs_diff(from) >= len as u64, INVALID_VALUE, "a copy's source and destination overlap");
        let copy = Work::task(NodeKind::Copy, move |memory, _| {
            let bytes = memory.bytes(reader, from, len)?.to_vec();
            memory.bytes(writer, to, len).map(|target| target.copy_from_slice(&bytes))
        });
        let stream = self.any_stream(stream, device)?;
        self.submit(stream, copy)
    }

    fn check_pageable(&mut self, host: u64, len: usize, stream: Handle) -> Result {
        require!(len == 0 || host != 0 && host >> 56 == 0, INVALID_VALUE, "{host:#x} is not host memory");
        // A real graph would keep the host's address, and follow it at each launch.
        self.forbid_capture_of(stream, "a copy with pageable memory")
    }
}

fn finish(stream: Handle) -> Result {
    synchronise(|driver, device| driver.any_stream(stream, device).and_then(|stream| Ok(vec![driver.end_of(stream)?])))
}

/// Waits for the legacy stream, if the call that has just used it succeeded.
fn and_finish(code: Code) -> Code {
    if code == 0 { status(|| finish(0)) } else { code }
}

#[unsafe(no_mangle)]
unsafe extern "C" fn cuMemcpyHtoDAsync_v2(to: u64, from: *const u8, len: usize, stream: Handle) -> Code {
    in_context(|driver, device| {
        if driver.memory.pinned(from as u64).is_some() {
            return driver.copy(to, from as u64, len, stream, device);
        }
        let (writer, stream) = (driver.holder(to, len, device)?, driver.any_stream(stream, device)?);
        driver.check_pageable(from as u64, len, stream)?;
        // SAFETY: the caller's buffer holds `len` bytes.
        let staged = if len == 0 { &[] } else { unsafe { std::slice::from_raw_parts(from, len) } }.to_vec();
        let copy =
            move |memory: &mut Memory, _| memory.bytes(writer, to, len).map(|target| target.copy_from_slice(&staged));
        driver.submit(stream, Work::task(NodeKind::Copy, copy))
    })
}

#[unsafe(no_mangle)]
unsafe extern "C" fn cuMemcpyDtoHAsync_v2(to: *mut u8, from: u64, len: usize, stream: Handle) -> Code {
    status(|| {
        let reader = with_context(|driver, device| {
            if driver.memory.pinned(to as u64).is_some() {
                return driver.copy(to as u64, from, len, stream, device).map(|()| None);
            }
            let stream = driver.any_stream(stream, device)?;
            driver.check_pageable(to as u64, len, stream)?;
            // This takes the copy's place in the stream's order.
            driver.submit(stream, Work::task(NodeKind::Copy, |_, _| Ok(())))?;
            driver.holder(from, len, device).map(Some)
        })?;
        let Some(reader) = reader else { return Ok(()) };
        finish(stream)?;
        with_context(|driver, _| {
            let bytes = driver.memory.bytes(reader, from, len).map_err(|fault| refuse(INVALID_VALUE, fault.message))?;
            // SAFETY: the caller's buffer holds `len` bytes.
            unsafe { to.copy_from_nonoverlapping(bytes.as_ptr(), len) };
            Ok(())
        })
    })
}

#[unsafe(no_mangle)]
extern "C" fn cuMemcpyDtoDAsync_v2(to: u64, from: u64, len: usize, stream: Handle) -> Code {
    in_context(|driver, device| driver.copy(to, from, len, stream, device))
}

#[unsafe(no_mangle)]
unsafe extern "C" fn cuMemcpyHtoD_v2(to: u64, from: *const u8, len: usize) -> Code {
    // SAFETY: the caller's buffer holds `len` bytes.
    and_finish(unsafe { cuMemcpyHtoDAsync_v2(to, from, len, 0) })
}

#[unsafe(no_mangle)]
unsafe extern "C" fn cuMemcpyDtoH_v2(to: *mut u8, from: u64, len: usize) -> Code {
    // SAFETY: the caller's buffer holds `len` bytes.
    and_finish(unsafe { cuMemcpyDtoHAsync_v2(to, from, len, 0) })
}

#[unsafe(no_mangle)]
extern "C" fn cuMemcpyDtoD_v2(to: u64, from: u64, len: usize) -> Code {
    cuMemcpyDtoDAsync_v2(to, from, len, 0)
}

fn set<const N: usize>(to: u64, value: [u8; N], count: usize, stream: Handle) -> Code {
    in_context(|driver, device| {
        require!(to.is_multiple_of(N as u64), INVALID_VALUE, "{to:#x} is not aligned to {N} bytes");
        let len = count.saturating_mul(N);
        let (writer, stream) = (driver.holder(to, len, device)?, driver.any_stream(stream, device)?);
        let set = Work::task(NodeKind::Set, move |memory, _| {
            memory.bytes(writer, to, len).map(|bytes| bytes.as_chunks_mut().0.fill(value))
        });
        driver.submit(stream, set)
    })
}

macro_rules! memsets {
    ($($ty:ty: $in_order:ident, $on_legacy_stream:ident;)*) => {$(
        #[unsafe(no_mangle)]
        extern "C" fn $in_order(to: u64, value: $ty, count: usize, stream: Handle) -> Code {
            set(to, value.to_le_bytes(), count, stream)
        }

        #[unsafe(no_mangle)]
        extern "C" fn $on_legacy_stream(to: u64, value: $ty, count: usize) -> Code {
            set(to, value.to_le_bytes(), count, 0)
        }
    )*};
}

memsets! {
    u8: cuMemsetD8Async, cuMemsetD8_v2;
    u16: cuMemsetD16Async, cuMemsetD16_v2;
    u32: cuMemsetD32Async, cuMemsetD32_v2;
}
