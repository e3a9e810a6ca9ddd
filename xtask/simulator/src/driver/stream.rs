//! Making streams, and waiting for them.

use super::queue::{Stream, wait};
use super::{in_context, with_context};
use crate::ffi::{Handle, Out, put, status};
use crate::status::{Code, NOT_SUPPORTED, require};

#[unsafe(no_mangle)]
extern "C" fn cuStreamCreate(stream: Out<Handle>, flags: u32) -> Code {
    const NON_BLOCKING: u32 = 1;
    in_context(|driver, device| {
        require!(flags == NON_BLOCKING, NOT_SUPPORTED, "stream flags {flags:#x} are not simulated");
        put(stream, driver.streams.add(Stream::new(device)))
    })
}

/// A stream whose work waits for another rank stays, but its handle is of no more use.
#[unsafe(no_mangle)]
extern "C" fn cuStreamDestroy_v2(stream: Handle) -> Code {
    in_context(|driver, _| {
        let end = driver.end_of(stream)?;
        driver.stream(stream)?.destroyed = true;
        if driver.advance(end) {
            driver.streams.remove(stream)?;
        }
        Ok(())
    })
}

#[unsafe(no_mangle)]
extern "C" fn cuStreamSynchronize(stream: Handle) -> Code {
    status(|| {
        let end = with_context(|driver, _| {
            driver.forbid_capture_of(stream, "cuStreamSynchronize")?;
            driver.end_of(stream)
        });
        wait(end?)
    })
}
