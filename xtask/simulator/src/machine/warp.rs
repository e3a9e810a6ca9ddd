//! Runs one warp. Lanes that branch apart take turns, earliest instruction first, and merge where they meet.

use super::{LANES, Machine, Mask, Row, lanes};
use crate::memory::{Bytes, POISON};
use crate::ptx::{Action, Kernel, Register};
use crate::simd::vectorised;
use crate::status::{ILLEGAL_INSTRUCTION, LAUNCH_FAILED, LAUNCH_TIMEOUT, Outcome, fault};

/// A warp that branches this often is taken to be stuck.
const MOST_BRANCHES: u64 = 1 << 29;

#[derive(Clone, Copy, PartialEq)]
enum Waiting {
    No,
    ForLanes,
    ForBlock,
}

/// Lanes that are at the same instruction.
#[derive(Clone, Copy)]
pub(super) struct Path {
    pub(super) at: usize,
    pub(super) mask: Mask,
    waiting: Waiting,
}

/// A `cp.async` that has not been waited for.
pub(crate) struct AsyncCopy {
    pub(crate) lane: usize,
    /// How many groups its lane has committed since.
    pub(crate) age: u64,
    pub(crate) destination: *mut u8,
    pub(crate) len: usize,
    pub(crate) bytes: [u8; 16],
}

// SAFETY: the pointer is only followed during the launch that made it, on that launch's thread.
unsafe impl Send for AsyncCopy {}

#[derive(Default)]
pub(crate) struct Warp {
    pub(crate) index: usize,
    /// The lanes that have not exited.
    pub(crate) live: Mask,
    pub(crate) copies: Vec<AsyncCopy>,
    pub(super) registers: Vec<Row>,
    pub(super) local: Bytes,
    pub(super) paths: Vec<Path>,
    pub(super) met_at: u64,
    branches: u64,
}

impl Warp {
    pub(super) fn start(&mut self, kernel: &Kernel, index: usize, live: Mask) {
        // Registers keep an earlier kernel's values: clearing them would cost more than most launches.
        if self.registers.len() < kernel.registers {
            self.registers.resize(kernel.registers, Row([POISON; LANES]));
        }
        self.local.reset(kernel.local.size * LANES);
        self.copies.clear();
        (self.index, self.live, self.branches) = (index, live, 0);
        self.continue_at(0);
    }

    pub(super) fn continue_at(&mut self, at: usize) {
        self.paths.clear();
        self.park(at, self.live, Waiting::No);
    }

    fn park(&mut self, at: usize, mask: Mask, waiting: Waiting) {
        if mask != 0 {
            self.paths.push(Path { at, mask, waiting });
        }
    }

    /// Removes the paths that are `chosen`, and returns their lanes.
    fn take(&mut self, chosen: impl Fn(&Path) -> bool) -> Mask {
        self.paths.extract_if(.., |path| chosen(path)).fold(0, |mask, path| mask | path.mask)
    }

    fn earliest(&self) -> Option<usize> {
        self.paths.iter().filter(|path| path.waiting == Waiting::No).map(|path| path.at).min()
    }

    fn exit(&mut self, mask: Mask) {
        self.live &= !mask;
        // Nobody waits for a lane that has exited.
        for path in self.paths.iter_mut().filter(|path| path.waiting == Waiting::ForLanes) {
            path.waiting = Waiting::No;
        }
    }
}

impl Machine<'_> {
    /// Runs until every lane has exited or is at a barrier.
    pub(super) fn run_warp(&mut self) -> Outcome {
        loop {
            while let Some(mut at) = self.warp.earliest() {
                let mask = self.warp.take(|path| path.at == at && path.waiting != Waiting::ForBlock);
                let outcome = vectorised(
                    #[inline(always)]
                    || self.follow(&mut at, mask),
                );
                outcome.map_err(|mut fault| {
                    fault.message += &format!(", in {}", self.launch.kernel.quote(at));
                    fault
                })?;
            }
            if !self.meet_across_instructions()? {
                return Ok(());
            }
        }
    }

    /// Runs the lanes of `mask` until they split, wait, exit or catch up with others.
    #[inline(always)]
    fn follow(&mut self, at: &mut usize, mask: Mask) -> Outcome {
        let kernel = &*self.launch.kernel;
        let others = self.warp.earliest().unwrap_or(usize::MAX);
        while *at < others {
            let operation = &kernel.operations[*at];
            let active = match operation.guard {
                Some((predicate, flip)) => mask & (self.holds(predicate) ^ flip),
                None => mask,
            };
            match &operation.action {
                _ if active == 0 => {}
                Action::Run(step) => step(self, active)?,
                &Action::Branch(label) if active == mask => {
                    self.warp.branches += 1;
                    if self.warp.branches > MOST_BRANCHES {
                        return fault(LAUNCH_TIMEOUT, mask.trailing_zeros() as usize, "never ends");
                    }
                    *at = kernel.labels[label];
                    continue;
                }
                action => {
                    self.warp.park(*at + 1, mask & !active, Waiting::No);
                    return self.redirect(action, *at, active);
                }
            }
            *at += 1;
        }
        self.warp.park(*at, mask, Waiting::No);
        Ok(())
    }

    fn redirect(&mut self, action: &Action, at: usize, mask: Mask) -> Outcome {
        match action {
            Action::Run(_) => unreachable!("a step does not change the flow"),
            Action::Branch(label) => self.warp.park(self.launch.kernel.labels[*label], mask, Waiting::No),
            Action::Exit => self.warp.exit(mask),
            Action::Barrier { .. } => self.warp.park(at, mask, Waiting::ForBlock),
            Action::Converge { members, step } => {
                let mask = mask | self.warp.take(|path| path.at == at && path.waiting == Waiting::ForLanes);
                if self.named(*members, mask)? & !mask != 0 {
                    self.warp.park(at, mask, Waiting::ForLanes);
                    return Ok(());
                }
                step.as_ref().map_or(Ok(()), |step| step(self, mask))?;
                self.lanes_met();
                self.warp.park(at + 1, mask, Waiting::No);
            }
        }
        Ok(())
    }

    /// The live lanes that the lanes of `mask` wait for.
    fn named(&self, members: Register, mask: Mask) -> Outcome<Mask> {
        let (members, mut named) = (self.read(members), 0);
        for lane in lanes(mask) {
            if members[lane] >> lane & 1 == 0 {
                return fault(ILLEGAL_INSTRUCTION, lane, "the lane is not in its own member mask");
            }
            named |= members[lane] as Mask;
        }
        Ok(named & self.warp.live)
    }

    /// When no lane can run, frees those that wait for each other at different `__syncwarp`s. Any other wait for
    /// lanes would last for ever.
    fn meet_across_instructions(&mut self) -> Outcome<bool> {
        let kernel = &*self.launch.kernel;
        let stuck = || self.warp.paths.iter().filter(|path| path.waiting == Waiting::ForLanes);
        let can_meet = |path: &&Path| matches!(kernel.operations[path.at].action, Action::Converge { step: None, .. });
        let arrived = stuck().filter(can_meet).fold(0, |mask, path| mask | path.mask);
        for path in stuck() {
            let Action::Converge { members, .. } = kernel.operations[path.at].action else { continue };
            let missing = self.named(members, path.mask)? & !if can_meet(&path) { arrived } else { path.mask };
            if missing != 0 {
                let message = format!("lanes {missing:#010x} never reach {}", kernel.quote(path.at));
                return fault(LAUNCH_FAILED, path.mask.trailing_zeros() as usize, message);
            }
        }
        for path in self.warp.paths.iter_mut().filter(|path| path.waiting == Waiting::ForLanes) {
            (path.at, path.waiting) = (path.at + 1, Waiting::No);
        }
        if arrived != 0 {
            self.lanes_met();
        }
        Ok(arrived != 0)
    }
}
