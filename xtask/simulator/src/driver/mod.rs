//! The driver API. One lock guards all state, and work runs on the thread that waits for it.

mod allocation;
mod capture;
mod copy;
mod device;
mod event;
mod graph;
mod module;
mod queue;
mod stream;

use std::cell::Cell;
use std::collections::BTreeMap;
use std::sync::{LazyLock, Mutex, MutexGuard, PoisonError};

pub(crate) use queue::{NodeKind, Work, wait};

use crate::ffi::{Handle, Table, status};
use crate::machine::Scratch;
use crate::memory::Memory;
use crate::status::{Code, INVALID_CONTEXT, INVALID_HANDLE, INVALID_VALUE, NOT_INITIALIZED, Result, require};

struct Device {
    retained: usize,
    /// The fault that ended the context, or zero.
    sticky: Code,
    used: usize,
    default_pool: Handle,
    legacy_stream: Handle,
}

#[derive(Default)]
pub(crate) struct Driver {
    /// Empty before `cuInit`.
    devices: Vec<Device>,
    pub(crate) memory: Memory,
    scratch: Scratch,
    allocations: BTreeMap<u64, allocation::Allocation>,
    pools: Table<allocation::Pool, INVALID_VALUE>,
    streams: Table<queue::Stream, INVALID_HANDLE>,
    events: Table<event::Event, INVALID_HANDLE>,
    modules: Table<module::Loaded, INVALID_HANDLE>,
    functions: Table<module::Function, INVALID_HANDLE>,
    captures: Table<capture::Capture, INVALID_HANDLE>,
    graphs: Table<Vec<Handle>, INVALID_VALUE>,
    nodes: Table<graph::Node, INVALID_VALUE>,
    executables: Table<graph::Executable, INVALID_VALUE>,
}

thread_local! {
    /// The device whose primary context is current.
    static CURRENT: Cell<Option<usize>> = const { Cell::new(None) };
}

pub(crate) fn lock() -> MutexGuard<'static, Driver> {
    static DRIVER: LazyLock<Mutex<Driver>> = LazyLock::new(Mutex::default);
    DRIVER.lock().unwrap_or_else(PoisonError::into_inner)
}

/// Runs a call that needs only `cuInit`.
fn initialised(body: impl FnOnce(&mut Driver) -> Result) -> Code {
    let mut driver = lock();
    if driver.devices.is_empty() { NOT_INITIALIZED } else { status(|| body(&mut driver)) }
}

/// Runs the part of a call that needs a current context, and gives it that context's device.
pub(crate) fn with_context<T>(body: impl FnOnce(&mut Driver, usize) -> Result<T>) -> Result<T> {
    let mut driver = lock();
    let device = driver.current()?;
    body(&mut driver, device)
}

fn in_context(body: impl FnOnce(&mut Driver, usize) -> Result) -> Code {
    status(|| with_context(body))
}

impl Driver {
    fn current(&self) -> Result<usize> {
        if self.devices.is_empty() {
            return Err(NOT_INITIALIZED);
        }
        let device = CURRENT.get().filter(|&device| self.devices[device].retained > 0);
        require!(device.is_some(), INVALID_CONTEXT, "this thread has no current context");
        let device = device.unwrap_or_default();
        self.healthy(device).map(|()| device)
    }

    fn healthy(&self, device: usize) -> Result {
        match self.devices[device].sticky {
            0 => Ok(()),
            code => Err(code),
        }
    }
}
