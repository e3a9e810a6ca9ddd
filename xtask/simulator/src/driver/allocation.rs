//! Allocating and freeing, in stream order or at once.

use super::{Driver, Work, in_context, initialised};
use crate::ffi::{Handle, Out, put};
use crate::settings::SETTINGS;
use crate::status::{Code, INVALID_VALUE, NOT_SUPPORTED, OUT_OF_MEMORY, Result, refuse, require};

const FIRST_POOL: Handle = 0x2000;

impl Driver {
    fn reserve(&mut self, device: usize, len: usize) -> Result<u64> {
        if len > SETTINGS.memory - self.devices[device].used {
            return Err(OUT_OF_MEMORY);
        }
        let address = self.memory.reserve(device, len)?;
        self.devices[device].used += len;
        self.allocations.insert(address, (device, len));
        Ok(address)
    }

    fn forget(&mut self, address: u64) -> Result {
        let Some((device, len)) = self.allocations.remove(&address) else {
            return Err(refuse(INVALID_VALUE, format_args!("{address:#x} is freed, but is not a live allocation")));
        };
        self.devices[device].used -= len;
        Ok(())
    }
}

#[unsafe(no_mangle)]
extern "C" fn cuMemAlloc_v2(out: Out<u64>, len: usize) -> Code {
    in_context(|driver, device| {
        require!(len > 0, INVALID_VALUE, "cuMemAlloc takes no size of zero");
        let address = driver.reserve(device, len)?;
        driver.memory.make_live(address);
        put(out, address)
    })
}

/// The real one may wait for work that uses the memory, but doesn't promise to.
#[unsafe(no_mangle)]
extern "C" fn cuMemFree_v2(address: u64) -> Code {
    in_context(|driver, _| driver.forget(address).map(|()| driver.memory.release(address)))
}

/// It is never freed.
#[unsafe(no_mangle)]
extern "C" fn cuMemHostAlloc(out: Out<*mut u8>, len: usize, flags: u32) -> Code {
    in_context(|driver, _| {
        require!(flags == 0, NOT_SUPPORTED, "flags {flags:#x} of pinned memory are not simulated");
        if !SETTINGS.pinning {
            return Err(OUT_OF_MEMORY);
        }
        let start = vec![0u8; len].leak().as_mut_ptr();
        driver.pinned.push(start as usize..start as usize + len);
        put(out, start)
    })
}

#[unsafe(no_mangle)]
extern "C" fn cuMemAllocAsync(out: Out<u64>, len: usize, stream: Handle) -> Code {
    in_context(|driver, _| {
        require!(SETTINGS.pools, NOT_SUPPORTED, "the device has no pools");
        let device = driver.stream(stream)?.device;
        driver.forbid_capture_of(stream, "cuMemAllocAsync")?;
        if len == 0 {
            return put(out, 0);
        }
        let address = driver.reserve(device, len)?;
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
        driver.forget(address)?;
        let free = Work::task(move |memory, _| {
            memory.release(address);
            Ok(())
        });
        driver.submit(stream, free)
    })
}

#[unsafe(no_mangle)]
extern "C" fn cuDeviceGetDefaultMemPool(pool: Out<Handle>, device: i32) -> Code {
    initialised(|driver| {
        require!(SETTINGS.pools, NOT_SUPPORTED, "the device has no pools");
        driver.device(device).and_then(|_| put(pool, FIRST_POOL + device as usize))
    })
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
