//! Values as they cross the C interface.

use std::collections::BTreeMap;
use std::ffi::c_char;
use std::mem::MaybeUninit;
use std::sync::atomic::{AtomicUsize, Ordering};

use crate::status::{Code, INVALID_VALUE, Result};

/// Where the caller wants a result. Null is `None`.
pub(crate) type Out<'a, T> = Option<&'a mut MaybeUninit<T>>;

/// An opaque pointer to the caller, and a key to us, so that a stale one is an error and not a crash.
pub(crate) type Handle = usize;

/// Stores a result of a driver call.
pub(crate) fn put<T>(out: Out<T>, value: T) -> Result {
    put_or(out, value, INVALID_VALUE)
}

pub(crate) fn put_or<T>(out: Out<T>, value: T, if_null: Code) -> Result {
    out.ok_or(if_null)?.write(value);
    Ok(())
}

/// Stores as much of `text` as fits, as a C string.
///
/// # Safety
/// `out` is null, or has room for `room` bytes.
pub(crate) unsafe fn put_text(out: *mut c_char, room: usize, text: &str) -> Result {
    let len = room.checked_sub(1).filter(|_| !out.is_null()).ok_or(INVALID_VALUE)?.min(text.len());
    // SAFETY: the text and its zero fit the room.
    unsafe {
        out.copy_from_nonoverlapping(text.as_ptr().cast(), len);
        out.add(len).write(0);
    }
    Ok(())
}

/// Runs the body of an exported function.
pub(crate) fn status(body: impl FnOnce() -> Result) -> Code {
    body().err().unwrap_or(0)
}

/// The live objects of one kind. An unknown handle is the error `UNKNOWN`.
pub(crate) struct Table<T, const UNKNOWN: Code>(BTreeMap<Handle, T>);

impl<T, const UNKNOWN: Code> Default for Table<T, UNKNOWN> {
    fn default() -> Self {
        Self(BTreeMap::new())
    }
}

impl<T, const UNKNOWN: Code> Table<T, UNKNOWN> {
    pub(crate) fn add(&mut self, value: T) -> Handle {
        static NEXT: AtomicUsize = AtomicUsize::new(0x10_0000);
        let handle = NEXT.fetch_add(16, Ordering::Relaxed);
        self.0.insert(handle, value);
        handle
    }

    pub(crate) fn get(&mut self, handle: Handle) -> Result<&mut T> {
        self.0.get_mut(&handle).ok_or(UNKNOWN)
    }

    pub(crate) fn remove(&mut self, handle: Handle) -> Result<T> {
        self.0.remove(&handle).ok_or(UNKNOWN)
    }
}
