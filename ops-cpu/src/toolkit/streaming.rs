//! Fetching the next weights while the caller is between ops.
//!
//! Decoding reads the same weights in the same order for every token, and waits for memory at each. Between two of them
//! the workers have nothing to do. So the order is remembered, and they fetch their share of the weights that came next
//! last time. A wrong guess costs only the fetch.

use std::cell::RefCell;
use std::ops::Range;
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::Relaxed;

use super::vectors::prefetch;

/// In how many equal parts a streamed weight is read side by side.
pub const STREAMS: usize = 4;
/// The most weights that a thread remembers. A model of a hundred blocks has fewer.
const MAX_WEIGHTS: usize = 2048;
/// How many weights ahead a worker may be.
const DEPTH: usize = 3;
/// The most bytes that it fetches of each, which is about what its cache holds.
const MAX_FETCHED: usize = 512 << 10;
const LINE: usize = 64;

/// The weights that are expected. Reading it while it changes is only a wrong guess.
#[repr(align(128))]
struct Upcoming {
    /// How many weights have been started.
    started: AtomicUsize,
    /// The address and the size of each of the next ones, the nearest first.
    weights: [[AtomicUsize; 2]; DEPTH],
}

static UPCOMING: Upcoming =
    Upcoming { started: AtomicUsize::new(0), weights: [const { [const { AtomicUsize::new(0) }; 2] }; DEPTH] };

/// Says that this thread's next job reads all of `weight` once, in [`STREAMS`] parts that its tasks go through in order.
pub fn start_streaming<T>(weight: &[T]) {
    thread_local!(static ORDER: RefCell<Order> = RefCell::default());
    let Range { start, end } = weight.as_ptr_range();
    ORDER.with_borrow_mut(|order| {
        for (next, [start, len]) in order.after(start.addr()..end.addr()).zip(&UPCOMING.weights) {
            start.store(next.start, Relaxed);
            len.store(next.len(), Relaxed);
        }
    });
    UPCOMING.started.store(UPCOMING.started.load(Relaxed).wrapping_add(1), Relaxed);
}

/// The addresses of weights, in the order in which they were read.
#[derive(Default)]
struct Order {
    weights: Vec<Range<usize>>,
    expected: usize,
}

impl Order {
    /// What is expected after `weight`. The first follows the last.
    fn after(&mut self, weight: Range<usize>) -> impl Iterator<Item = &Range<usize>> {
        if self.weights.get(self.expected) != Some(&weight) {
            self.expected = self.weights.iter().position(|known| *known == weight).unwrap_or_else(|| self.add(weight));
        }
        self.expected = (self.expected + 1) % self.weights.len();
        self.weights[self.expected..].iter().chain(&self.weights[..self.expected]).cycle()
    }

    fn add(&mut self, weight: Range<usize>) -> usize {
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
        const LINES: usize = 4;
        let started = UPCOMING.started.load(Relaxed);
        *self = match self.weight.checked_sub(started.wrapping_sub(self.started)) {
            Some(weight) => Self { started, weight, ..*self },
            None => Self { started, ..Self::default() },
        };
        let Some([start, len]) = UPCOMING.weights.get(self.weight) else { return false };
        let stream = len.load(Relaxed) / STREAMS;
        let share = stream / threads;
        let first = start.load(Relaxed).wrapping_add(seat * share);
        for _ in 0..LINES {
            let line = |nth: usize| first.wrapping_add(nth * stream + self.fetched);
            (0..STREAMS).for_each(|nth| prefetch(std::ptr::without_provenance(line(nth))));
            self.fetched += LINE;
        }
        if self.fetched >= share.min(MAX_FETCHED / STREAMS) {
            *self = Self { started, weight: self.weight + 1, fetched: 0 };
        }
        true
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_second_round_of_each_model_is_foreseen() {
        let mut order = Order::default();
        for model in [[3, 1, 2], [7, 8, 5], [3, 1, 2]] {
            let mut round = || model.map(|start| order.after(start..start + 1).next().unwrap().start);
            round();
            assert_eq!(round()[..2], model[1..]);
        }
    }

    #[test]
    fn weights_that_never_come_again_are_forgotten() {
        let mut order = Order::default();
        (0..3 * MAX_WEIGHTS).for_each(|start| drop(order.after(start..start + 1)));
        assert!(order.weights.len() <= MAX_WEIGHTS);
    }
}
