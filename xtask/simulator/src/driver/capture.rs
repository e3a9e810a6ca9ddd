//! Stream capture, and the calls that it forbids.

use std::thread::ThreadId;

use super::graph::Node;
use super::{Driver, Work, in_context};
use crate::ffi::{Handle, Out, put};
use crate::status::{
    Code, ILLEGAL_STATE, INVALID_VALUE, Result, STREAM_CAPTURE_IMPLICIT, STREAM_CAPTURE_INVALIDATED,
    STREAM_CAPTURE_UNSUPPORTED, STREAM_CAPTURE_WRONG_THREAD, require,
};

const GLOBAL: u32 = 0;
const RELAXED: u32 = 2;

pub(super) struct Capture {
    origin: Handle,
    device: usize,
    blocking: bool,
    mode: u32,
    thread: ThreadId,
    valid: bool,
    work: Vec<Work>,
}

impl Driver {
    pub(super) fn record(&mut self, capture: Handle, work: Work) -> Result {
        let capture = self.captures.get(capture)?;
        capture.work.push(work);
        if capture.valid { Ok(()) } else { Err(STREAM_CAPTURE_INVALIDATED) }
    }

    pub(super) fn invalidate(&mut self, capture: Handle) {
        if let Ok(capture) = self.captures.get(capture) {
            capture.valid = false;
        }
    }

    /// Fails a call, and every capture that it `disturbs`.
    fn forbid(&mut self, call: &str, code: Code, disturbs: impl Fn(Handle, &Capture) -> bool) -> Result {
        let disturbed = self.captures.0.iter_mut().filter(|(handle, capture)| disturbs(**handle, capture));
        let count = disturbed.fold(0, |count, (_, capture)| {
            capture.valid = false;
            count + 1
        });
        require!(count == 0, code, "{call} is not allowed during a capture");
        Ok(())
    }

    pub(crate) fn forbid_capture_of(&mut self, stream: Handle, call: &str) -> Result {
        let own = self.streams.get(stream)?.capture;
        self.forbid(call, STREAM_CAPTURE_UNSUPPORTED, |capture, _| Some(capture) == own)
    }

    pub(super) fn forbid_captures_on(&mut self, device: usize, call: &str) -> Result {
        self.forbid(call, STREAM_CAPTURE_UNSUPPORTED, |_, capture| capture.device == device)
    }

    /// For the calls that the documentation calls potentially unsafe.
    pub(crate) fn forbid_unsafe_call(&mut self, call: &str) -> Result {
        self.forbid(call, STREAM_CAPTURE_UNSUPPORTED, |_, capture| {
            capture.mode == GLOBAL || capture.mode != RELAXED && capture.thread == std::thread::current().id()
        })
    }

    pub(super) fn forbid_legacy_stream(&mut self, device: usize) -> Result {
        self.forbid("the legacy stream", STREAM_CAPTURE_IMPLICIT, |_, capture| {
            capture.blocking && capture.device == device
        })
    }

    /// Ends the capture that began on `stream`, if there is one.
    pub(super) fn abandon_capture(&mut self, stream: Handle) -> Option<Capture> {
        let handle = self.streams.get(stream).ok()?.capture?;
        if self.captures.get(handle).ok()?.origin != stream {
            return None;
        }
        for stream in self.streams.0.values_mut() {
            stream.capture.take_if(|capture| *capture == handle);
        }
        self.captures.remove(handle).ok()
    }
}

#[unsafe(no_mangle)]
extern "C" fn cuStreamBeginCapture_v2(handle: Handle, mode: u32) -> Code {
    in_context(|driver, device| {
        let origin = driver.stream(handle, device)?;
        require!(origin == handle, STREAM_CAPTURE_UNSUPPORTED, "the legacy stream cannot be captured");
        require!(mode <= RELAXED, INVALID_VALUE, "unknown capture mode {mode}");
        let stream = driver.streams.get(origin)?;
        require!(stream.capture.is_none(), ILLEGAL_STATE, "the stream is already capturing");
        let (blocking, thread) = (stream.blocking, std::thread::current().id());
        let capture = Capture { origin, device, blocking, mode, thread, valid: true, work: Vec::new() };
        stream.capture = Some(driver.captures.add(capture));
        Ok(())
    })
}

#[unsafe(no_mangle)]
extern "C" fn cuStreamEndCapture(stream: Handle, graph: Out<Handle>) -> Code {
    in_context(|driver, device| {
        let graph = graph.ok_or(INVALID_VALUE)?.write(0);
        let stream = driver.stream(stream, device)?;
        let capture = driver.abandon_capture(stream).ok_or(ILLEGAL_STATE)?;
        let may_end = capture.mode == RELAXED || capture.thread == std::thread::current().id();
        require!(may_end, STREAM_CAPTURE_WRONG_THREAD, "the capture began on another thread");
        if !capture.valid {
            return Err(STREAM_CAPTURE_INVALIDATED);
        }
        let nodes = capture.work.into_iter().map(|work| driver.nodes.add(Node::new(work))).collect();
        *graph = driver.graphs.add(nodes);
        Ok(())
    })
}

#[unsafe(no_mangle)]
extern "C" fn cuStreamIsCapturing(stream: Handle, state: Out<u32>) -> Code {
    in_context(|driver, device| {
        let stream = driver.any_stream(stream, device)?;
        match driver.streams.get(stream)?.capture {
            None => put(state, 0),
            Some(capture) => put(state, if driver.captures.get(capture)?.valid { 1 } else { 2 }),
        }
    })
}
