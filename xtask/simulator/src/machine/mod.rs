//! Runs a kernel, one block and one warp at a time.

mod access;
mod block;
mod races;
mod warp;

use std::ops::{Deref, DerefMut};
use std::sync::Arc;

pub(crate) use access::{Access, Places};
pub(crate) use block::Scratch;
pub(crate) use warp::{AsyncCopy, Warp};

use crate::memory::Memory;
use crate::ptx::{Kernel, Register};

pub(crate) const LANES: usize = 32;
pub(crate) const MAX_THREADS: u64 = 1024;
pub(crate) const MAX_STATIC_SHARED: usize = 48 << 10;
/// The least that any card from sm_80 on allows a kernel to ask for.
pub(crate) const MAX_SHARED: usize = 99 << 10;
pub(crate) const MAX_PARAMETER_BYTES: usize = 32764;

/// A bit for each lane of a warp.
pub(crate) type Mask = u32;

pub(crate) fn lanes(mut mask: Mask) -> impl Iterator<Item = usize> {
    std::iter::from_fn(move || {
        let lane = (mask != 0).then(|| mask.trailing_zeros() as usize % LANES);
        mask &= mask.wrapping_sub(1);
        lane
    })
}

#[inline(always)]
pub(crate) fn mask_where(holds: impl Fn(usize) -> bool) -> Mask {
    let mut mask = 0;
    for lane in 0..LANES {
        mask |= Mask::from(holds(lane)) << lane;
    }
    mask
}

/// One register in every lane.
#[derive(Clone, Copy)]
#[repr(align(64))]
pub(crate) struct Row(pub(crate) [u64; LANES]);

impl Row {
    pub(crate) const ZERO: Self = Self([0; LANES]);

    #[inline(always)]
    pub(crate) fn from_fn(value: impl Fn(usize) -> u64) -> Self {
        let mut row = Self::ZERO;
        for lane in 0..LANES {
            row[lane] = value(lane);
        }
        row
    }

    #[inline(always)]
    pub(crate) fn assign(&mut self, mask: Mask, values: &Self) {
        if mask == Mask::MAX {
            *self = *values;
            return;
        }
        for lane in 0..LANES {
            let chosen = u64::from(u64::from(mask) & (1 << lane) != 0).wrapping_neg();
            self[lane] = values[lane] & chosen | self[lane] & !chosen;
        }
    }
}

impl Deref for Row {
    type Target = [u64; LANES];

    #[inline(always)]
    fn deref(&self) -> &Self::Target {
        &self.0
    }
}

impl DerefMut for Row {
    #[inline(always)]
    fn deref_mut(&mut self) -> &mut Self::Target {
        &mut self.0
    }
}

#[derive(Clone)]
pub(crate) struct Launch {
    pub(crate) kernel: Arc<Kernel>,
    pub(crate) grid: [u32; 3],
    pub(crate) block: [u32; 3],
    pub(crate) dynamic_shared: usize,
    pub(crate) parameters: Vec<u8>,
}

/// What an instruction can see.
pub(crate) struct Machine<'a> {
    pub(crate) launch: &'a Launch,
    constants: &'a [Row],
    memory: &'a mut Memory,
    device: usize,
    scratch: &'a mut Scratch,
    pub(crate) block: [u32; 3],
    /// The running warp.
    pub(crate) warp: Warp,
    /// Whether warps, and lanes in an atomic operation, take their turns from last to first.
    pub(crate) backwards: bool,
    /// How many threads voted yes at the last barrier, and how many took part.
    pub(crate) tally: (u32, u32),
}

impl Machine<'_> {
    #[inline(always)]
    pub(crate) fn read(&self, register: Register) -> &Row {
        let rows = if register.0 < Register::CONSTANT { &self.warp.registers[..] } else { self.constants };
        &rows[(register.0 & !Register::CONSTANT) as usize]
    }

    #[inline(always)]
    pub(crate) fn write(&mut self, register: Register, mask: Mask, values: &Row) {
        self.warp.registers[register.0 as usize].assign(mask, values);
    }

    /// The lanes in which a predicate holds.
    #[inline(always)]
    pub(crate) fn holds(&self, predicate: Register) -> Mask {
        let row = self.read(predicate);
        mask_where(|lane| row[lane] & 1 != 0)
    }

    /// The index of each lane's thread along one axis of the block.
    pub(crate) fn thread_indices(&self, axis: usize) -> &Row {
        &self.scratch.thread_indices[self.warp.index][axis]
    }

    /// Notes that the running warp's lanes have met, so that what they do next cannot race with what they did.
    pub(crate) fn lanes_met(&mut self) {
        self.warp.met_at = self.scratch.races.tick();
    }
}

/// The coordinates of the `index`th place of a grid or block.
fn coordinates(index: u64, size: [u32; 3]) -> [u32; 3] {
    let [x, y, _] = size.map(u64::from);
    [index % x, index / x % y, index / (x * y)].map(|coordinate| coordinate as u32)
}

pub(crate) fn volume(size: [u32; 3]) -> u64 {
    size.iter().fold(1, |volume, &side| volume.saturating_mul(side.into()))
}
