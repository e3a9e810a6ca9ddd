//! The driver's error codes, and the faults that device work can end in.

use std::ffi::CStr;
use std::fmt::Display;

/// A status of the driver or of a library. Zero is success.
pub(crate) type Code = u32;
pub(crate) type Result<T = (), E = Code> = std::result::Result<T, E>;

macro_rules! codes {
    ($($name:ident = $code:literal, $text:literal;)*) => {
        $(pub(crate) const $name: Code = $code;)*

        pub(crate) fn describe(code: Code) -> Option<&'static CStr> {
            match code {
                0 => Some(c"no error"),
                $($code => Some($text),)*
                _ => None,
            }
        }
    };
}

codes! {
    INVALID_VALUE = 1, c"invalid argument";
    OUT_OF_MEMORY = 2, c"out of memory";
    NOT_INITIALIZED = 3, c"initialization error";
    NO_DEVICE = 100, c"no CUDA-capable device is detected";
    INVALID_DEVICE = 101, c"invalid device ordinal";
    INVALID_CONTEXT = 201, c"invalid device context";
    NO_BINARY_FOR_GPU = 209, c"no kernel image is available for execution on the device";
    INVALID_PTX = 218, c"a PTX JIT compilation failed";
    INVALID_HANDLE = 400, c"invalid resource handle";
    ILLEGAL_STATE = 401, c"the operation cannot be performed in the present state";
    NOT_FOUND = 500, c"named symbol not found";
    NOT_READY = 600, c"device not ready";
    ILLEGAL_ADDRESS = 700, c"an illegal memory access was encountered";
    LAUNCH_TIMEOUT = 702, c"the launch timed out and was terminated";
    ILLEGAL_INSTRUCTION = 715, c"an illegal instruction was encountered";
    MISALIGNED_ADDRESS = 716, c"misaligned address";
    LAUNCH_FAILED = 719, c"unspecified launch failure";
    NOT_SUPPORTED = 801, c"operation not supported";
    STREAM_CAPTURE_UNSUPPORTED = 900, c"operation not permitted when stream is capturing";
    STREAM_CAPTURE_INVALIDATED = 901, c"operation failed due to a previous error during capture";
}

/// Prints why a call is refused, which a code alone would not tell, and returns the code.
pub(crate) fn refuse(code: Code, reason: impl Display) -> Code {
    eprintln!("simulator: {reason}");
    code
}

/// Returns `$code` from the calling function, with a printed reason, unless `$condition` holds.
macro_rules! require {
    ($condition:expr, $code:expr, $($reason:tt)+) => {
        if !$condition {
            return Err($crate::status::refuse($code, format_args!($($reason)+)));
        }
    };
}
pub(crate) use require;

/// What went wrong on the device. Its code becomes the context's sticky error.
#[derive(Debug)]
pub(crate) struct Fault {
    pub(crate) code: Code,
    pub(crate) message: String,
    /// The lane of the running warp that is to blame.
    pub(crate) lane: usize,
}

pub(crate) type Outcome<T = ()> = Result<T, Box<Fault>>;

#[cold]
pub(crate) fn fault<T>(code: Code, lane: usize, message: impl Display) -> Outcome<T> {
    Err(Box::new(Fault { code, message: message.to_string(), lane }))
}
