//! Start-up, devices and their primary contexts.

use std::ffi::c_char;

use super::allocation::Pool;
use super::queue::Stream;
use super::{CURRENT, Device, Driver, in_context, initialised, lock};
use crate::ffi::{Handle, Out, put, status};
use crate::machine::{MAX_SHARED, MAX_STATIC_SHARED, MAX_THREADS};
use crate::settings::SETTINGS;
use crate::status::{
    Code, INVALID_CONTEXT, INVALID_DEVICE, INVALID_VALUE, NO_DEVICE, Result, describe, refuse, require,
};

const FIRST_CONTEXT: Handle = 0x1000;
pub(super) const MAX_BLOCK: [u32; 3] = [1024, 1024, 64];
pub(super) const MAX_GRID: [u32; 3] = [i32::MAX as u32, 65535, 65535];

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
        for device in driver.devices.len()..SETTINGS.devices {
            let default_pool = driver.pools.add(Pool::new(device, 0));
            let legacy_stream = driver.streams.add(Stream::new(device, false));
            driver.devices.push(Device { retained: 0, sticky: 0, used: 0, default_pool, legacy_stream });
        }
        if driver.devices.is_empty() { Err(NO_DEVICE) } else { Ok(()) }
    })
}

#[unsafe(no_mangle)]
extern "C" fn cuDriverGetVersion(version: Out<i32>) -> Code {
    status(|| put(version, SETTINGS.driver_version))
}

fn put_text(out: Out<*const c_char>, text: Option<*const c_char>) -> Code {
    status(|| put(out, text.unwrap_or(std::ptr::null())).and(text.map(drop).ok_or(INVALID_VALUE)))
}

#[unsafe(no_mangle)]
extern "C" fn cuGetErrorName(code: Code, name: Out<*const c_char>) -> Code {
    put_text(name, describe(code).map(|(name, _)| name.as_ptr().cast()))
}

#[unsafe(no_mangle)]
extern "C" fn cuGetErrorString(code: Code, text: Out<*const c_char>) -> Code {
    put_text(text, describe(code).map(|(_, text)| text.as_ptr()))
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
unsafe extern "C" fn cuDeviceGetName(name: *mut u8, capacity: i32, device: i32) -> Code {
    initialised(|driver| {
        driver.device(device)?;
        require!(!name.is_null() && capacity > 0, INVALID_VALUE, "no room for the device's name");
        let mut text = b"Simulated GPU".to_vec();
        text.truncate(capacity as usize - 1);
        text.push(0);
        // SAFETY: the caller's buffer holds `capacity` bytes.
        unsafe { name.copy_from_nonoverlapping(text.as_ptr(), text.len()) };
        Ok(())
    })
}

#[unsafe(no_mangle)]
extern "C" fn cuDeviceGetAttribute(value: Out<u32>, attribute: u32, device: i32) -> Code {
    initialised(|driver| {
        driver.device(device)?;
        let answer = match attribute {
            1 => MAX_THREADS as u32,
            2..=4 => MAX_BLOCK[attribute as usize - 2],
            5..=7 => MAX_GRID[attribute as usize - 5],
            8 => MAX_STATIC_SHARED as u32,
            9 | 12 | 82 => 65536,    // constant bytes; registers per block and per multiprocessor
            10 => 32,                // warp size
            13 | 36 => 1_000_000,    // clocks, in kHz
            16 => 2,                 // multiprocessors: few, so that loops over a capped grid repeat
            18 | 20 => 0,            // integrated; compute mode
            19 | 31 | 41 | 115 => 1, // mapped memory, concurrent kernels, unified addresses, pools
            33 | 34 | 50 => device as u32, // place on the PCI bus
            37 => 256,               // bus width
            38 => 4 << 20,           // L2 bytes
            39 => 1536,              // threads per multiprocessor
            75 => 99,                // a compute capability that NVRTC does not know, so that we are given PTX
            76 => 0,
            81 => MAX_SHARED as u32 + 1024,
            97 => MAX_SHARED as u32,
            106 => 16, // blocks per multiprocessor
            _ => return Err(refuse(INVALID_VALUE, format_args!("device attribute {attribute} is not simulated"))),
        };
        put(value, answer)
    })
}

#[unsafe(no_mangle)]
extern "C" fn cuDeviceTotalMem_v2(bytes: Out<usize>, device: i32) -> Code {
    initialised(|driver| driver.device(device).and_then(|_| put(bytes, SETTINGS.memory)))
}

#[unsafe(no_mangle)]
extern "C" fn cuDevicePrimaryCtxRetain(context: Out<Handle>, device: i32) -> Code {
    initialised(|driver| {
        driver.device(device)?.retained += 1;
        put(context, FIRST_CONTEXT + device as usize)
    })
}

#[unsafe(no_mangle)]
extern "C" fn cuDevicePrimaryCtxRelease_v2(device: i32) -> Code {
    initialised(|driver| {
        let device = driver.device(device)?;
        device.retained = device.retained.checked_sub(1).ok_or(INVALID_CONTEXT)?;
        Ok(())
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

#[unsafe(no_mangle)]
extern "C" fn cuCtxGetCurrent(context: Out<Handle>) -> Code {
    initialised(|_| put(context, CURRENT.get().map_or(0, |device| FIRST_CONTEXT + device)))
}

#[unsafe(no_mangle)]
extern "C" fn cuCtxGetDevice(ordinal: Out<i32>) -> Code {
    in_context(|_, device| put(ordinal, device as i32))
}
