//! Schedules the blocks of a launch, and the warps of a block between its barriers.

use super::races::Races;
use super::{LANES, Launch, Machine, Mask, Row, Warp, coordinates, volume};
use crate::memory::{Bytes, Memory};
use crate::ptx::Action;
use crate::status::{LAUNCH_FAILED, Outcome, fault};

/// Storage that one launch leaves to the next.
#[derive(Default)]
pub(crate) struct Scratch {
    launches: u64,
    spare_warps: Vec<Warp>,
    /// The block size that `thread_indices` is for.
    block_size: [u32; 3],
    pub(super) thread_indices: Vec<[Row; 3]>,
    pub(super) shared: Bytes,
    pub(super) races: Races,
}

impl Launch {
    pub(crate) fn run(&self, memory: &mut Memory, device: usize, scratch: &mut Scratch) -> Outcome {
        if scratch.block_size != self.block {
            scratch.block_size = self.block;
            let indices = |warp, axis: usize| {
                Row::from_fn(|lane| coordinates((warp * LANES + lane) as u64, self.block)[axis].into())
            };
            let warps = (volume(self.block) as usize).div_ceil(LANES);
            scratch.thread_indices = (0..warps).map(|warp| [0, 1, 2].map(|axis| indices(warp, axis))).collect();
        }
        scratch.launches += 1;
        // An irregular sequence, so that no kernel of a repeated series always gets the same order.
        let order = scratch.launches.wrapping_mul(0x9e37_79b9_7f4a_7c15) >> 62;
        let mut machine = Machine {
            launch: self,
            constants: &self.kernel.constants,
            memory,
            device,
            scratch,
            block: [0; 3],
            warp: Warp::default(),
            backwards: order & 1 != 0,
            tally: (0, 0),
        };
        let blocks = volume(self.grid);
        for turn in 0..blocks {
            machine.block = coordinates(if order & 2 == 0 { turn } else { blocks - 1 - turn }, self.grid);
            machine.run_block().map_err(|mut fault| {
                let thread = coordinates((machine.warp.index * LANES + fault.lane) as u64, self.block);
                let (name, block, message) = (&self.kernel.name, machine.block, &fault.message);
                fault.message = format!("kernel `{name}`, block {block:?}, thread {thread:?}: {message}");
                fault
            })?;
            machine.backwards ^= true;
        }
        Ok(())
    }
}

impl Machine<'_> {
    fn run_block(&mut self) -> Outcome {
        let shared = self.launch.kernel.shared.size + self.launch.dynamic_shared;
        self.scratch.shared.reset(shared);
        self.scratch.races.start_block(shared);
        let threads = volume(self.launch.block) as usize;
        let warps = threads.div_ceil(LANES);
        let mut waiting = Vec::new();
        for turn in 0..warps {
            let index = if self.backwards { warps - 1 - turn } else { turn };
            let mut warp = self.scratch.spare_warps.pop().unwrap_or_default();
            warp.start(&self.launch.kernel, index, Mask::MAX >> (LANES - (threads - index * LANES).min(LANES)));
            self.resume(warp, &mut waiting)?;
        }
        while !waiting.is_empty() {
            self.pass_barrier(&mut waiting)?;
            for warp in std::mem::take(&mut waiting) {
                self.resume(warp, &mut waiting)?;
            }
        }
        Ok(())
    }

    /// Runs a warp until it ends, or until it joins those `waiting` at a barrier.
    fn resume(&mut self, warp: Warp, waiting: &mut Vec<Warp>) -> Outcome {
        self.warp = warp;
        self.run_warp()?;
        let warp = std::mem::take(&mut self.warp);
        if warp.paths.is_empty() { &mut self.scratch.spare_warps } else { waiting }.push(warp);
        Ok(())
    }

    fn pass_barrier(&mut self, waiting: &mut [Warp]) -> Outcome {
        let kernel = &self.launch.kernel;
        let barrier = waiting[0].paths[0].at;
        self.tally = (0, 0);
        for warp in waiting {
            std::mem::swap(&mut self.warp, warp);
            if let Some(stray) = self.warp.paths.iter().find(|path| path.at != barrier) {
                let (here, there) = (kernel.quote(stray.at), kernel.quote(barrier));
                let message = format!("waits at {here}, while other threads wait at {there}");
                return fault(LAUNCH_FAILED, stray.mask.trailing_zeros() as usize, message);
            }
            if let Action::Barrier { vote: Some(vote) } = kernel.operations[barrier].action {
                self.tally.0 += (self.holds(vote) & self.warp.live).count_ones();
                self.tally.1 += self.warp.live.count_ones();
            }
            self.warp.continue_at(barrier + 1);
            std::mem::swap(&mut self.warp, warp);
        }
        self.scratch.races.pass_barrier();
        Ok(())
    }
}
