//! cuBLASLt.

mod descriptors;
mod matmul;
mod problem;

use std::sync::{LazyLock, Mutex, PoisonError};

use crate::driver::with_context;
use crate::ffi::{Handle, Out, Table, put_or, status};
use crate::status::{Code, Result};

const NOT_INITIALIZED: Code = 1;
const INVALID_VALUE: Code = 7;
const EXECUTION_FAILED: Code = 13;
const NOT_SUPPORTED: Code = 15;

#[derive(Default)]
struct Library {
    /// The device of each handle.
    handles: Table<usize, NOT_INITIALIZED>,
    operations: Table<descriptors::Operation, INVALID_VALUE>,
    layouts: Table<descriptors::Matrices, INVALID_VALUE>,
    preferences: Table<descriptors::Preference, INVALID_VALUE>,
}

fn call(body: impl FnOnce(&mut Library) -> Result) -> Code {
    static LIBRARY: LazyLock<Mutex<Library>> = LazyLock::new(Mutex::default);
    status(|| body(&mut LIBRARY.lock().unwrap_or_else(PoisonError::into_inner)))
}

#[unsafe(no_mangle)]
extern "C" fn cublasLtCreate(handle: Out<Handle>) -> Code {
    call(|library| {
        let device = with_context(|_, device| Ok(device)).map_err(|_| NOT_INITIALIZED)?;
        put_or(handle, library.handles.add(device), INVALID_VALUE)
    })
}

#[unsafe(no_mangle)]
extern "C" fn cublasLtGetVersion() -> usize {
    130_000
}
