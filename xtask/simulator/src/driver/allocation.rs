//! Allocating and freeing, in stream order.

use super::{Work, in_context, initialised};
use crate::ffi::{Handle, Out, put};
use crate::settings::SETTINGS;
use crate::status::{Code, INVALID_VALUE, NOT_SUPPORTED, OUT_OF_MEMORY, refuse, require};

const FIRST_POOL: Handle = 0x2000;

#[unsafe(no_mangle)]
extern "C" fn cuMemAllocAsync(out: Out<u64>, len: usize, stream: Handle) -> Code {
    in_context(|driver, _| {
        let device = driver.stream(stream)?.device;
        driver.forbid_capture_of(stream, "cuMemAllocAsync")?;
        if len == 0 {
            return put(out, 0);
        }
        if len > SETTINGS.memory - driver.devices[device].used {
            return Err(OUT_OF_MEMORY);
        }
        let address = driver.memory.reserve(device, len)?;
        driver.devices[device].used += len;
        driver.allocations.insert(address, (device, len));
        let allocate = Work::task(move |memory, _| {
            memory.make_live(address);
            Ok(())
        });
        driver.submit(stream, allocate).and_then(|()| put(out, address))
    })
}

#[unsafe(no_mangle)]
extern "C" fn cuMemFreeAsync(address: u64, stream: Handle) -> Code {
    in_context(|driver, _| {
        driver.forbid_capture_of(stream, "cuMemFreeAsync")?;
        if address == 0 {
            return Ok(());
        }
        let Some((device, len)) = driver.allocations.remove(&address) else {
            return Err(refuse(INVALID_VALUE, format_args!("{address:#x} is freed, but is not a live allocation")));
        };
        driver.devices[device].used -= len;
        let free = Work::task(move |memory, _| {
            memory.release(address);
            Ok(())
        });
        driver.submit(stream, free)
    })
}

#[unsafe(no_mangle)]
extern "C" fn cuDeviceGetDefaultMemPool(pool: Out<Handle>, device: i32) -> Code {
    initialised(|driver| driver.device(device).and_then(|_| put(pool, FIRST_POOL + device as usize)))
}

/// How much freed memory a pool keeps changes only speed.
#[unsafe(no_mangle)]
extern "C" fn cuMemPoolSetAttribute(pool: Handle, attribute: u32, value: *const u64) -> Code {
    const RELEASE_THRESHOLD: u32 = 4;
    initialised(|driver| {
        require!(pool.wrapping_sub(FIRST_POOL) < driver.devices.len(), INVALID_VALUE, "unknown pool");
        require!(attribute == RELEASE_THRESHOLD, NOT_SUPPORTED, "pool attribute {attribute} is not simulated");
        require!(!value.is_null(), INVALID_VALUE, "the pool's threshold is null");
        Ok(())
    })
}
