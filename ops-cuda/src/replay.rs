//! Recording a jitted program as a CUDA graph, which runs all its kernels for the price of one launch.
//!
//! A graph has its addresses built in. So it owns its memory, and a replay copies the inputs in and the outputs out.

use std::cell::RefCell;
use std::sync::{Arc, Mutex, PoisonError};

use cudarc::driver::sys::{self, CUgraphExec, CUstream, CUstreamCaptureMode};
use sinew_ops_core::internal::{Layout, Replay, Routine};
use sinew_ops_core::{Error, Result, Tensor};

use crate::Cuda;
use crate::driver::{Handle, Status, written};
use crate::kernels::{Piece, copy_pieces};
use crate::open::new_stream;
use crate::precision::tf32_allowed;
use crate::toolkit::faults::{Record, for_all_threads};
use crate::toolkit::memory::Allocation;

/// A replay is three launches, and each kernel in it still takes a moment.
const FEWEST_LAUNCHES: usize = 6;
/// The card moves about this much while the host makes one launch. Programs of larger steps keep it busy anyway.
const BYTES_PER_LAUNCH: usize = 2 << 20;
/// The most memory that one graph may keep to itself.
const MOST_BYTES: usize = 64 << 20;

thread_local! {
    static RECORDING: RefCell<Option<Recording>> = const { RefCell::new(None) };
}

struct Recording {
    gpu: &'static Cuda,
    stream: Handle<CUstream>,
    launches: usize,
    /// Memory that kernels write. What no tensor holds any more is used again.
    scratch: Vec<Arc<Allocation>>,
    /// Uploads aren't replayed, so nothing may overwrite them.
    uploaded: Vec<Arc<Allocation>>,
    written_bytes: usize,
    faults: Option<Arc<Record>>,
}

fn with_recording<R>(gpu: &Cuda, work: impl FnOnce(&mut Recording) -> Result<R>) -> Result<Option<R>> {
    RECORDING.with_borrow_mut(|recording| match recording {
        Some(recording) if recording.gpu.index == gpu.index => work(recording).map(Some),
        Some(_) => Err(Error::invalid("a graph cannot span two cards")),
        None => Ok(None),
    })
}

pub(crate) fn recording_stream(gpu: &Cuda) -> Result<Option<CUstream>> {
    with_recording(gpu, |recording| {
        recording.launches += 1;
        Ok(recording.stream.0)
    })
}

/// Memory that belongs to the graph, if one is being recorded.
pub(crate) fn recorded_memory(gpu: &'static Cuda, bytes: usize, upload: bool) -> Result<Option<Arc<Allocation>>> {
    with_recording(gpu, |recording| {
        recording.written_bytes += bytes;
        let is_free = |memory: &&Arc<Allocation>| memory.bytes == bytes && Arc::strong_count(memory) == 1;
        if let Some(free) = recording.scratch.iter().find(is_free).filter(|_| !upload) {
            return Ok(free.clone());
        }
        let held: usize = recording.scratch.iter().chain(&recording.uploaded).map(|memory| memory.bytes).sum();
        if held.saturating_add(bytes) > MOST_BYTES {
            return Err(Error::invalid("the program needs too much memory to be a graph"));
        }
        let fresh = Arc::new(Allocation::new(gpu, bytes)?);
        if upload { &mut recording.uploaded } else { &mut recording.scratch }.push(fresh.clone());
        Ok(fresh)
    })
}

/// Where recorded kernels report bad values. Each replay passes that on to the thread that asked for it.
pub(crate) fn recorded_faults(gpu: &Cuda) -> Result<Option<Arc<Record>>> {
    with_recording(gpu, |recording| Ok(recording.faults.get_or_insert_with(Record::new).clone()))
}

pub(crate) fn is_recording() -> bool {
    RECORDING.with_borrow(Option::is_some)
}

pub(crate) fn expect_not_recording() -> Result<()> {
    if is_recording() { Err(Error::invalid("a program that reads from the card cannot be a graph")) } else { Ok(()) }
}

/// Whatever keeps a program from being recorded leaves it to run op by op, which reports real errors.
pub(crate) fn record(gpu: &'static Cuda, routine: Routine<'_>, inputs: &[Tensor]) -> Option<Replay> {
    let graph = Mutex::new(Graph::record(gpu, routine, inputs).ok()??);
    Some(Box::new(move |inputs| graph.lock().unwrap_or_else(PoisonError::into_inner).replay(inputs)))
}

struct Graph {
    executable: Handle<CUgraphExec>,
    inputs: Vec<Tensor>,
    outputs: Vec<Tensor>,
    tf32: bool,
    recording: Recording,
}

/// Ends the recording even if the program panics.
struct Capture(Handle<CUstream>);

impl Drop for Capture {
    fn drop(&mut self) {
        RECORDING.take();
        // SAFETY: the stream is this capture's own, and a graph doesn't need the stream that recorded it.
        unsafe { sys::cuStreamDestroy_v2(self.0.0) };
    }
}

impl Graph {
    fn record(gpu: &'static Cuda, routine: Routine<'_>, inputs: &[Tensor]) -> Result<Option<Self>> {
        let input_bytes: usize = inputs.iter().map(|input| input.len() * input.dtype().size()).sum();
        if is_recording() || input_bytes > MOST_BYTES {
            return Ok(None);
        }
        let inputs =
            for_all_threads(|| inputs.iter().map(|input| gpu.empty(input.meta())).collect::<Result<Vec<_>>>())?;
        gpu.enter()?;
        let (capture, tf32) = (Capture(new_stream()?), tf32_allowed());
        let (stream, scratch, uploaded) = (capture.0, Vec::new(), Vec::new());
        // SAFETY: the stream is new. The relaxed mode lets this thread allocate and compile meanwhile.
        unsafe { sys::cuStreamBeginCapture_v2(stream.0, CUstreamCaptureMode::CU_STREAM_CAPTURE_MODE_RELAXED) }
            .check("recording a graph")?;
        RECORDING.set(Some(Recording { gpu, stream, launches: 0, scratch, uploaded, written_bytes: 0, faults: None }));
        let outputs = routine(&inputs);
        // SAFETY: the stream is capturing, and the call writes the graph.
        let graph = unsafe { written("recording a graph", |graph| sys::cuStreamEndCapture(stream.0, graph)) }?;
        let pays = |recording: &Recording| {
            recording.launches >= FEWEST_LAUNCHES
                && input_bytes + recording.written_bytes <= recording.launches * BYTES_PER_LAUNCH
        };
        let finished = outputs.ok().zip(RECORDING.take().filter(pays)).map(|(outputs, recording)| {
            // SAFETY: the graph is whole, and the call writes its executable form.
            let executable =
                unsafe { written("building a graph", |to| sys::cuGraphInstantiateWithFlags(to, graph, 0)) }?;
            Ok(Self { executable: Handle(executable), inputs, outputs, tf32, recording })
        });
        // SAFETY: the executable form doesn't refer to the graph.
        unsafe { sys::cuGraphDestroy(graph) };
        finished.transpose()
    }

    fn replay(&mut self, inputs: &[Tensor]) -> Result<Option<Vec<Tensor>>> {
        let fits = inputs.iter().map(Tensor::meta).eq(self.inputs.iter().map(Tensor::meta));
        if !fits || is_recording() || self.tf32 != tf32_allowed() {
            return Ok(None);
        }
        let gpu = self.recording.gpu;
        let inputs = inputs.iter().map(Tensor::contiguous).collect::<Result<Vec<_>>>()?;
        copy_spans(gpu, &inputs, &self.inputs)?;
        // SAFETY: the graph owns all memory that it writes, and the jitted function keeps its constants.
        unsafe { sys::cuGraphLaunch(self.executable.0, gpu.launch_stream()?) }.check("replaying a graph")?;
        if let Some(faults) = &self.recording.faults {
            faults.pass_on(gpu)?;
        }
        let like = |output: &Tensor| {
            gpu.empty_strided(output.meta(), Layout { strides: output.stored()?.layout.strides.clone(), offset: 0 })
        };
        let outputs = self.outputs.iter().map(like).collect::<Result<Vec<_>>>()?;
        copy_spans(gpu, &self.outputs, &outputs)?;
        Ok(Some(outputs))
    }
}

/// Copies all memory between the first and last element of each tensor to a target with the same strides.
fn copy_spans(gpu: &'static Cuda, sources: &[Tensor], targets: &[Tensor]) -> Result<()> {
    let piece = |(source, target): (&Tensor, &Tensor)| {
        let bytes = target.stored()?.layout.end(target.shape()) * target.dtype().size();
        Ok(Piece { from: gpu.address(source)?, to: gpu.address(target)?, rows: 1, row_bytes: bytes, to_pitch: bytes })
    };
    let pieces = sources.iter().zip(targets).map(piece).collect::<Result<Vec<_>>>()?;
    // SAFETY: the two of a pair have one shape and the same strides, and no tensor outside the graph sees a target.
    unsafe { copy_pieces(gpu, &pieces) }
}

impl Drop for Graph {
    fn drop(&mut self) {
        if self.recording.gpu.enter().is_ok() {
            // SAFETY: the handle is ours. The driver lets a launch in flight finish first.
            unsafe { sys::cuGraphExecDestroy(self.executable.0) };
        }
    }
}
