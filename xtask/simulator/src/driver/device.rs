//! Start-up, devices and their primary contexts.

use std::ffi::{CStr, c_char};

use super::{CURRENT, Device, Driver, initialised, lock};
use crate::ffi::{Handle, Out, put, put_text, status};
use crate::settings::SETTINGS;
use crate::status::{
    Code, INVALID_CONTEXT, INVALID_DEVICE, INVALID_VALUE, NO_DEVICE, Result, describe, refuse, require,
};

const FIRST_CONTEXT: Handle = 0x1000;

impl Driver {
    pub(super) fn device(&mut self, ordinal: i32) -> Result<&mut Device> {
        self.devices.get_mut(ordinal as usize).ok_or(INVALID_DEVICE)
    }
}

#[unsafe(no_mangle)]
extern "C" fn cuInit(flags: u32) -> Code {
    status(|| {
        require!(flags == 0, INVALID_VALUE, "cuInit takes no flags");
        let mut driver = lock();
        driver.devices.resize_with(SETTINGS.devices, Device::default);
        if driver.devices.is_empty() { Err(NO_DEVICE) } else { Ok(()) }
    })
}

#[unsafe(no_mangle)]
extern "C" fn cuDriverGetVersion(version: Out<i32>) -> Code {
    status(|| put(version, SETTINGS.driver_version))
}

#[unsafe(no_mangle)]
extern "C" fn cuGetErrorString(code: Code, text: Out<*const c_char>) -> Code {
    let found = describe(code).map(CStr::as_ptr);
    status(|| put(text, found.unwrap_or(std::ptr::null())).and(found.map(drop).ok_or(INVALID_VALUE)))
}

#[unsafe(no_mangle)]
extern "C" fn cuDeviceGetCount(count: Out<i32>) -> Code {
    initialised(|driver| put(count, driver.devices.len() as i32))
}

#[unsafe(no_mangle)]
extern "C" fn cuDeviceGet(device: Out<i32>, ordinal: i32) -> Code {
    initialised(|driver| driver.device(ordinal).and_then(|_| put(device, ordinal)))
}

#[unsafe(no_mangle)]
unsafe extern "C" fn cuDeviceGetName(name: *mut c_char, room: i32, device: i32) -> Code {
    initialised(|driver| {
        driver.device(device)?;
        // SAFETY: the caller has that much room.
        unsafe { put_text(name, usize::try_from(room).or(Err(INVALID_VALUE))?, "sinew's simulator") }
    })
}

#[unsafe(no_mangle)]
extern "C" fn cuDeviceGetAttribute(value: Out<u32>, attribute: u32, device: i32) -> Code {
    const MULTIPROCESSORS: u32 = 16;
    const CAPABILITY_MAJOR: u32 = 75;
    const CAPABILITY_MINOR: u32 = 76;
    const MEMORY_POOLS_SUPPORTED: u32 = 115;
    initialised(|driver| {
        driver.device(device)?;
        let answer = match attribute {
            // Few, so that loops over a capped grid repeat.
            MULTIPROCESSORS => 2,
            // One that NVRTC does not know, so that we are given PTX.
            CAPABILITY_MAJOR => 99,
            CAPABILITY_MINOR => 0,
            MEMORY_POOLS_SUPPORTED => SETTINGS.pools.into(),
            _ => return Err(refuse(INVALID_VALUE, format_args!("device attribute {attribute} is not simulated"))),
        };
        put(value, answer)
    })
}

#[unsafe(no_mangle)]
extern "C" fn cuDevicePrimaryCtxRetain(context: Out<Handle>, device: i32) -> Code {
    initialised(|driver| {
        driver.device(device)?.retained = true;
        put(context, FIRST_CONTEXT + device as usize)
    })
}

#[unsafe(no_mangle)]
extern "C" fn cuCtxSetCurrent(context: Handle) -> Code {
    initialised(|driver| {
        let device = (context != 0).then(|| context.wrapping_sub(FIRST_CONTEXT));
        require!(device.is_none_or(|device| device < driver.devices.len()), INVALID_CONTEXT, "unknown context");
        CURRENT.set(device);
        Ok(())
    })
}
