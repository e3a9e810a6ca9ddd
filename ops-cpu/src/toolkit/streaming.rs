//! Fetching the next weights while the caller is between ops.
//!
//! A model reads the same weights in the same order for every token or small input, and waits for memory at each.
//! Between two of them the workers have nothing to do. So the order is remembered, and they fetch their share of the
//! weights that came next last time. A wrong guess costs only the fetch.

use std::cell::RefCell;
use std::ops::Range;
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::Relaxed;

use super::vectors::{prefetch, prefetch_near};
use super::{Simd, lanes};

/// The most weights that a thread remembers. A model of a hundred blocks has fewer.
const MAX_WEIGHTS: usize = 2048;
/// How many weights ahead a worker may be.
const DEPTH: usize = 5;
/// The most bytes that it fetches of each, which is about what its cache holds.
const MAX_FETCHED: usize = 512 << 10;
const LINE: usize = 64;
/// How many bytes a stream is asked for ahead of its use.
const AHEAD: usize = 2048;

/// Asks for what a stream has some way after `current`, a line or more.
///
/// Zen 5 then reads a third faster. Zen 3 foresees streams by itself, and asking only slows it, so without AVX-512 this
/// does nothing.
#[inline(always)]
pub fn read_ahead<S: Simd, T: ?Sized>(current: &T) {
    if const { lanes::<S>() == 16 } {
        let first = std::ptr::from_ref(current).cast::<f32>().wrapping_byte_add(AHEAD);
        (0..size_of_val(current).div_ceil(LINE)).for_each(|line| prefetch_near(first.wrapping_byte_add(line * LINE)));
    }
}

/// A weight that a job reads. Threads share out the job's weights as if they were laid end to end.
#[derive(Clone, Copy, PartialEq)]
struct Weight {
    address: usize,
    len: usize,
    /// The bytes of the job's weights before this one, and of them all.
    offset: usize,
    total: usize,
    /// In how many equal parts it is read side by side.
    streams: usize,
}

impl Weight {
    /// The bytes of each stream that the thread in this `seat` starts on.
    fn share(self, seat: usize, threads: usize) -> Range<usize> {
        let edge = |seat: usize| (self.total / threads * seat).saturating_sub(self.offset).min(self.len) / self.streams;
        edge(seat)..edge(seat + 1)
    }
}

/// The weights that are expected. Reading it while it changes is only a wrong guess.
#[repr(align(128))]
struct Upcoming {
    /// How many weights have been started.
    started: AtomicUsize,
    /// The fields of each of the next ones, the nearest first.
    weights: [[AtomicUsize; 5]; DEPTH],
}

static UPCOMING: Upcoming =
    Upcoming { started: AtomicUsize::new(0), weights: [const { [const { AtomicUsize::new(0) }; 5] }; DEPTH] };

/// Says that this thread's next job reads all of each of `weights` once and in turn, in so many `streams`: equal parts that
/// its tasks go through in order.
pub fn start_streaming<T>(weights: &[&[T]], streams: usize) {
    thread_local!(static ORDER: RefCell<Order> = RefCell::default());
    let total = weights.iter().map(|&weight| size_of_val(weight)).sum();
    ORDER.with_borrow_mut(|order| {
        let mut offset = 0;
        for &weight in weights {
            order.note(Weight { address: weight.as_ptr().addr(), len: size_of_val(weight), offset, total, streams });
            offset += size_of_val(weight);
        }
        for (next, fields) in order.upcoming().zip(&UPCOMING.weights) {
            let values = [next.address, next.len, next.offset, next.total, next.streams];
            fields.iter().zip(values).for_each(|(field, value)| field.store(value, Relaxed));
        }
    });
    UPCOMING.started.store(UPCOMING.started.load(Relaxed).wrapping_add(weights.len()), Relaxed);
}

/// Weights, in the order in which they were read.
#[derive(Default)]
struct Order {
    weights: Vec<Weight>,
    expected: usize,
}

impl Order {
    fn note(&mut self, weight: Weight) {
        if self.weights.get(self.expected) != Some(&weight) {
            self.expected = self.weights.iter().position(|known| *known == weight).unwrap_or_else(|| self.add(weight));
        }
        self.expected = (self.expected + 1) % self.weights.len();
    }

    /// What is expected after the weight that was noted last. The first follows the last.
    fn upcoming(&self) -> impl Iterator<Item = &Weight> {
        self.weights[self.expected..].iter().chain(&self.weights[..self.expected]).cycle()
    }

    fn add(&mut self, weight: Weight) -> usize {
        if self.weights.len() == MAX_WEIGHTS {
            self.weights.clear();
        }
        self.weights.push(weight);
        self.weights.len() - 1
    }
}

/// How far one worker has fetched.
#[derive(Default)]
pub(super) struct Lookahead {
    /// The value of [`Upcoming::started`] that it saw last.
    started: usize,
    /// Which of the upcoming weights it is at, and the bytes that it has of each stream.
    weight: usize,
    fetched: usize,
}

impl Lookahead {
    /// Asks for a few more lines of the share of this `seat`, and says whether any were left.
    pub(super) fn advance(&mut self, seat: usize, threads: usize) -> bool {
        const LINES: usize = 16;
        let started = UPCOMING.started.load(Relaxed);
        *self = match self.weight.checked_sub(started.wrapping_sub(self.started)) {
            Some(weight) => Self { started, weight, ..*self },
            None => Self { started, ..Self::default() },
        };
        let Some(fields) = UPCOMING.weights.get(self.weight) else { return false };
        let [address, len, offset, total, streams] = fields.each_ref().map(|field| field.load(Relaxed));
        if streams == 0 {
            return false;
        }
        let share = Weight { address, len, offset, total, streams }.share(seat, threads);
        let (end, lines) = (share.len().min(MAX_FETCHED / streams), LINES.div_ceil(streams));
        for at in (self.fetched..end).step_by(LINE).take(lines) {
            let line = |nth: usize| address.wrapping_add(nth * (len / streams) + share.start + at);
            (0..streams).for_each(|nth| prefetch(std::ptr::without_provenance(line(nth))));
        }
        self.fetched += lines * LINE;
        if self.fetched >= end {
            *self = Self { started, weight: self.weight + 1, fetched: 0 };
        }
        true
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn byte_at(address: usize) -> Weight {
        Weight { address, len: 1, offset: 0, total: 1, streams: 1 }
    }

    #[test]
    fn threads_share_the_weights_of_a_job_end_to_end() {
        let shares =
            |offset, len| [0, 1].map(|seat| Weight { address: 0, len, offset, total: 80, streams: 4 }.share(seat, 2));
        assert_eq!(shares(0, 48), [0..10, 10..12]);
        assert_eq!(shares(48, 32), [0..0, 0..8]);
    }

    #[test]
    fn the_second_round_of_each_model_is_foreseen() {
        let mut order = Order::default();
        for model in [[3, 1, 2], [7, 8, 5], [3, 1, 2]] {
            let mut round = || {
                model.map(|address| {
                    order.note(byte_at(address));
                    order.upcoming().next().unwrap().address
                })
            };
            round();
            assert_eq!(round()[..2], model[1..]);
        }
    }

    #[test]
    fn weights_that_never_come_again_are_forgotten() {
        let mut order = Order::default();
        (0..3 * MAX_WEIGHTS).for_each(|address| order.note(byte_at(address)));
        assert!(order.weights.len() <= MAX_WEIGHTS);
    }
}
