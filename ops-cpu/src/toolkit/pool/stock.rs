//! The idle blocks, and the limits on them.

use std::collections::VecDeque;
use std::ops::Range;

use super::block::{Block, CLASSES, class_size};
use super::expiry::{Expiry, Time};

/// The most that is ever kept idle.
const MAX_IDLE: usize = 1 << 30;
/// So much may always stay idle.
const ALLOWANCE: usize = 4 << 20;
/// Expired blocks are looked for whenever so many have come back.
const RETURNS_PER_SWEEP: u64 = 64;

struct Idle {
    since: Time,
    block: Block,
}

pub(super) struct Stock {
    /// By class, oldest first.
    idle: [VecDeque<Idle>; CLASSES],
    expiry: [Expiry; CLASSES],
    now: Time,
    idle_bytes: usize,
    used_bytes: usize,
    peak_bytes: usize,
}

/// The classes whose blocks serve a request for `class`.
fn serving(class: usize) -> Range<usize> {
    class..class + 3
}

impl Stock {
    pub(super) const fn new() -> Self {
        Self {
            idle: [const { VecDeque::new() }; CLASSES],
            expiry: [Expiry::NEW; CLASSES],
            now: Time { returns: 0, ticks: 0 },
            idle_bytes: 0,
            used_bytes: 0,
            peak_bytes: 0,
        }
    }

    #[inline]
    pub(super) fn take(&mut self, class: usize) -> Option<Block> {
        let block = match self.idle[serving(class)].iter_mut().find_map(warmest) {
            Some(Idle { block, .. }) => {
                self.idle_bytes -= class_size(block.class);
                block
            }
            None => self.allocate(class)?,
        };
        self.used_bytes += class_size(block.class);
        self.peak_bytes = self.peak_bytes.max(self.used_bytes);
        Some(block)
    }

    /// Takes a block back, and says whether a [`sweep`](Self::sweep) is due.
    #[inline]
    pub(super) fn put(&mut self, mut block: Block) -> bool {
        let size = class_size(block.class);
        self.used_bytes -= size;
        self.now.returns += 1;
        if size <= MAX_IDLE {
            block.thread = this_thread();
            self.idle_bytes += size;
            self.idle[block.class].push_back(Idle { since: self.now, block });
            self.shrink_to(MAX_IDLE);
        }
        self.has_excess() && self.now.returns.is_multiple_of(RETURNS_PER_SWEEP)
    }

    /// Removes the blocks that have expired, the largest first.
    pub(super) fn sweep(&mut self) -> Vec<Block> {
        let mut expired = Vec::new();
        for (idle, expiry) in self.idle.iter_mut().zip(&mut self.expiry).rev() {
            while self.idle_bytes > ALLOWANCE && idle.front().is_some_and(|old| expiry.expires(old.since, self.now)) {
                let Idle { block, .. } = idle.pop_front().expect("it has a front");
                self.idle_bytes -= class_size(block.class);
                expired.push(block);
            }
        }
        expired
    }

    /// Removes all blocks, and forgets the past.
    pub(super) fn clear(&mut self) -> Vec<Block> {
        self.expiry = [Expiry::NEW; CLASSES];
        self.idle_bytes = 0;
        self.peak_bytes = self.used_bytes;
        self.idle.iter_mut().flat_map(std::mem::take).map(|idle| idle.block).collect()
    }

    pub(super) fn tick(&mut self) {
        self.now.ticks += 1;
        self.expiry.iter_mut().for_each(|expiry| expiry.forget(self.now));
    }

    #[inline]
    pub(super) fn has_excess(&self) -> bool {
        self.idle_bytes > ALLOWANCE
    }

    pub(super) fn needs_ticks(&self) -> bool {
        self.has_excess() || self.expiry.iter().any(Expiry::needs_ticks)
    }

    fn allocate(&mut self, class: usize) -> Option<Block> {
        if let Some(since) = self.expiry[serving(class)].iter_mut().find_map(Expiry::take_missed) {
            self.expiry[class].outlast(since, self.now);
        }
        // Sizes that keep changing must not pile up: all blocks together stay within 1.5 times the most ever used.
        let used = self.used_bytes + class_size(class);
        let peak = self.peak_bytes.max(used);
        self.shrink_to(peak - used + peak / 2 + ALLOWANCE);
        Block::allocate(class).or_else(|| {
            self.shrink_to(0);
            Block::allocate(class)
        })
    }

    fn shrink_to(&mut self, bytes: usize) {
        while self.idle_bytes > bytes {
            let stocked = self.idle.iter_mut().filter(|idle| !idle.is_empty());
            let oldest = stocked.min_by_key(|idle| idle[0].since.returns);
            let Some(Idle { block, .. }) = oldest.and_then(VecDeque::pop_front) else { return };
            self.idle_bytes -= class_size(block.class);
        }
    }
}

/// A number that no other running thread has.
fn this_thread() -> usize {
    thread_local!(static MARK: u8 = const { 0 });
    MARK.with(|mark| std::ptr::from_ref(mark).addr())
}

/// The block that this thread returned last is likeliest to be in its cache, and not in that of another core.
fn warmest(idle: &mut VecDeque<Idle>) -> Option<Idle> {
    let thread = this_thread();
    match idle.iter().rev().take(64).position(|idle| idle.block.thread == thread) {
        None | Some(0) => idle.pop_back(),
        Some(from_back) => idle.remove(idle.len() - 1 - from_back),
    }
}

#[cfg(test)]
mod tests {
    use super::super::block::class_of;
    use super::*;

    const LARGE: usize = 32 << 20;

    /// Holds buffers of these sizes at once. Gives how many blocks expired meanwhile.
    fn hold(stock: &mut Stock, sizes: &[usize]) -> usize {
        let blocks: Vec<_> = sizes.iter().map(|&bytes| stock.take(class_of(bytes)).unwrap()).collect();
        blocks.into_iter().map(|block| if stock.put(block) { stock.sweep().len() } else { 0 }).sum()
    }

    fn wait(stock: &mut Stock, ticks: usize) -> usize {
        let tick = |_| {
            stock.tick();
            stock.sweep().len()
        };
        (0..ticks).map(tick).sum()
    }

    fn small_requests(stock: &mut Stock, count: usize) -> usize {
        (0..count).map(|_| hold(stock, &[1000, 5000])).sum()
    }

    #[test]
    fn small_requests_make_the_blocks_of_a_large_one_expire() {
        let mut stock = Stock::new();
        hold(&mut stock, &[LARGE, LARGE, LARGE / 4]);
        assert_eq!(small_requests(&mut stock, 200), 3);
        assert!(!stock.has_excess());
    }

    #[test]
    fn blocks_expire_within_a_second_without_work_and_then_the_clock_stops() {
        let mut stock = Stock::new();
        hold(&mut stock, &[LARGE, 1000]);
        assert_eq!(wait(&mut stock, 2), 0);
        assert_eq!(wait(&mut stock, 1), 1);
        wait(&mut stock, 120);
        assert!(!stock.needs_ticks());
    }

    #[test]
    fn a_steady_loop_keeps_its_blocks_however_long_a_step_is() {
        for (requests, ticks) in [(0, 0), (100, 0), (2000, 0), (0, 10), (2000, 100)] {
            let mut stock = Stock::new();
            let mut step = || {
                hold(&mut stock, &[LARGE, LARGE, LARGE / 4])
                    + small_requests(&mut stock, requests)
                    + wait(&mut stock, ticks)
            };
            let expired = [(); 8].map(|()| step());
            assert_eq!(expired[2..], [0; 6], "{requests} requests and {ticks} ticks in a step");
        }
    }

    #[test]
    fn a_rare_peak_is_never_kept() {
        let mut stock = Stock::new();
        for _ in 0..5 {
            hold(&mut stock, &[LARGE]);
            assert_eq!(small_requests(&mut stock, 200), 1);
            wait(&mut stock, 200);
        }
    }

    #[test]
    fn the_blocks_of_a_loop_expire_when_it_ends() {
        let mut stock = Stock::new();
        for _ in 0..5 {
            hold(&mut stock, &[LARGE]);
            wait(&mut stock, 10);
        }
        assert_eq!(wait(&mut stock, 11), 1);
    }
}
