//! Calls the exported functions by name, as a client does.

use crate::status::Code;

/// Every argument of the functions under test is an integer or a pointer, and is passed in a word.
macro_rules! call {
    ($name:ident($($argument:expr),*)) => {{
        unsafe extern "C" {
            fn $name();
        }
        let function: unsafe extern "C" fn() = $name;
        // SAFETY: each test passes what the function documents.
        unsafe {
            let function: unsafe extern "C" fn($(call!(@word $argument)),*) -> $crate::status::Code = std::mem::transmute(function);
            function($($argument as usize),*)
        }
    }};
    (@word $argument:expr) => { usize };
}
pub(super) use call;

/// Calls a function that must succeed.
macro_rules! ok {
    ($name:ident($($argument:expr),*)) => {
        assert_eq!($crate::tests::api::call!($name($($argument),*)), 0, stringify!($name))
    };
}
pub(super) use ok;

/// Calls a function whose first argument receives a handle or an address, and returns that.
macro_rules! make {
    ($name:ident($($argument:expr),*)) => {{
        let mut made = 0usize;
        $crate::tests::api::ok!($name(&raw mut made $(, $argument)*));
        made
    }};
}
pub(super) use make;

/// Makes a device current, and returns a new stream on it.
pub(super) fn open(device: usize) -> usize {
    ok!(cuInit(0));
    let context = make!(cuDevicePrimaryCtxRetain(device));
    ok!(cuCtxSetCurrent(context));
    make!(cuStreamCreate(1))
}

pub(super) fn upload<T>(values: &[T], stream: usize) -> usize {
    let address = make!(cuMemAllocAsync(size_of_val(values), stream));
    ok!(cuMemcpyHtoDAsync_v2(address, values.as_ptr(), size_of_val(values), stream));
    address
}

pub(super) fn download<T: Copy + Default, const N: usize>(address: usize, stream: usize) -> Result<[T; N], Code> {
    let mut values = [T::default(); N];
    match call!(cuMemcpyDtoHAsync_v2(values.as_mut_ptr(), address, size_of::<[T; N]>(), stream)) {
        0 => Ok(values),
        code => Err(code),
    }
}
