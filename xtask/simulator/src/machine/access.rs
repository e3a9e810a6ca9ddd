//! Turns the addresses of a warp's lanes into host pointers, checking each.

use super::{LANES, Machine, Mask, Row, lanes, mask_where};
use crate::memory::Span;
use crate::ptx::{Location, Space};
use crate::simd::vectorised;
use crate::status::{ILLEGAL_ADDRESS, LAUNCH_FAILED, MISALIGNED_ADDRESS, Outcome, fault};

#[derive(Clone, Copy)]
pub(crate) struct Access {
    pub(crate) location: Location,
    /// In bytes. It is also the alignment that the address needs.
    pub(crate) size: usize,
    pub(crate) writes: bool,
}

/// Where an access lands.
pub(crate) struct Places {
    /// In every lane, a pointer to as many bytes as the access needs. An idle lane repeats an active one's.
    pointers: Row,
    /// The lanes that are in shared memory.
    pub(crate) shared: Mask,
}

impl Places {
    #[inline(always)]
    pub(crate) fn pointer(&self, lane: usize) -> *mut u8 {
        self.pointers[lane] as *mut u8
    }
}

impl Machine<'_> {
    /// `mask` must not be empty.
    pub(crate) fn locate(&mut self, access: &Access, mask: Mask) -> Outcome<Places> {
        vectorised(
            #[inline(always)]
            || self.locate_lanes(access, mask),
        )
    }

    #[inline(always)]
    fn locate_lanes(&mut self, access: &Access, mask: Mask) -> Outcome<Places> {
        let Location { space, base, offset } = access.location;
        let size = access.size as u64;
        let width = if space == Space::Shared { u32::MAX.into() } else { u64::MAX };
        let base = self.read(base);
        let addresses = Row::from_fn(|lane| base[lane].wrapping_add(offset) & width);
        let mut places = Places { pointers: Row::ZERO, shared: 0 };
        let mut left = mask;
        // Nearly always, one allocation serves all lanes.
        while left != 0 {
            let first = left.trailing_zeros() as usize % LANES;
            let (span, found) = self.span(access, addresses[first]).map_err(|mut fault| {
                fault.lane = first;
                fault
            })?;
            let lane_stride = if found == Space::Local { self.launch.kernel.local.size as u64 } else { 0 };
            let offset = |lane: usize| addresses[lane].wrapping_sub(span.address);
            let served =
                left & mask_where(|lane| (offset(lane) <= span.len - size) & (addresses[lane] & (size - 1) == 0));
            let pointer = |lane| (span.host as u64).wrapping_add(offset(lane)).wrapping_add(lane as u64 * lane_stride);
            if served != Mask::MAX && left == mask {
                places.pointers = Row([pointer(first); LANES]);
            }
            places.pointers.assign(served, &Row::from_fn(pointer));
            places.shared |= if found == Space::Shared { served } else { 0 };
            left &= !served;
        }
        Ok(places)
    }

    /// The allocation or variable that holds a valid access at `address`, and the space it is in.
    #[inline(always)]
    fn span(&mut self, access: &Access, address: u64) -> Outcome<(Span, Space)> {
        let (space, base) = match access.location.space {
            Space::Generic => (Space::of_generic(address), Space::of_generic(address).base()),
            space => (space, 0),
        };
        let (launch, size) = (self.launch, access.size as u64);
        let window = match space {
            Space::Shared => Some((&launch.kernel.shared, self.scratch.shared.start())),
            Space::Local => Some((&launch.kernel.local, self.warp.local.start())),
            Space::Param if access.writes => return fault(ILLEGAL_ADDRESS, 0, "writes to a kernel parameter"),
            Space::Param => Some((&launch.kernel.parameters, launch.parameters.as_ptr().cast_mut())),
            _ => None,
        };
        let span = match window {
            None => self.memory.span(self.device, address)?,
            Some((window, storage)) => {
                let Some(region) = window.region(address - base) else {
                    return fault(ILLEGAL_ADDRESS, 0, format_args!("{address:#x} is in no {space:?} variable"));
                };
                let dynamic = if space == Space::Shared { launch.dynamic_shared } else { 0 };
                let (start, len) = region.len.map_or((window.size, dynamic), |len| (region.start, len));
                Span { address: base + region.address, len: len as u64, host: storage.wrapping_add(start) }
            }
        };
        span.locate(address, size)?;
        if address & (size - 1) != 0 {
            return fault(MISALIGNED_ADDRESS, 0, format_args!("{address:#x} is not aligned to {size} bytes"));
        }
        Ok((span, space))
    }

    /// Checks the lanes of an access that are in shared memory for races.
    pub(crate) fn watch_all(&mut self, places: &Places, access: &Access) -> Outcome {
        lanes(places.shared).try_for_each(|lane| self.watch(lane, places.pointer(lane), access.size, access.writes))
    }

    /// Checks one lane's access to shared memory for races.
    #[inline(always)]
    pub(crate) fn watch(&mut self, lane: usize, pointer: *mut u8, size: usize, writes: bool) -> Outcome {
        let start = pointer as usize - self.scratch.shared.start() as usize;
        let thread = self.warp.index * LANES + lane;
        for word in 0..size.div_ceil(4) {
            if let Err(message) = self.scratch.races.note(start + 4 * word, thread, self.warp.met_at, writes) {
                return fault(LAUNCH_FAILED, lane, message);
            }
        }
        Ok(())
    }
}
