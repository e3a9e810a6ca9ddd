//! Making streams, and waiting for them.

use super::queue::{Mark, Stream, wait};
use super::{Driver, in_context, with_context};
use crate::ffi::{Handle, Out, put, status};
use crate::status::{Code, INVALID_HANDLE, INVALID_VALUE, NOT_READY, Result, require};

/// Waits for the marks that `choose` gives.
pub(super) fn synchronise(choose: impl FnOnce(&mut Driver, usize) -> Result<Vec<Mark>>) -> Result {
    let (marks, device) = with_context(|driver, device| Ok((choose(driver, device)?, device)))?;
    wait(&marks, device)
}

impl Driver {
    /// Says that unfinished work is not ready, and only then runs it, so that a caller sees both answers.
    pub(super) fn poll(&mut self, mark: Mark) -> Result {
        if self.reached(mark) {
            return Ok(());
        }
        self.advance(mark);
        Err(NOT_READY)
    }

    fn end_to_wait_for(&mut self, stream: Handle, device: usize, call: &str) -> Result<Mark> {
        let stream = self.any_stream(stream, device)?;
        self.forbid_capture_of(stream, call)?;
        self.forbid_unsafe_call(call)?;
        self.end_of(stream)
    }
}

#[unsafe(no_mangle)]
extern "C" fn cuStreamCreate(stream: Out<Handle>, flags: u32) -> Code {
    in_context(|driver, device| {
        require!(flags <= 1, INVALID_VALUE, "unknown stream flags {flags:#x}");
        put(stream, driver.streams.add(Stream::new(device, flags == 0)))
    })
}

#[unsafe(no_mangle)]
extern "C" fn cuStreamCreateWithPriority(stream: Out<Handle>, flags: u32, _priority: i32) -> Code {
    cuStreamCreate(stream, flags)
}

#[unsafe(no_mangle)]
extern "C" fn cuStreamDestroy_v2(handle: Handle) -> Code {
    in_context(|driver, device| {
        require!(
            driver.any_stream(handle, device)? == handle,
            INVALID_HANDLE,
            "the default stream cannot be destroyed"
        );
        driver.abandon_capture(handle);
        let end = driver.end_of(handle)?;
        driver.streams.get(handle)?.destroyed = true;
        if driver.advance(end) {
            driver.streams.remove(handle)?;
        }
        Ok(())
    })
}

#[unsafe(no_mangle)]
extern "C" fn cuStreamSynchronize(stream: Handle) -> Code {
    status(|| synchronise(|driver, device| Ok(vec![driver.end_to_wait_for(stream, device, "cuStreamSynchronize")?])))
}

#[unsafe(no_mangle)]
extern "C" fn cuStreamQuery(stream: Handle) -> Code {
    in_context(|driver, device| {
        let end = driver.end_to_wait_for(stream, device, "cuStreamQuery")?;
        driver.poll(end)
    })
}

#[unsafe(no_mangle)]
extern "C" fn cuCtxSynchronize() -> Code {
    status(|| {
        synchronise(|driver, device| {
            driver.forbid_captures_on(device, "cuCtxSynchronize")?;
            Ok(driver.ends(|_, stream| stream.device == device))
        })
    })
}
