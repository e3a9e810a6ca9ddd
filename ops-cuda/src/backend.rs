//! A GPU as a device.

use std::any::Any;
use std::ops::Range;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

use cudarc::driver::sys::{self, CUcontext, CUdevice, CUstream};
use sinew_ops_core::extend::Derivatives;
use sinew_ops_core::internal::{Backend, Replay, Routine, Storage, Validated, ValidatedInPlace, ValidatedVjp};
use sinew_ops_core::{Device, Result, Tensor};

use crate::allocator::Allocator;
use crate::compiler::Modules;
use crate::driver::{Handle, Status};
use crate::open::lasting;
use crate::staging::Staging;
use crate::toolkit::faults;
use crate::{kernels, replay, transfer};

/// The backend behind [`cuda`](crate::cuda). All its work goes, in order, on one stream.
pub struct Cuda {
    pub(crate) index: usize,
    pub(crate) name: String,
    pub(crate) card: CUdevice,
    pub(crate) context: Handle<CUcontext>,
    pub(crate) main_stream: Handle<CUstream>,
    pub(crate) multiprocessors: usize,
    pub(crate) modules: Modules,
    pub(crate) allocator: Allocator,
    pub(crate) staging: Staging,
    pub(crate) counters: Counters,
    pub(crate) products: kernels::Products,
    pub(crate) convolutions: kernels::Convolutions,
}

#[derive(Default)]
pub(crate) struct Counters {
    pub(crate) uploads: AtomicUsize,
    pub(crate) downloads: AtomicUsize,
    pub(crate) launches: AtomicUsize,
    pub(crate) allocations: AtomicUsize,
    pub(crate) live_bytes: AtomicUsize,
}

/// What a GPU has done since it was opened, and what it holds.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Usage {
    /// Copies from the host.
    pub uploads: usize,
    /// Copies to the host. Each waited for the card.
    pub downloads: usize,
    /// Kernels, library calls and replayed graphs.
    pub launches: usize,
    /// Requests to the driver for memory, which the free list could not serve.
    pub allocations: usize,
    /// Memory in use, without what is kept for later.
    pub live_bytes: usize,
}

impl Cuda {
    /// The backend of `device`, if that is a GPU.
    pub fn of(device: Device) -> Option<&'static Self> {
        (device.backend() as &dyn Any).downcast_ref()
    }

    /// This GPU as a device.
    pub fn device(&'static self) -> Device {
        Device::new(self)
    }

    /// How many multiprocessors the card has. A grid needs a few blocks for each.
    pub fn multiprocessors(&self) -> usize {
        self.multiprocessors
    }

    /// The counts so far, over all threads.
    pub fn usage(&self) -> Usage {
        let Counters { uploads, downloads, launches, allocations, live_bytes } = &self.counters;
        let [uploads, downloads, launches, allocations, live_bytes] =
            [uploads, downloads, launches, allocations, live_bytes].map(|counter| counter.load(Relaxed));
        Usage { uploads, downloads, launches, allocations, live_bytes }
    }

    /// Makes this the calling thread's card, and gives the stream of its memory and copies.
    pub(crate) fn enter(&self) -> Result<CUstream> {
        // SAFETY: the context is retained for good.
        unsafe { sys::cuCtxSetCurrent(self.context.0) }.check("entering the card's context")?;
        Ok(self.main_stream.0)
    }

    /// The stream for one launch or library call, which differs from the main one while a graph is recorded.
    pub(crate) fn launch_stream(&self) -> Result<CUstream> {
        let main = self.enter()?;
        Ok(replay::recording_stream(self)?.unwrap_or_else(|| {
            self.counters.launches.fetch_add(1, Relaxed);
            main
        }))
    }
}

#[doc(hidden)]
impl Backend for Cuda {
    fn name(&self) -> &str {
        &self.name
    }

    fn upload(&self, host: Storage) -> Result<Storage> {
        transfer::upload(lasting(self), host.memory())
    }

    fn download(&self, storage: &Storage, elements: Range<usize>) -> Result<Storage> {
        transfer::download(lasting(self), storage, elements)
    }

    fn run(&self, call: &Validated<'_>) -> Result<Option<Vec<Tensor>>> {
        kernels::forward(lasting(self), call.op, call.inputs, call.outputs)
    }

    fn check_positions(&self, op: &'static str, argument: &'static str, index: &Tensor, size: usize) -> Result<()> {
        lasting(self).positions(op, argument, index, size).map(drop)
    }

    fn run_backward(&self, vjp: &ValidatedVjp<'_>) -> Result<Option<Derivatives>> {
        kernels::backward(lasting(self), vjp.op, &vjp.call, vjp.cotangents, vjp.wanted)
    }

    fn run_in_place(&self, call: ValidatedInPlace<'_, '_>) -> Result<bool> {
        kernels::in_place(lasting(self), call.op, call.targets, call.others)
    }

    fn record(&self, routine: Routine<'_>, inputs: &[Tensor]) -> Option<Replay> {
        replay::record(lasting(self), routine, inputs)
    }

    fn synchronize(&self) -> Result<()> {
        transfer::wait(self)?;
        faults::raise(self, None)
    }
}

impl std::fmt::Debug for Cuda {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.write_str(&self.name)
    }
}
