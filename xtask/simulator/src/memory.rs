//! Device memory: allocations of exact size, at addresses that the host cannot follow.
//!
//! An address is a generation, a slot and an offset. Generations start at bit 56, so no address is canonical.

use std::collections::VecDeque;

use crate::status::{ILLEGAL_ADDRESS, OUT_OF_MEMORY, Outcome, Result, fault};

/// A NaN in every float format, and a huge index.
pub(crate) const POISON: u64 = 0x7ffb_7ffb_7ffb_7ffb;
pub(crate) const LARGEST: usize = 1 << 34;
const SLOT_SHIFT: u32 = 36;
const SLOTS: usize = 1 << 20;
/// Mid-slot, so that an access before the start is traced to its allocation; and aligned no better than is promised.
const START: u64 = (1 << 35) + 256;
/// How many freed slots wait before one is used again.
const QUARANTINE: usize = 4096;

/// Poisoned bytes, which the device reaches through raw pointers.
#[derive(Default)]
pub(crate) struct Bytes(Vec<u64>);

impl Bytes {
    pub(crate) fn reset(&mut self, len: usize) {
        self.0.clear();
        self.0.resize(len.div_ceil(8), POISON);
    }

    pub(crate) fn start(&mut self) -> *mut u8 {
        self.0.as_mut_ptr().cast()
    }
}

/// Addresses that the device may use, and where they are on the host.
#[derive(Clone, Copy)]
pub(crate) struct Span {
    pub(crate) address: u64,
    pub(crate) len: u64,
    pub(crate) host: *mut u8,
}

impl Span {
    pub(crate) fn locate(self, address: u64, len: u64) -> Outcome<*mut u8> {
        let offset = address.wrapping_sub(self.address);
        if offset > self.len || len > self.len - offset {
            let (offset, size) = (offset as i64, self.len);
            let message = format!("{len} bytes at {address:#x} are out of bounds: offset {offset} in {size} bytes");
            return fault(ILLEGAL_ADDRESS, 0, message);
        }
        Ok(self.host.wrapping_add(offset as usize))
    }
}

struct Allocation {
    address: u64,
    len: usize,
    device: usize,
    live: bool,
    /// Empty until first touched.
    bytes: Bytes,
}

#[derive(Default)]
pub(crate) struct Memory {
    slots: Vec<Allocation>,
    vacant: VecDeque<usize>,
}

fn slot_of(address: u64) -> usize {
    (address >> SLOT_SHIFT) as usize % SLOTS
}

impl Memory {
    /// Picks an address, which is usable once it is made live.
    pub(crate) fn reserve(&mut self, device: usize, len: usize) -> Result<u64> {
        let reused = if self.vacant.len() > QUARANTINE { self.vacant.pop_front() } else { None };
        let slot = reused.unwrap_or(self.slots.len());
        if slot == SLOTS {
            return Err(OUT_OF_MEMORY);
        }
        let generation = reused.map_or(0, |slot| self.slots[slot].address >> 56) % 127 + 1;
        let address = (generation << 56) + ((slot as u64) << SLOT_SHIFT) + START;
        let allocation = Allocation { address, len, device, live: false, bytes: Bytes::default() };
        match reused {
            Some(slot) => self.slots[slot] = allocation,
            None => self.slots.push(allocation),
        }
        Ok(address)
    }

    pub(crate) fn make_live(&mut self, address: u64) {
        self.slots[slot_of(address)].live = true;
    }

    pub(crate) fn release(&mut self, address: u64) {
        let allocation = &mut self.slots[slot_of(address)];
        (allocation.live, allocation.bytes) = (false, Bytes::default());
        self.vacant.push_back(slot_of(address));
    }

    /// The device whose allocation, live or not, holds all these bytes.
    pub(crate) fn owner(&self, address: u64, len: usize) -> Option<usize> {
        let allocation = self.slots.get(slot_of(address))?;
        let end = address.checked_sub(allocation.address)?.checked_add(len as u64)?;
        (end <= allocation.len as u64).then_some(allocation.device)
    }

    /// The live allocation at or near `address`.
    #[inline]
    pub(crate) fn span(&mut self, device: usize, address: u64) -> Outcome<Span> {
        let same = |allocation: &&mut Allocation| allocation.address >> SLOT_SHIFT == address >> SLOT_SHIFT;
        let Some(allocation) = self.slots.get_mut(slot_of(address)).filter(same) else {
            return fault(ILLEGAL_ADDRESS, 0, format_args!("{address:#x} is in no allocation"));
        };
        let Allocation { len, device: owner, .. } = *allocation;
        if !allocation.live {
            return fault(ILLEGAL_ADDRESS, 0, format_args!("{address:#x} is in a freed allocation of {len} bytes"));
        }
        if owner != device {
            return fault(ILLEGAL_ADDRESS, 0, format_args!("{address:#x} is on device {owner}, not {device}"));
        }
        if allocation.bytes.0.is_empty() {
            allocation.bytes.reset(len);
        }
        Ok(Span { address: allocation.address, len: len as u64, host: allocation.bytes.start() })
    }

    pub(crate) fn bytes(&mut self, device: usize, address: u64, len: usize) -> Outcome<&mut [u8]> {
        if len == 0 {
            return Ok(&mut []);
        }
        let start = self.span(device, address)?.locate(address, len as u64)?;
        // SAFETY: the range lies in one allocation, which stays borrowed through `self`.
        Ok(unsafe { std::slice::from_raw_parts_mut(start, len) })
    }
}
