//! The convolutions of cuDNN 9's legacy API.

mod algorithms;
mod calls;
mod convolve;
mod descriptors;
mod problem;

use std::cell::Cell;
use std::ffi::c_char;
use std::sync::{LazyLock, Mutex, PoisonError};

use crate::driver::with_context;
use crate::ffi::{Handle, Out, Table, put_or, put_text, status};
use crate::settings::SETTINGS;
use crate::status::{Code, Result, require};

const NOT_INITIALIZED: Code = 1001;
const BAD_PARAM: Code = 2000;
const BAD_PARAM_STREAM_MISMATCH: Code = 2007;
const NOT_SUPPORTED: Code = 3000;
const EXECUTION_FAILED: Code = 5000;

struct Context {
    device: usize,
    stream: Handle,
}

/// A descriptor is `None` until it is set.
#[derive(Default)]
struct Library {
    handles: Table<Context, BAD_PARAM>,
    tensors: Table<Option<descriptors::Tensor>, BAD_PARAM>,
    filters: Table<Option<descriptors::Tensor>, BAD_PARAM>,
    convolutions: Table<descriptors::Convolution, BAD_PARAM>,
}

fn call(body: impl FnOnce(&mut Library) -> Result) -> Code {
    static LIBRARY: LazyLock<Mutex<Library>> = LazyLock::new(Mutex::default);
    status(|| body(&mut LIBRARY.lock().unwrap_or_else(PoisonError::into_inner)))
}

thread_local! {
    static LAST_ERROR: Cell<&'static str> = const { Cell::new("") };
}

/// Fails with a status from the settings, unless that is success.
fn as_asked(code: Code) -> Result {
    if code == 0 {
        return Ok(());
    }
    LAST_ERROR.set("the simulator was asked to refuse");
    Err(code)
}

impl Library {
    /// The stream of a handle, whose device must be current.
    fn stream(&mut self, handle: Handle) -> Result<Handle> {
        let &mut Context { device, stream } = self.handles.get(handle)?;
        let current = with_context(|_, device| Ok(device)).map_err(|_| EXECUTION_FAILED)?;
        require!(
            device == current,
            BAD_PARAM_STREAM_MISMATCH,
            "cuDNN: the handle is for device {device}, not {current}"
        );
        Ok(stream)
    }
}

#[unsafe(no_mangle)]
extern "C" fn cudnnCreate(handle: Out<Handle>) -> Code {
    call(|library| {
        let device = with_context(|_, device| Ok(device)).map_err(|_| NOT_INITIALIZED)?;
        put_or(handle, library.handles.add(Context { device, stream: 0 }), BAD_PARAM)
    })
}

#[unsafe(no_mangle)]
extern "C" fn cudnnSetStream(handle: Handle, stream: Handle) -> Code {
    call(|library| {
        let context = library.handles.get(handle)?;
        with_context(|driver, _| driver.stream_on(context.device, stream).map(drop))
            .map_err(|_| BAD_PARAM_STREAM_MISMATCH)?;
        context.stream = stream;
        Ok(())
    })
}

#[unsafe(no_mangle)]
extern "C" fn cudnnGetVersion() -> usize {
    SETTINGS.cudnn_version
}

#[unsafe(no_mangle)]
extern "C" fn cudnnGetErrorString(code: Code) -> *const c_char {
    let category = match code / 1000 {
        2 => c"CUDNN_STATUS_BAD_PARAM",
        3 => c"CUDNN_STATUS_NOT_SUPPORTED",
        4 => c"CUDNN_STATUS_INTERNAL_ERROR",
        5 => c"CUDNN_STATUS_EXECUTION_FAILED",
        _ => c"CUDNN_UNKNOWN_STATUS",
    };
    category.as_ptr()
}

#[unsafe(no_mangle)]
unsafe extern "C" fn cudnnGetLastErrorString(message: *mut c_char, room: usize) {
    // SAFETY: the caller has that much room.
    _ = unsafe { put_text(message, room, LAST_ERROR.take()) };
}
