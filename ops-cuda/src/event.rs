//! Marks in a GPU's stream.

use cudarc::driver::sys::{self, CUevent_flags, CUevent_st, CUresult};
use sinew_ops_core::Result;

use crate::Cuda;
use crate::driver::{Handle, Owned, Status, written};

/// A point in the stream. One that was never recorded counts as reached.
pub(crate) struct Event(Owned<CUevent_st, CUresult>);

impl Event {
    /// An event of the current context.
    pub(crate) fn new() -> Result<Self> {
        let flags = CUevent_flags::CU_EVENT_DISABLE_TIMING as u32;
        // SAFETY: the call writes the event.
        let event = unsafe { written("making an event", |to| sys::cuEventCreate(to, flags)) }?;
        Ok(Self(Owned(Handle(event), sys::cuEventDestroy_v2)))
    }

    /// Moves it to the end of what is queued.
    pub(crate) fn record(&self, gpu: &Cuda) -> Result<()> {
        // SAFETY: the event is alive, and the stream lives as long as the process.
        unsafe { sys::cuEventRecord(self.0.get(), gpu.enter()?) }.check("recording an event")
    }

    pub(crate) fn wait(&self) -> Result<()> {
        // SAFETY: the event is alive.
        unsafe { sys::cuEventSynchronize(self.0.get()) }.check("waiting for the GPU")
    }

    /// Whether the GPU has yet to reach it. On a GPU that has failed, nothing is pending.
    pub(crate) fn is_pending(&self) -> bool {
        // SAFETY: the event is alive.
        unsafe { sys::cuEventQuery(self.0.get()) == CUresult::CUDA_ERROR_NOT_READY }
    }
}
