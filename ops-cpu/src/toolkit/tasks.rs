//! Splitting work among threads.

use std::sync::{Mutex, OnceLock, PoisonError};

use sinew_ops_core::Result;
use smallvec::SmallVec;

use super::workers;

/// Simple operations on this many elements take a few microseconds, which is worth handing to another thread.
const ELEMENTS_PER_TASK: usize = 16 * 1024;

/// How many rows make a task, if one costs about as much as adding `cost` elements. It doesn't depend on the number
/// of threads.
#[inline]
pub fn rows_per_task(cost: usize) -> usize {
    ELEMENTS_PER_TASK.div_ceil(cost.max(1))
}

/// Calls `task` with each of `0..count`, in parallel. A single task, or a call from inside a task, stays on the
/// calling thread.
#[inline]
pub fn for_each_index(count: usize, task: impl Fn(usize) + Sync) {
    match count {
        0 => {}
        1 => task(0),
        _ => spread(count, &task),
    }
}

fn spread(count: usize, task: &(dyn Fn(usize) + Sync)) {
    match crate::threads().min(count) {
        1 => (0..count).for_each(task),
        threads => workers::run(count, threads, task),
    }
}

/// Calls `task` with each item, in parallel. Zip `chunks_mut` of several outputs to give each task its part of them.
pub fn for_each<T: Send>(items: impl IntoIterator<Item = T>, task: impl Fn(T) + Sync) {
    let items: SmallVec<[_; 2]> = items.into_iter().map(|item| Mutex::new(Some(item))).collect();
    for_each_index(items.len(), |index| {
        let item = items[index].lock().unwrap_or_else(PoisonError::into_inner).take();
        task(item.expect("each index comes once"));
    });
}

/// [`for_each`] with tasks that can fail. It returns one of the errors.
pub(crate) fn try_for_each<T: Send>(
    items: impl IntoIterator<Item = T>,
    task: impl Fn(T) -> Result<()> + Sync,
) -> Result<()> {
    let failure = OnceLock::new();
    for_each(items, |item| drop(task(item).map_err(|error| failure.set(error))));
    failure.into_inner().map_or(Ok(()), Err)
}

/// Calls `task` with the position and the elements of each chunk of `data`, in parallel.
pub fn for_each_chunk<T: Send>(data: &mut [T], chunk: usize, task: impl Fn(usize, &mut [T]) + Sync) {
    let (len, chunk, data) = (data.len(), chunk.max(1), Shared(data.as_mut_ptr()));
    for_each_index(len.div_ceil(chunk), move |index| {
        let start = index * chunk;
        // SAFETY: the chunks lie inside the borrowed slice and don't overlap, and each index comes once.
        task(start, unsafe { std::slice::from_raw_parts_mut(data.get().add(start), chunk.min(len - start)) });
    });
}

/// An address that tasks share. Whoever writes through it shows that the tasks' parts don't overlap.
pub(crate) struct Shared<T>(pub(crate) *mut T);

// SAFETY: it only hands out the address; using that is unsafe, and justified where it happens.
unsafe impl<T: Send> Sync for Shared<T> {}

impl<T> Shared<T> {
    #[inline]
    pub(crate) fn get(&self) -> *mut T {
        self.0
    }
}
