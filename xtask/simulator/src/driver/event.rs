//! Events, which mark a point in a stream.

use super::{in_context, initialised, wait, with_context};
use crate::ffi::{Handle, Out, put, status};
use crate::status::{Code, NOT_READY, NOT_SUPPORTED, require};

#[unsafe(no_mangle)]
extern "C" fn cuEventCreate(event: Out<Handle>, flags: u32) -> Code {
    const DISABLE_TIMING: u32 = 2;
    in_context(|driver, _| {
        require!(flags == DISABLE_TIMING, NOT_SUPPORTED, "event flags {flags:#x} are not simulated");
        put(event, driver.events.add(None))
    })
}

#[unsafe(no_mangle)]
extern "C" fn cuEventRecord(event: Handle, stream: Handle) -> Code {
    in_context(|driver, device| {
        driver.stream_on(device, stream)?;
        driver.forbid_capture_of(stream, "cuEventRecord")?;
        *driver.events.get(event)? = Some(driver.end_of(stream)?);
        Ok(())
    })
}

#[unsafe(no_mangle)]
extern "C" fn cuEventQuery(event: Handle) -> Code {
    in_context(|driver, _| {
        let mark = *driver.events.get(event)?;
        if mark.is_none_or(|mark| driver.advance(mark)) { Ok(()) } else { Err(NOT_READY) }
    })
}

#[unsafe(no_mangle)]
extern "C" fn cuEventSynchronize(event: Handle) -> Code {
    status(|| with_context(|driver, _| driver.events.get(event).copied())?.map_or(Ok(()), wait))
}

#[unsafe(no_mangle)]
extern "C" fn cuEventDestroy_v2(event: Handle) -> Code {
    initialised(|driver| driver.events.remove(event).map(drop))
}
