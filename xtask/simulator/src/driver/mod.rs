//! The driver API. One lock guards all state, and work runs on the thread that waits for it.

mod allocation;
mod copy;
mod device;
mod event;
mod graph;
mod module;
mod queue;
mod stream;

use std::cell::Cell;
use std::collections::{BTreeMap, HashMap};
use std::ops::Range;
use std::sync::{LazyLock, Mutex, MutexGuard, PoisonError};

pub(crate) use queue::{Work, wait};

use crate::ffi::{Handle, Table, status};
use crate::machine::Scratch;
use crate::memory::Memory;
use crate::status::{Code, INVALID_CONTEXT, INVALID_HANDLE, INVALID_VALUE, NOT_INITIALIZED, Result, require};

#[derive(Default)]
struct Device {
    retained: bool,
    /// The fault that ended the context, or zero.
    sticky: Code,
    used: usize,
}

#[derive(Default)]
pub(crate) struct Driver {
    /// Empty before `cuInit`.
    devices: Vec<Device>,
    memory: Memory,
    scratch: Scratch,
    /// The device and length at each address that the caller has not freed.
    allocations: BTreeMap<u64, (usize, usize)>,
    /// The addresses of pinned host memory.
    pinned: Vec<Range<usize>>,
    /// Where each was last recorded.
    events: Table<Option<queue::Mark>, INVALID_HANDLE>,
    streams: Table<queue::Stream, INVALID_HANDLE>,
    /// The functions of each module, by name.
    modules: Table<HashMap<String, Handle>, INVALID_HANDLE>,
    functions: Table<module::Function, INVALID_HANDLE>,
    graphs: Table<graph::Graph, INVALID_VALUE>,
    executables: Table<graph::Graph, INVALID_VALUE>,
}

thread_local! {
    /// The device whose primary context is current.
    static CURRENT: Cell<Option<usize>> = const { Cell::new(None) };
}

fn lock() -> MutexGuard<'static, Driver> {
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
        let device = CURRENT.get().filter(|&device| self.devices[device].retained);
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
