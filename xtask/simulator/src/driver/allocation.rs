//! Allocating and freeing: at once, in stream order, from pools, and page-locked on the host.

use super::stream::synchronise;
use super::{Driver, NodeKind, Work, in_context, initialised, with_context};
use crate::ffi::{Handle, Out, put, status};
use crate::settings::SETTINGS;
use crate::status::{Code, INVALID_VALUE, OUT_OF_MEMORY, Result, refuse, require};

pub(super) enum Allocation {
    Plain {
        device: usize,
        len: usize,
        pool: Handle,
    },
    /// Lives from a graph's allocation node until it is freed, once for each launch.
    InGraph {
        live: bool,
    },
}

pub(super) struct Pool {
    device: usize,
    limit: usize,
    /// By their `CUmemPool_attribute`.
    attributes: [u64; 9],
}

const RELEASE_THRESHOLD: usize = 4;
const RESERVED: usize = 5;
const USED: usize = 7;

impl Pool {
    /// A limit of zero is none.
    pub(super) fn new(device: usize, limit: usize) -> Self {
        Self { device, limit: if limit == 0 { usize::MAX } else { limit }, attributes: [0, 1, 1, 1, 0, 0, 0, 0, 0] }
    }

    fn keep_at_most(&mut self, bytes: u64) {
        self.attributes[RESERVED] = self.attributes[RESERVED].min(bytes).max(self.attributes[USED]);
        // Each count is followed by its highest value.
        for count in [RESERVED, USED] {
            self.attributes[count + 1] = self.attributes[count + 1].max(self.attributes[count]);
        }
    }
}

/// The start of `CUmemPoolProps`.
#[repr(C)]
struct PoolProperties {
    allocation_type: u32,
    handle_types: u32,
    location_type: u32,
    device: i32,
    security: usize,
    limit: usize,
}

impl Driver {
    /// `pool` is zero for none.
    fn allocate(&mut self, device: usize, len: usize, pool: Handle) -> Result<u64> {
        if len > SETTINGS.memory - self.devices[device].used {
            return Err(OUT_OF_MEMORY);
        }
        if let Ok(pool) = self.pools.get(pool) {
            if pool.attributes[USED] as usize + len > pool.limit {
                return Err(OUT_OF_MEMORY);
            }
            pool.attributes[USED] += len as u64;
            pool.keep_at_most(u64::MAX);
        }
        let address = self.memory.reserve(device, len)?;
        self.devices[device].used += len;
        self.allocations.insert(address, Allocation::Plain { device, len, pool });
        Ok(address)
    }

    fn allocate_in_order(&mut self, len: usize, pool: Handle, stream: Handle) -> Result<u64> {
        let device = self.pools.get(pool)?.device;
        let address = if len == 0 {
            return Ok(0);
        } else if self.streams.get(stream)?.capture.is_none() {
            self.allocate(device, len, pool)?
        } else if len <= SETTINGS.memory {
            let address = self.memory.reserve(device, len)?;
            self.allocations.insert(address, Allocation::InGraph { live: false });
            address
        } else {
            return Err(OUT_OF_MEMORY);
        };
        self.submit(stream, Work::SetLive(address, true)).map(|()| address)
    }

    /// Takes an allocation off the books, and returns the work that frees it.
    fn free(&mut self, address: u64) -> Result<Work> {
        match self.allocations.get(&address) {
            Some(&Allocation::Plain { device, len, pool }) => {
                self.allocations.remove(&address);
                self.devices[device].used -= len;
                if let Ok(pool) = self.pools.get(pool) {
                    pool.attributes[USED] -= len as u64;
                    pool.keep_at_most(pool.attributes[RELEASE_THRESHOLD]);
                }
                Ok(Work::task(NodeKind::Free, move |memory, _| {
                    memory.release(address);
                    Ok(())
                }))
            }
            _ => self.note_graph_allocation(address, false, false).map(|()| Work::SetLive(address, false)),
        }
    }

    pub(super) fn note_graph_allocation(&mut self, address: u64, becomes_live: bool, may_be_live: bool) -> Result {
        match self.allocations.get_mut(&address) {
            Some(Allocation::InGraph { live }) if *live != becomes_live || may_be_live => {
                *live = becomes_live;
                Ok(())
            }
            _ if becomes_live => Err(refuse(INVALID_VALUE, "a graph is launched again before its memory is freed")),
            _ => Err(refuse(INVALID_VALUE, format_args!("{address:#x} is freed, but is not a live allocation"))),
        }
    }
}

#[unsafe(no_mangle)]
extern "C" fn cuMemAlloc_v2(out: Out<u64>, len: usize) -> Code {
    in_context(|driver, device| {
        driver.forbid_unsafe_call("cuMemAlloc")?;
        require!(len > 0, INVALID_VALUE, "cuMemAlloc of no bytes");
        let address = driver.allocate(device, len, 0)?;
        driver.memory.set_live(address, true);
        put(out, address)
    })
}

/// Waits for the whole device, as the calls that unmap memory do.
fn finish_all(call: &str) -> Result {
    synchronise(|driver, device| {
        driver.forbid_unsafe_call(call).map(|()| driver.ends(|_, stream| stream.device == device))
    })
}

#[unsafe(no_mangle)]
extern "C" fn cuMemFree_v2(address: u64) -> Code {
    status(|| {
        finish_all("cuMemFree")?;
        with_context(|driver, _| {
            match (address != 0).then(|| driver.free(address)).transpose()? {
                Some(Work::SetLive(..)) => driver.memory.set_live(address, false),
                Some(_) => driver.memory.release(address),
                None => {}
            }
            Ok(())
        })
    })
}

#[unsafe(no_mangle)]
extern "C" fn cuMemAllocAsync(out: Out<u64>, len: usize, stream: Handle) -> Code {
    in_context(|driver, device| {
        let stream = driver.any_stream(stream, device)?;
        let pool = driver.devices[driver.streams.get(stream)?.device].default_pool;
        put(out, driver.allocate_in_order(len, pool, stream)?)
    })
}

#[unsafe(no_mangle)]
extern "C" fn cuMemAllocFromPoolAsync(out: Out<u64>, len: usize, pool: Handle, stream: Handle) -> Code {
    in_context(|driver, device| {
        let stream = driver.any_stream(stream, device)?;
        put(out, driver.allocate_in_order(len, pool, stream)?)
    })
}

#[unsafe(no_mangle)]
extern "C" fn cuMemFreeAsync(address: u64, stream: Handle) -> Code {
    in_context(|driver, device| {
        let stream = driver.any_stream(stream, device)?;
        let work = if address == 0 {
            return Ok(());
        } else if driver.streams.get(stream)?.capture.is_some() {
            let in_graph = matches!(driver.allocations.get(&address), Some(Allocation::InGraph { .. }));
            require!(in_graph, INVALID_VALUE, "a capture can only free what a graph allocated");
            Work::SetLive(address, false)
        } else {
            driver.free(address)?
        };
        driver.submit(stream, work)
    })
}

#[unsafe(no_mangle)]
extern "C" fn cuMemGetInfo_v2(free: Out<usize>, total: Out<usize>) -> Code {
    in_context(|driver, device| {
        put(free, SETTINGS.memory - driver.devices[device].used).and(put(total, SETTINGS.memory))
    })
}

#[unsafe(no_mangle)]
extern "C" fn cuDeviceGetDefaultMemPool(pool: Out<Handle>, device: i32) -> Code {
    initialised(|driver| put(pool, driver.device(device)?.default_pool))
}

#[unsafe(no_mangle)]
extern "C" fn cuMemPoolCreate(pool: Out<Handle>, properties: Option<&PoolProperties>) -> Code {
    initialised(|driver| {
        let &PoolProperties { allocation_type, location_type, device, limit, .. } = properties.ok_or(INVALID_VALUE)?;
        require!(allocation_type == 1 && location_type == 1, INVALID_VALUE, "a pool holds pinned memory of a device");
        driver.device(device)?;
        put(pool, driver.pools.add(Pool::new(device as usize, limit)))
    })
}

#[unsafe(no_mangle)]
extern "C" fn cuMemPoolDestroy(pool: Handle) -> Code {
    initialised(|driver| {
        let is_default = driver.devices.iter().any(|device| device.default_pool == pool);
        require!(!is_default, INVALID_VALUE, "a default pool cannot be destroyed");
        driver.pools.remove(pool).map(drop)
    })
}

#[unsafe(no_mangle)]
extern "C" fn cuMemPoolTrimTo(pool: Handle, keep: usize) -> Code {
    initialised(|driver| driver.pools.get(pool).map(|pool| pool.keep_at_most(keep as u64)))
}

#[unsafe(no_mangle)]
unsafe extern "C" fn cuMemPoolSetAttribute(pool: Handle, attribute: u32, value: *const u64) -> Code {
    initialised(|driver| {
        let value = match attribute as usize {
            0 | RESERVED | USED | 9.. => return Err(INVALID_VALUE),
            _ if value.is_null() => return Err(INVALID_VALUE),
            // SAFETY: the first attributes are `int`s.
            1..=3 => unsafe { value.cast::<u32>().read_unaligned().into() },
            // SAFETY: the others have 64 bits.
            _ => unsafe { value.read_unaligned() },
        };
        driver.pools.get(pool)?.attributes[attribute as usize] = value;
        Ok(())
    })
}

#[unsafe(no_mangle)]
unsafe extern "C" fn cuMemPoolGetAttribute(pool: Handle, attribute: u32, out: *mut u8) -> Code {
    initialised(|driver| {
        require!((1..9).contains(&attribute) && !out.is_null(), INVALID_VALUE, "unknown pool attribute {attribute}");
        let value = driver.pools.get(pool)?.attributes[attribute as usize].to_le_bytes();
        // SAFETY: the first attributes are `int`s, and the others have 64 bits.
        unsafe {
            out.copy_from_nonoverlapping(value.as_ptr(), if (attribute as usize) < RELEASE_THRESHOLD { 4 } else { 8 })
        };
        Ok(())
    })
}

#[unsafe(no_mangle)]
extern "C" fn cuMemHostAlloc(out: Out<u64>, len: usize, flags: u32) -> Code {
    in_context(|driver, _| {
        driver.forbid_unsafe_call("cuMemHostAlloc")?;
        require!(flags < 8, INVALID_VALUE, "unknown flags {flags:#x} for page-locked memory");
        if len > SETTINGS.memory.max(1 << 30) { Err(OUT_OF_MEMORY) } else { put(out, driver.memory.pin(len)) }
    })
}

#[unsafe(no_mangle)]
extern "C" fn cuMemAllocHost_v2(out: Out<u64>, len: usize) -> Code {
    cuMemHostAlloc(out, len, 0)
}

#[unsafe(no_mangle)]
extern "C" fn cuMemHostGetDevicePointer_v2(out: Out<u64>, address: u64, _flags: u32) -> Code {
    in_context(|driver, _| driver.memory.pinned(address).ok_or(INVALID_VALUE).and_then(|_| put(out, address)))
}

#[unsafe(no_mangle)]
extern "C" fn cuMemFreeHost(address: u64) -> Code {
    status(|| {
        finish_all("cuMemFreeHost")?;
        with_context(|driver, _| driver.memory.unpin(address).then_some(()).ok_or(INVALID_VALUE))
    })
}
