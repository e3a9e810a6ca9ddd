//! When an idle block goes back to the system.
//!
//! A block expires soon, so that a service doesn't keep its peak. A loop with long steps then has to allocate it again,
//! which shows how long blocks of that size must be kept. So a steady loop pays for its first few steps only.

use std::time::Duration;

/// The unit of [`Time::ticks`].
pub(super) const TICK: Duration = Duration::from_millis(250);
/// Half a minute. Allocating again costs little beside so long a pause, so nothing is learned from one.
const LONGEST_STEP: u64 = 120;
const FIRST_LIFETIME: Time = Time { returns: 256, ticks: 2 };

/// A moment or a span, by two clocks: one for a process at work, and one that also runs while it waits.
#[derive(Clone, Copy)]
pub(super) struct Time {
    /// Counts the blocks that come back to the pool.
    pub(super) returns: u64,
    pub(super) ticks: u64,
}

impl Time {
    fn since(self, earlier: Self) -> Self {
        Self { returns: self.returns - earlier.returns, ticks: self.ticks - earlier.ticks }
    }
}

/// What is known of the blocks of one size.
pub(super) struct Expiry {
    lifetime: Time,
    /// When the first block that expired, and was not missed yet, had become idle.
    unmissed: Option<Time>,
}

impl Expiry {
    pub(super) const NEW: Self = Self { lifetime: FIRST_LIFETIME, unmissed: None };

    /// Whether a block that has been idle `since` then must go. If so, that is remembered.
    pub(super) fn expires(&mut self, since: Time, now: Time) -> bool {
        let age = now.since(since);
        let is_over = age.returns > self.lifetime.returns || age.ticks > self.lifetime.ticks;
        if is_over {
            self.unmissed.get_or_insert(since);
        }
        is_over
    }

    /// When a block that would serve now, had it not expired, became idle.
    pub(super) fn take_missed(&mut self) -> Option<Time> {
        self.unmissed.take()
    }

    /// Makes blocks outlast a pause like this one, with room to spare.
    pub(super) fn outlast(&mut self, since: Time, now: Time) {
        let pause = now.since(since);
        self.lifetime.returns = self.lifetime.returns.max(2 * pause.returns);
        self.lifetime.ticks = self.lifetime.ticks.max(2 * pause.ticks);
    }

    /// Starts afresh if the blocks that expired have not been missed for long.
    pub(super) fn forget(&mut self, now: Time) {
        if self.unmissed.is_some_and(|since| now.since(since).ticks > LONGEST_STEP) {
            *self = Self::NEW;
        }
    }

    /// Whether a pause is being measured.
    pub(super) fn needs_ticks(&self) -> bool {
        self.unmissed.is_some()
    }
}
