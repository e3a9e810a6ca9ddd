//! Capturing a stream's work as a graph, and launching that. It runs in the order of capture.

use super::{Driver, Work, in_context, initialised};
use crate::ffi::{Handle, Out, put};
use crate::status::{
    Code, ILLEGAL_STATE, INVALID_VALUE, NOT_SUPPORTED, Result, STREAM_CAPTURE_INVALIDATED, STREAM_CAPTURE_UNSUPPORTED,
    refuse, require,
};

#[derive(Clone)]
pub(super) struct Graph {
    device: usize,
    work: Vec<Work>,
}

pub(super) enum Capture {
    Active(Vec<Work>),
    Invalidated,
}

impl Driver {
    /// Fails a call if its stream is capturing, and with it the capture.
    pub(super) fn forbid_capture_of(&mut self, stream: Handle, call: &str) -> Result {
        let Some(capture) = &mut self.stream(stream)?.capture else { return Ok(()) };
        *capture = Capture::Invalidated;
        Err(refuse(STREAM_CAPTURE_UNSUPPORTED, format_args!("{call} cannot be captured")))
    }
}

#[unsafe(no_mangle)]
extern "C" fn cuStreamBeginCapture_v2(stream: Handle, mode: u32) -> Code {
    const RELAXED: u32 = 2;
    in_context(|driver, device| {
        require!(mode == RELAXED, NOT_SUPPORTED, "capture mode {mode} is not simulated");
        let stream = driver.stream_on(device, stream)?;
        require!(stream.capture.is_none(), ILLEGAL_STATE, "the stream is already capturing");
        stream.capture = Some(Capture::Active(Vec::new()));
        Ok(())
    })
}

#[unsafe(no_mangle)]
extern "C" fn cuStreamEndCapture(stream: Handle, graph: Out<Handle>) -> Code {
    in_context(|driver, device| {
        let graph = graph.ok_or(INVALID_VALUE)?.write(0);
        *graph = match driver.stream_on(device, stream)?.capture.take() {
            Some(Capture::Active(work)) => driver.graphs.add(Graph { device, work }),
            Some(Capture::Invalidated) => return Err(STREAM_CAPTURE_INVALIDATED),
            None => return Err(refuse(ILLEGAL_STATE, "the stream is not capturing")),
        };
        Ok(())
    })
}

#[unsafe(no_mangle)]
extern "C" fn cuGraphDestroy(graph: Handle) -> Code {
    initialised(|driver| driver.graphs.remove(graph).map(drop))
}

#[unsafe(no_mangle)]
extern "C" fn cuGraphInstantiateWithFlags(executable: Out<Handle>, graph: Handle, flags: u64) -> Code {
    in_context(|driver, _| {
        require!(flags == 0, NOT_SUPPORTED, "graph flags {flags:#x} are not simulated");
        put(executable, driver.executables.add(driver.graphs.get(graph)?.clone()))
    })
}

#[unsafe(no_mangle)]
extern "C" fn cuGraphLaunch(executable: Handle, stream: Handle) -> Code {
    in_context(|driver, device| {
        driver.stream_on(device, stream)?;
        driver.forbid_capture_of(stream, "cuGraphLaunch")?;
        let graph = driver.executables.get(executable)?.clone();
        require!(graph.device == device, INVALID_VALUE, "the graph belongs to device {}", graph.device);
        graph.work.into_iter().try_for_each(|work| driver.submit(stream, work))
    })
}

#[unsafe(no_mangle)]
extern "C" fn cuGraphExecDestroy(executable: Handle) -> Code {
    initialised(|driver| driver.executables.remove(executable).map(drop))
}
