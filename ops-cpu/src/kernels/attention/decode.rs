//! Attention for too few queries to fill a vector. Each score is a dot product, and a group of heads reads its keys and
//! values once.

use std::ops::Range;

use sinew_ops_core::Result;

use super::forward::Task;
use super::output::Output;
use super::problem::{Head, Problem, Sequence};
use super::softmax::{NO_SCORE, share, weight};
use super::tile::{Rows, Write, multiply};
use super::{KEY_BLOCK, blocks, carve};
use crate::toolkit::exponentials::largest;
use crate::toolkit::{Buffer, Isa, Simd, SimdBase, SimdFloat, lanes, load, prefetch_all, splat, store};

/// How many keys ahead memory is asked for.
const AHEAD: usize = 8;

pub(super) fn suits(problem: &Problem, sequence: Sequence) -> bool {
    let lanes = Isa::current().lanes();
    let has_whole_vectors = problem.width.is_multiple_of(lanes) && problem.value_width.is_multiple_of(lanes);
    3 * sequence.queries <= lanes && has_whole_vectors && problem.op.dropout == 0.0
}

/// The task has all the queries of its sequence, and whole groups of heads.
#[inline(always)]
pub(super) fn run<S: Simd>(simd: S, problem: &Problem, task: &Task, output: &Output) -> Result<()> {
    let Problem { width, value_width, group, .. } = *problem;
    let (sequence, count) = (task.sequence, task.queries.len());
    let keys = problem.head(sequence, 0).keys_seen_by(0..count);
    // There is a row for each query of each head of a group.
    let (rows, stride) = (group * count, keys.len().next_multiple_of(lanes::<S>()));
    let sizes = [rows * width, rows * value_width, rows.saturating_mul(stride)];
    let mut buffer = Buffer::new(sizes.into_iter().fold(0, usize::saturating_add))?;
    let mut rest = &mut buffer[..];
    let [queries, sums, weights] = sizes.map(|size| carve(&mut rest, size));

    for heads in blocks(task.heads.clone(), group) {
        for (head, queries) in heads.clone().zip(queries.chunks_exact_mut(count * width)) {
            let from = problem.head(sequence, head).queries;
            from.copy(simd, 0..count, width, problem.op.scale as f32, (queries, width));
        }
        let first = problem.head(sequence, heads.start);
        score(simd, &first, queries, keys.clone(), weights, stride);
        for (row, scores) in weights.chunks_exact_mut(stride.max(1)).enumerate() {
            let head = problem.head(sequence, heads.start + row / count);
            bias_and_hide(&head, row % count, keys.clone(), scores);
            softmax(simd, scores);
        }
        sums.fill(0.0);
        for block in blocks(keys.clone(), KEY_BLOCK) {
            let weights = Rows::new(&weights[block.start - keys.start..], stride).left(rows, block.len());
            multiply(simd, weights, first.values.skip(block.start), sums, value_width, Write::Add);
        }
        for (head, sums) in heads.zip(sums.chunks_exact(count * value_width)) {
            let steps = sequence.first_query..sequence.first_query + count;
            // SAFETY: the queries of this head are the task's alone.
            unsafe { output.write(simd, sequence.batch, steps, head, Rows::new(sums, value_width)) };
        }
    }
    Ok(())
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
            prefetch_all(head.keys.row((key + AHEAD).min(keys.end - 1), width));
            prefetch_all(head.values.row(key.min(keys.end - 1), value_width));
        }
        for (query, scores) in queries.chunks_exact(width).zip(scores.chunks_exact_mut(stride)) {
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
    scores[..seen.start - keys.start].fill(f32::NEG_INFINITY);
    scores[seen.end - keys.start..].fill(f32::NEG_INFINITY);
}

#[inline(always)]
fn softmax<S: Simd>(simd: S, scores: &mut [f32]) {
    let largest = largest(simd, scores).max(NO_SCORE);
    let mut totals = splat(simd, 0.0);
    for scores in scores.chunks_exact_mut(lanes::<S>()) {
        let weights = weight(simd, load(simd, scores, 0.0) - largest);
        store(simd, weights, scores);
        totals += weights;
    }
    let share = share(simd, splat(simd, totals.reduce_sum()));
    for weights in scores.chunks_exact_mut(lanes::<S>()) {
        store(simd, load(simd, weights, 0.0) * share, weights);
    }
}
