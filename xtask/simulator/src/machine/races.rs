//! Finds two threads that use the same shared memory, one of them writing, with no barrier between.

use super::LANES;

const THREAD_BITS: u32 = 11;
/// Stands for readers in several warps.
const SEVERAL: usize = (1 << THREAD_BITS) - 1;

/// When a byte was last used, and by which thread.
#[derive(Clone, Copy, Default)]
struct Use(u64);

impl Use {
    fn time(self) -> u64 {
        self.0 >> THREAD_BITS
    }

    fn thread(self) -> usize {
        self.0 as usize & SEVERAL
    }
}

#[derive(Default)]
pub(super) struct Races {
    /// Never goes back, so nothing is cleared between blocks.
    clock: u64,
    barrier_at: u64,
    /// The last write and read of each byte. A wide access only marks the first byte of each word.
    uses: Vec<(Use, Use)>,
}

impl Races {
    pub(super) fn tick(&mut self) -> u64 {
        self.clock += 1;
        self.clock
    }

    pub(super) fn start_block(&mut self, bytes: usize) {
        self.uses.resize(self.uses.len().max(bytes), Default::default());
        self.pass_barrier();
    }

    pub(super) fn pass_barrier(&mut self) {
        self.barrier_at = self.tick();
    }

    /// Notes an access by `thread`, whose warp last met at `met_at`. The error describes what it races with.
    #[inline(always)]
    pub(super) fn note(&mut self, offset: usize, thread: usize, met_at: u64, writes: bool) -> Result<(), String> {
        let (write, read) = &mut self.uses[offset];
        let recent = |earlier: Use| earlier.time() >= self.barrier_at;
        let other_warp = |earlier: Use| earlier.thread() / LANES != thread / LANES;
        let races = |earlier: Use| {
            recent(earlier) && earlier.thread() != thread && (other_warp(earlier) || earlier.time() >= met_at)
        };
        let by = |thread: usize| Use(self.clock << THREAD_BITS | thread as u64);
        if races(*write) {
            return Err(describe("write", *write));
        }
        if !writes {
            *read = by(if recent(*read) && other_warp(*read) { SEVERAL } else { thread });
        } else if races(*read) {
            return Err(describe("read", *read));
        } else {
            *write = by(thread);
        }
        Ok(())
    }
}

#[cold]
fn describe(access: &str, earlier: Use) -> String {
    let who = if earlier.thread() == SEVERAL { "other warps".into() } else { format!("thread {}", earlier.thread()) };
    format!("races in shared memory with a {access} by {who}")
}
