//! What every call into NVIDIA's libraries shares: errors, versions and handles.

use std::ffi::CStr;
use std::fmt::{self, Display};
use std::mem::MaybeUninit;
use std::ptr;

use cudarc::driver::sys::{self, CUresult};
use sinew_ops_core::{Error, Result};

/// A status code of one of the libraries.
pub(crate) trait Status {
    /// An error that says what sinew was `doing`, unless this is success.
    fn check(self, doing: &str) -> Result<()>;
}

impl Status for CUresult {
    fn check(self, doing: &str) -> Result<()> {
        if self == Self::CUDA_SUCCESS {
            return Ok(());
        }
        let mut text = ptr::null();
        // SAFETY: the driver gives a static C string, or leaves null for a code that it doesn't know.
        let text = unsafe {
            sys::cuGetErrorString(self, &mut text);
            if text.is_null() { c"unknown error" } else { CStr::from_ptr(text) }
        };
        Err(Error::invalid(format_args!("CUDA failed while {doing}: {} ({self:?})", text.to_string_lossy())))
    }
}

/// The value that `call` writes through its argument.
///
/// # Safety
/// `call` writes a valid `T` whenever it succeeds.
pub(crate) unsafe fn written<T, S: Status>(doing: &str, call: impl FnOnce(*mut T) -> S) -> Result<T> {
    let mut value = MaybeUninit::uninit();
    call(value.as_mut_ptr()).check(doing)?;
    // SAFETY: the call succeeded.
    Ok(unsafe { value.assume_init() })
}

/// A handle that its library lets any thread use.
#[derive(Clone, Copy)]
pub(crate) struct Handle<T>(pub(crate) T);

// SAFETY: the handles are opaque. We only pass them back to libraries that document them as usable from any thread.
unsafe impl<T> Send for Handle<*mut T> {}
// SAFETY: as above.
unsafe impl<T> Sync for Handle<*mut T> {}

/// A library's descriptor, and the call that destroys it.
pub(crate) struct Owned<T, S>(pub(crate) Handle<*mut T>, pub(crate) unsafe fn(*mut T) -> S);

impl<T, S> Owned<T, S> {
    pub(crate) fn get(&self) -> *mut T {
        self.0.0
    }
}

impl<T, S> Drop for Owned<T, S> {
    fn drop(&mut self) {
        // SAFETY: the descriptor is ours, and the library is done with it when a call returns.
        unsafe { (self.1)(self.get()) };
    }
}

/// A library's major and minor version.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(crate) struct Version(pub(crate) u32, pub(crate) u32);

impl Version {
    /// The first CUDA that tells a kernel's parameters, which every launch is checked against.
    pub(crate) const OLDEST_CUDA: Self = Self(12, 4);

    pub(crate) fn at_least(self, oldest: Self, library: &str) -> Result<Self> {
        if self >= oldest {
            return Ok(self);
        }
        Err(Error::invalid(format_args!("{library} is version {self}, but sinew needs {oldest} or later")))
    }
}

impl Display for Version {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}.{}", self.0, self.1)
    }
}
