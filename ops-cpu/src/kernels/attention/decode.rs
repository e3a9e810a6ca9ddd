//! Attention for too few queries to fill a vector. Each score is a dot product, and a group of heads reads its keys and
//! values once. A long context is cut into stretches of keys, whose results are merged.

use std::ops::Range;

use sinew_ops_core::Result;

use super::output::Output;
use super::problem::{Head, Problem, Sequence};
use super::softmax::{NO_SCORE, share, weight};
use super::tasks::Task;
use super::tile::{Rows, Write, multiply};
use super::{blocks, carve};
use crate::toolkit::exponentials::largest;
use crate::toolkit::{
    Buffer, Isa, Scratch, Simd, SimdBase, SimdFloat, lanes, load, prefetch_all, splat, store, try_for_each,
};
use crate::vectorize;

/// How many keys ahead memory is asked for.
const AHEAD: usize = 16;
/// The keys that each group of heads takes in turn. A cache has its heads side by side, and is then read in order.
const TURN: usize = 16;
/// The keys of one task in a long context.
const STRETCH: usize = 128;

pub(super) fn suits(problem: &Problem, sequence: Sequence) -> bool {
    let lanes = Isa::current().lanes();
    let has_whole_vectors = problem.width.is_multiple_of(lanes) && problem.value_width.is_multiple_of(lanes);
    3 * sequence.queries <= lanes && has_whole_vectors && problem.op.dropout == 0.0
}

/// Whether threads should share out the keys of a sequence that [suits], since a model has few heads of keys.
pub(super) fn is_long(problem: &Problem, sequence: Sequence) -> bool {
    sequence.queries > 0 && suits(problem, sequence) && keys_of(problem, sequence).len() > 2 * STRETCH
}

fn keys_of(problem: &Problem, sequence: Sequence) -> Range<usize> {
    problem.head(sequence, 0).keys_seen_by(0..sequence.queries)
}

/// The numbers that [`attend`] writes: a row of sums for each query of each head, and then two more for each.
fn state_len(problem: &Problem, task: &Task) -> usize {
    task.heads.len() * task.queries.len() * (problem.value_width + 2)
}

/// The task has all the queries of its sequence, and whole groups of heads.
#[inline(always)]
pub(super) fn run<S: Simd>(simd: S, problem: &Problem, task: &Task, output: &Output) -> Result<()> {
    let mut state = Buffer::new(state_len(problem, task))?;
    attend(simd, problem, task, keys_of(problem, task.sequence), &mut state)?;
    merge(simd, problem, task, &mut state, output);
    Ok(())
}

/// Computes a whole sequence, on all threads.
pub(super) fn run_long(problem: &Problem, sequence: Sequence, output: &Output) -> Result<()> {
    let task = Task { sequence, queries: 0..sequence.queries, heads: 0..problem.heads };
    let (keys, len) = (keys_of(problem, sequence), state_len(problem, &task));
    let mut states = Buffer::new(keys.len().div_ceil(STRETCH).saturating_mul(len))?;
    try_for_each(
        blocks(keys, STRETCH).zip(states.chunks_exact_mut(len)),
        |(keys, state)| vectorize!(simd => attend(simd, problem, &task, keys, state)),
    )?;
    vectorize!(simd => merge(simd, problem, &task, &mut states, output));
    Ok(())
}

/// Sets `state` to the weighted sums of the values of `keys`, and to the largest score and total weight of each sum.
#[inline(always)]
fn attend<S: Simd>(simd: S, problem: &Problem, task: &Task, keys: Range<usize>, state: &mut [f32]) -> Result<()> {
    let Problem { width, value_width, group, .. } = *problem;
    let (sequence, count) = (task.sequence, task.queries.len());
    let (rows, stride) = (task.heads.len() * count, keys.len().next_multiple_of(lanes::<S>()).max(lanes::<S>()));
    let mut buffer = Scratch::new(rows.saturating_mul(width + stride))?;
    let weights = &mut &mut buffer[..];
    let queries = carve(weights, rows * width);
    let (sums, scales) = state.split_at_mut(rows * value_width);
    let head_of = |row: usize| problem.head(sequence, task.heads.start + row / count);
    let group_rows = group * count;

    for first in (0..rows).step_by(group_rows) {
        head_of(first).keys.prefetch(keys.start..keys.end.min(keys.start + AHEAD), width);
    }
    for (first, queries) in (0..rows).step_by(count).zip(queries.chunks_exact_mut(count * width)) {
        head_of(first).queries.copy(simd, 0..count, width, problem.op.scale as f32, (queries, width));
    }
    for turn in blocks(keys.clone(), TURN) {
        for first in (0..rows).step_by(group_rows) {
            let queries = &queries[first * width..][..group_rows * width];
            let scores = &mut weights[first * stride + turn.start - keys.start..];
            score(simd, &head_of(first), queries, turn.clone(), scores, stride);
        }
    }
    for (row, (scores, scale)) in weights.chunks_exact_mut(stride).zip(scales.as_chunks_mut().0).enumerate() {
        bias_and_hide(&head_of(row), row % count, keys.clone(), scores);
        *scale = exponentiate(simd, scores);
    }
    sums.fill(0.0);
    for turn in blocks(keys.clone(), 2 * TURN) {
        for (first, sums) in (0..rows).step_by(group_rows).zip(sums.chunks_exact_mut(group_rows * value_width)) {
            let weights = Rows::new(&weights[first * stride + turn.start - keys.start..], stride);
            let values = head_of(first).values.skip(turn.start);
            multiply(simd, weights.left(group_rows, turn.len()), values, sums, value_width, Write::Add);
        }
    }
    Ok(())
}

/// Writes the task's result, given a state for each stretch of its keys.
#[inline(always)]
fn merge<S: Simd>(simd: S, problem: &Problem, task: &Task, states: &mut [f32], output: &Output) {
    let (sequence, count, width) = (task.sequence, task.queries.len(), problem.value_width);
    let (rows, len) = (task.heads.len() * count, state_len(problem, task));
    for row in 0..rows {
        let scale_at = rows * width + 2 * row;
        let largest = states.chunks_exact(len).map(|state| state[scale_at]).fold(NO_SCORE, f32::max);
        let mut total = splat(simd, 0.0);
        for start in (0..states.len()).step_by(len) {
            let factor = weight(simd, splat(simd, states[start + scale_at] - largest));
            total += factor * states[start + scale_at + 1];
            // The first state collects the others.
            for at in (row * width..(row + 1) * width).step_by(lanes::<S>()) {
                let before = if start == 0 { splat(simd, 0.0) } else { load(simd, &states[at..], 0.0) };
                store(simd, load(simd, &states[start + at..], 0.0).mul_add(factor, before), &mut states[at..]);
            }
        }
        let share = share(simd, total);
        for sums in states[row * width..][..width].chunks_exact_mut(lanes::<S>()) {
            store(simd, load(simd, sums, 0.0) * share, sums);
        }
    }
    for (head, sums) in task.heads.clone().zip(states.chunks_exact(count * width)) {
        let steps = sequence.first_query..sequence.first_query + count;
        // SAFETY: the queries of this head are the task's alone.
        unsafe { output.write(simd, sequence.batch, steps, head, Rows::new(sums, width)) };
    }
}

/// Sets each row of `scores` to the dot products of a row of `queries` with `keys`, and meanwhile fetches the values.
#[inline(always)]
fn score<S: Simd>(simd: S, head: &Head, queries: &[f32], keys: Range<usize>, scores: &mut [f32], stride: usize) {
    const TOGETHER: usize = 4;
    let Problem { width, value_width, .. } = *head.problem;
    for first in keys.clone().step_by(TOGETHER) {
        // Past the end the last key repeats, into the padding of the scores.
        let mut rows = [&[][..]; TOGETHER];
        for (key, row) in (first..).zip(&mut rows) {
            *row = head.keys.row(key.min(keys.end - 1), width);
            prefetch_all(head.keys.row((key + AHEAD).min(head.sequence.keys - 1), width));
            prefetch_all(head.values.row(key.min(keys.end - 1), value_width));
        }
        for (query, scores) in queries.chunks_exact(width).zip(scores.chunks_mut(stride)) {
            let mut sums = [splat(simd, 0.0); TOGETHER];
            for (nth, query) in query.chunks_exact(lanes::<S>()).enumerate() {
                for (sum, key) in sums.iter_mut().zip(rows) {
                    let key = load(simd, &key[nth * lanes::<S>()..][..lanes::<S>()], 0.0);
                    *sum = load(simd, query, 0.0).mul_add(key, *sum);
                }
            }
            for (score, sum) in scores[first - keys.start..][..TOGETHER].iter_mut().zip(sums) {
                *score = sum.reduce_sum();
            }
        }
    }
}

/// Finishes one query's `scores` for `keys`. The padding after them is hidden too.
#[inline(always)]
fn bias_and_hide(head: &Head, query: usize, keys: Range<usize>, scores: &mut [f32]) {
    if let Some(bias) = head.bias {
        for (score, bias) in scores.iter_mut().zip(&bias.row(query, keys.end)[keys.start..]) {
            *score += bias;
        }
    }
    let seen = head.keys_seen_by(query..query + 1);
    let place = |key: usize| key.clamp(keys.start, keys.end) - keys.start;
    scores[..place(seen.start)].fill(f32::NEG_INFINITY);
    scores[place(seen.end)..].fill(f32::NEG_INFINITY);
}

/// Turns `scores` into weights that are relative to the largest. Gives that score, and their total.
#[inline(always)]
fn exponentiate<S: Simd>(simd: S, scores: &mut [f32]) -> [f32; 2] {
    let largest = largest(simd, scores).max(NO_SCORE);
    let mut totals = splat(simd, 0.0);
    for scores in scores.chunks_exact_mut(lanes::<S>()) {
        let weights = weight(simd, load(simd, scores, 0.0) - largest);
        store(simd, weights, scores);
        totals += weights;
    }
    [largest, totals.reduce_sum()]
}
