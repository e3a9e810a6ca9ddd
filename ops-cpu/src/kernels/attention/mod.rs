//! Attention in `f32`, in memory that is linear in the length.
//!
//! Queries lie along the lanes, in [panels](panel). Keys and values are then read a number at a time from where they
//! are, and the softmax never sums across a vector. A sequence's own sizes decide how its work is cut up, so its result
//! depends on neither its batch nor the number of threads.

mod backward;
mod decode;
mod forward;
mod int16;
mod output;
mod panel;
mod problem;
mod softmax;
mod tasks;
mod tile;
mod upcoming;

pub(super) use backward::backward;
pub(super) use forward::forward;

/// How many keys are worked on at once. They stay in the first-level cache, with their scores.
const KEY_BLOCK: usize = 64;

/// The consecutive parts of `range`, of `size` but for the last.
fn blocks(range: std::ops::Range<usize>, size: usize) -> impl Iterator<Item = std::ops::Range<usize>> + Clone {
    let end = range.end;
    range.step_by(size).map(move |start| start..end.min(start + size))
}

/// Takes `len` elements off the front of `scratch`.
fn carve<'a>(scratch: &mut &'a mut [f32], len: usize) -> &'a mut [f32] {
    scratch.split_off_mut(..len).expect("the scratch was sized for all its parts")
}
