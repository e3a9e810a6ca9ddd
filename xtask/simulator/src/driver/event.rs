//! Events.

use std::time::Instant;

use super::queue::Mark;
use super::stream::synchronise;
use super::{Driver, Work, in_context};
use crate::ffi::{Handle, Out, put, status};
use crate::status::{
    CAPTURED_EVENT, Code, INVALID_HANDLE, INVALID_VALUE, NOT_READY, Result, STREAM_CAPTURE_ISOLATION, refuse, require,
};

#[derive(Clone, Copy)]
enum Record {
    Never,
    At(Mark, Instant),
    InCapture(Handle),
}

pub(super) struct Event {
    device: usize,
    timed: bool,
    record: Record,
}

impl Driver {
    fn mark_of(&mut self, event: Handle, call: &str) -> Result<Option<Mark>> {
        self.forbid_unsafe_call(call)?;
        match self.events.get(event)?.record {
            Record::Never => Ok(None),
            Record::At(mark, _) => Ok(Some(mark)),
            Record::InCapture(capture) => {
                self.invalidate(capture);
                Err(refuse(CAPTURED_EVENT, format_args!("{call} on an event that was recorded in a capture")))
            }
        }
    }
}

#[unsafe(no_mangle)]
extern "C" fn cuEventCreate(event: Out<Handle>, flags: u32) -> Code {
    const DISABLE_TIMING: u32 = 2;
    in_context(|driver, device| {
        require!(flags < 4, INVALID_VALUE, "unknown event flags {flags:#x}");
        put(event, driver.events.add(Event { device, timed: flags & DISABLE_TIMING == 0, record: Record::Never }))
    })
}

#[unsafe(no_mangle)]
extern "C" fn cuEventDestroy_v2(event: Handle) -> Code {
    in_context(|driver, _| driver.events.remove(event).map(drop))
}

#[unsafe(no_mangle)]
extern "C" fn cuEventRecord(event: Handle, stream: Handle) -> Code {
    in_context(|driver, device| {
        let stream = driver.any_stream(stream, device)?;
        let (end, owner) = (driver.end_of(stream)?, driver.streams.get(stream)?);
        let event = driver.events.get(event)?;
        require!(event.device == owner.device, INVALID_HANDLE, "the event and the stream are on different devices");
        event.record = owner.capture.map_or(Record::At(end, Instant::now()), Record::InCapture);
        Ok(())
    })
}

#[unsafe(no_mangle)]
extern "C" fn cuEventQuery(event: Handle) -> Code {
    in_context(|driver, _| driver.mark_of(event, "cuEventQuery")?.map_or(Ok(()), |mark| driver.poll(mark)))
}

#[unsafe(no_mangle)]
extern "C" fn cuEventSynchronize(event: Handle) -> Code {
    status(|| synchronise(|driver, _| Ok(Vec::from_iter(driver.mark_of(event, "cuEventSynchronize")?))))
}

/// The host's time between the two records. It says nothing about a GPU.
#[unsafe(no_mangle)]
extern "C" fn cuEventElapsedTime_v2(milliseconds: Out<f32>, start: Handle, end: Handle) -> Code {
    in_context(|driver, _| {
        let mut time = |event| match *driver.events.get(event)? {
            Event { timed: true, record: Record::At(mark, time), .. } => {
                driver.reached(mark).then_some(time).ok_or(NOT_READY)
            }
            _ => Err(INVALID_HANDLE),
        };
        put(milliseconds, (time(end)? - time(start)?).as_secs_f32() * 1e3)
    })
}

#[unsafe(no_mangle)]
extern "C" fn cuStreamWaitEvent(stream: Handle, event: Handle, _flags: u32) -> Code {
    in_context(|driver, device| {
        let stream = driver.any_stream(stream, device)?;
        match (driver.events.get(event)?.record, driver.streams.get(stream)?.capture) {
            (Record::Never, _) => Ok(()),
            (Record::At(mark, _), None) => driver.submit(stream, Work::Wait(mark)),
            (Record::InCapture(capture), own) if own.is_none_or(|own| own == capture) => {
                driver.captures.get(capture).map_err(|_| CAPTURED_EVENT)?;
                driver.streams.get(stream)?.capture = Some(capture);
                Ok(())
            }
            (_, own) => {
                own.into_iter().for_each(|own| driver.invalidate(own));
                Err(refuse(STREAM_CAPTURE_ISOLATION, "a capturing stream waits for work outside its capture"))
            }
        }
    })
}
