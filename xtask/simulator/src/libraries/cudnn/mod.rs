//! The convolutions of cuDNN 9's legacy API.

mod algorithms;
mod calls;
mod convolve;
mod descriptors;
mod problem;

use std::ffi::c_char;
use std::sync::{LazyLock, Mutex, PoisonError};

use super::array::{Layout, Relu};
use crate::driver::with_context;
use crate::ffi::{Handle, Out, Table, put_or, status};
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
    tensors: Table<Option<Layout>, BAD_PARAM>,
    filters: Table<Option<descriptors::Filter>, BAD_PARAM>,
    convolutions: Table<descriptors::Convolution, BAD_PARAM>,
    /// For the identity, `Some(None)`.
    activations: Table<Option<Option<Relu>>, BAD_PARAM>,
}

fn call(body: impl FnOnce(&mut Library) -> Result) -> Code {
    static LIBRARY: LazyLock<Mutex<Library>> = LazyLock::new(Mutex::default);
    status(|| body(&mut LIBRARY.lock().unwrap_or_else(PoisonError::into_inner)))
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
        let device = with_context(|driver, device| driver.forbid_unsafe_call("cudnnCreate").map(|()| device));
        put_or(
            handle,
            library.handles.add(Context { device: device.map_err(|_| NOT_INITIALIZED)?, stream: 0 }),
            BAD_PARAM,
        )
    })
}

#[unsafe(no_mangle)]
extern "C" fn cudnnDestroy(handle: Handle) -> Code {
    call(|library| library.handles.remove(handle).map(drop))
}

#[unsafe(no_mangle)]
extern "C" fn cudnnSetStream(handle: Handle, stream: Handle) -> Code {
    call(|library| {
        let context = library.handles.get(handle)?;
        with_context(|driver, _| driver.stream(stream, context.device)).map_err(|_| BAD_PARAM_STREAM_MISMATCH)?;
        context.stream = stream;
        Ok(())
    })
}

#[unsafe(no_mangle)]
extern "C" fn cudnnGetVersion() -> usize {
    SETTINGS.cudnn_version
}

#[unsafe(no_mangle)]
extern "C" fn cudnnGetCudartVersion() -> usize {
    13000
}

#[unsafe(no_mangle)]
extern "C" fn cudnnGetErrorString(code: Code) -> *const c_char {
    let name = match code {
        0 => c"CUDNN_STATUS_SUCCESS",
        NOT_INITIALIZED => c"CUDNN_STATUS_NOT_INITIALIZED",
        BAD_PARAM => c"CUDNN_STATUS_BAD_PARAM",
        BAD_PARAM_STREAM_MISMATCH => c"CUDNN_STATUS_BAD_PARAM_STREAM_MISMATCH",
        NOT_SUPPORTED => c"CUDNN_STATUS_NOT_SUPPORTED",
        EXECUTION_FAILED => c"CUDNN_STATUS_EXECUTION_FAILED",
        _ => c"CUDNN_UNKNOWN_STATUS",
    };
    name.as_ptr()
}
