//! How the value of attention is divided among threads.

use std::ops::Range;

use super::panel::MAX_COLUMNS;
use super::problem::{Problem, Sequence};
use super::{blocks, decode};

/// The queries that share one reading of the keys. Their state stays in the second-level cache.
pub(super) const TASK_QUERIES: usize = 6 * MAX_COLUMNS;

/// Some queries of some heads of one sequence. No two tasks have a query of a head in common.
pub(super) struct Task {
    pub(super) sequence: Sequence,
    pub(super) queries: Range<usize>,
    pub(super) heads: Range<usize>,
}

/// Queries are cut finer until each thread has some.
pub(super) fn tasks(problem: &Problem) -> Vec<Task> {
    let longest = problem.sequences.iter().map(|sequence| sequence.queries).max().unwrap_or(0);
    let mut queries = longest.next_multiple_of(MAX_COLUMNS).clamp(MAX_COLUMNS, TASK_QUERIES);
    loop {
        let tasks = tasks_of(problem, queries);
        if tasks.len() >= crate::threads() || queries == MAX_COLUMNS {
            return tasks;
        }
        queries -= MAX_COLUMNS;
    }
}

fn tasks_of(problem: &Problem, most_queries: usize) -> Vec<Task> {
    let mut tasks = Vec::new();
    for &sequence in problem.sequences.iter().filter(|&&sequence| !decode::is_long(problem, sequence)) {
        let together = if decode::suits(problem, sequence) { problem.group } else { 1 };
        let count = problem.heads_per_task(sequence.queries, sequence.keys).next_multiple_of(together);
        for heads in blocks(0..problem.heads, count) {
            let task = |queries| Task { sequence, queries, heads: heads.clone() };
            tasks.extend(blocks(0..sequence.queries, most_queries).map(task));
        }
    }
    tasks
}
