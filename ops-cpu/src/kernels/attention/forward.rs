//! The value of attention: each task takes some queries through their keys a block at a time, with an online softmax.

use std::ops::Range;

use sinew_ops_core::extend::Meta;
use sinew_ops_core::internal::primitives::Attention;
use sinew_ops_core::{DType, Result, Tensor};

use super::int16::{self, Pairs, Rounded};
use super::output::Output;
use super::panel::{MAX_COLUMNS, Panel, padded};
use super::problem::{Head, Operands, Problem, Sequence};
use super::softmax::Running;
use super::tasks::{TASK_QUERIES, Task, tasks};
use super::tile::{Rows, Write, multiply};
use super::upcoming::{Fetch, Upcoming};
use super::{KEY_BLOCK, blocks, carve, decode};
use crate::kernels::{Outputs, one};
use crate::toolkit::{self, Buffer, Simd, try_for_each};
use crate::vectorize;

/// How many of the next block's keys each panel asks for. More at once would wait for memory.
const PREFETCHED_KEYS: usize = 8;

pub(in crate::kernels) fn forward(op: &Attention, inputs: &[&Tensor], outputs: &[Meta]) -> Outputs {
    let inputs = op.inputs(inputs)?;
    if inputs.queries.dtype() != DType::F32 || inputs.keys.is_empty() {
        return Ok(None);
    }
    let mut y = Buffer::new(outputs[0].len())?;
    let operands = Operands::new(op, inputs)?;
    let problem = operands.problem(op)?;
    let output = Output::new(&mut y, &outputs[0].shape);
    try_for_each(tasks(&problem), |task| match decode::suits(&problem, task.sequence) {
        true => vectorize!(simd => decode::run(simd, &problem, &task, &output)),
        false => vectorize!(simd => run(simd, &problem, &task, &output)),
    })?;
    for &sequence in problem.sequences.iter().filter(|&&sequence| decode::is_long(&problem, sequence)) {
        decode::run_long(&problem, sequence, &output)?;
    }
    one(y.into_tensor(&outputs[0].shape)?)
}

/// A task's working memory.
struct Scratch<'a> {
    /// The scaled queries of each panel.
    queries: &'a mut [f32],
    /// The [`Running`] of each panel, whose sums become the result.
    states: &'a mut [f32],
    /// One panel's queries or results, as rows.
    rows: &'a mut [f32],
    scores: &'a mut [f32],
    spare: &'a mut [f32],
    keys: &'a mut [f32],
    values: &'a mut [f32],
}

#[inline(always)]
fn run<S: Simd>(simd: S, problem: &Problem, task: &Task, output: &Output) -> Result<()> {
    let (width, value_width) = (padded::<S>(problem.width), padded::<S>(problem.value_width));
    let columns = padded::<S>(task.queries.len());
    let sizes = [
        columns * width,
        columns * (2 + value_width),
        MAX_COLUMNS * width.max(value_width),
        KEY_BLOCK * MAX_COLUMNS,
        KEY_BLOCK * MAX_COLUMNS,
        KEY_BLOCK * width,
        KEY_BLOCK * value_width,
    ];
    let mut buffer = toolkit::Scratch::new(sizes.iter().sum())?;
    let mut rest = &mut buffer[..];
    let [queries, states, rows, scores, spare, keys, values] = sizes.map(|size| carve(&mut rest, size));
    let mut scratch = Scratch { queries, states, rows, scores, spare, keys, values };
    // A short sequence uses each number so few times that it would mostly wait for memory.
    let is_short = task.sequence.queries.max(task.sequence.keys) <= KEY_BLOCK;
    if is_short {
        problem.prefetch(task.sequence, task.heads.clone());
    }
    let is_int16 = int16::suits(problem, task.sequence);
    for head in task.heads.clone() {
        if is_short && head + 1 < task.heads.end {
            let next = problem.head(task.sequence, head + 1);
            next.queries.prefetch(task.queries.clone(), problem.width);
            next.prefetch(0..KEY_BLOCK);
        }
        let mut upcoming = if is_short { Upcoming([Fetch::NOTHING; 4]) } else { upcoming(problem, task, head, output) };
        let head = problem.head(task.sequence, head);
        scratch.start(simd, &head, task.queries.clone(), is_int16);
        // The blocks lie in the same places for every task, so how the queries are cut doesn't change the bits.
        let seen = head.keys_seen_by(task.queries.clone());
        for block in blocks(seen.start - seen.start % KEY_BLOCK..seen.end, KEY_BLOCK) {
            if is_int16 {
                scratch.attend_in_int16(simd, &head, task.queries.clone(), block.start, &mut upcoming);
            } else {
                scratch.attend(simd, &head, task.queries.clone(), block, &mut upcoming);
            }
        }
        scratch.finish(simd, &head, task.queries.clone(), output);
    }
    Ok(())
}

/// The results of a `head`, and the inputs of the next one, which the same thread usually goes on to.
#[inline(always)]
fn upcoming(problem: &Problem, task: &Task, head: usize, output: &Output) -> Upcoming {
    let Sequence { batch, first_query, keys, .. } = task.sequence;
    let results = output.fetch(batch, first_query + task.queries.start..first_query + task.queries.end, head);
    if head + 1 == problem.heads || keys > TASK_QUERIES || task.queries.start > 0 {
        return Upcoming([results, Fetch::NOTHING, Fetch::NOTHING, Fetch::NOTHING]);
    }
    let next = problem.head(task.sequence, head + 1);
    Upcoming([
        results,
        Fetch::of(next.queries, task.queries.len(), problem.width),
        Fetch::of(next.keys, keys, problem.width),
        Fetch::of(next.values, keys, problem.value_width),
    ])
}

/// The part of `all` that belongs to `panel`, if each panel from the query `first` on has `rows` rows in it.
#[inline(always)]
fn part<'a>(all: &'a mut [f32], rows: usize, first: usize, panel: &Panel) -> &'a mut [f32] {
    &mut all[(panel.queries.start - first) * rows..][..panel.columns * rows]
}

#[inline(always)]
fn running<'a>(states: &'a mut [f32], head: &Head, first: usize, panel: &Panel) -> Running<'a> {
    Running::within(part(states, 2 + head.problem.value_width, first, panel), panel.columns)
}

impl Scratch<'_> {
    #[inline(always)]
    fn start<S: Simd>(&mut self, simd: S, head: &Head, queries: Range<usize>, is_int16: bool) {
        let Problem { op, width, .. } = *head.problem;
        for panel in Panel::all::<S>(head, queries.clone()) {
            let columns = part(self.queries, width, queries.start, &panel);
            panel.gather(simd, (head.queries, width), op.scale as f32, self.rows, columns);
            if is_int16 {
                int16::round_queries(simd, columns, panel.columns);
            }
            running(self.states, head, queries.start, &panel).reset();
        }
    }

    /// Adds the keys of `block` to what the queries have seen.
    #[inline(always)]
    fn attend<S: Simd>(
        &mut self,
        simd: S,
        head: &Head,
        queries: Range<usize>,
        block: Range<usize>,
        upcoming: &mut Upcoming,
    ) {
        let Problem { width, value_width, .. } = *head.problem;
        let (mut keys, mut values) = (head.keys.skip(block.start), head.values.skip(block.start));
        if queries.len() > MAX_COLUMNS {
            // Rows that lie far apart fall into few sets of the cache, and each has a page of its own.
            keys.copy(simd, 0..block.len(), width, 1.0, (self.keys, width));
            values.copy(simd, 0..block.len(), value_width, 1.0, (self.values, value_width));
            (keys, values) = (Rows::new(self.keys, width), Rows::new(self.values, value_width));
        }
        let mut next_keys = blocks(block.end..block.end + KEY_BLOCK, PREFETCHED_KEYS);
        for panel in Panel::all::<S>(head, queries.clone()) {
            head.prefetch(next_keys.next().unwrap_or_default());
            let visible = panel.keys();
            let seen = visible.start.max(block.start)..visible.end.min(block.end);
            if seen.is_empty() {
                continue;
            }
            let skipped = seen.start - block.start;
            let weights = &mut self.scores[..seen.len() * panel.columns];
            let columns = part(self.queries, width, queries.start, &panel);
            panel.score(simd, columns, (seen.clone(), keys.skip(skipped)), weights, self.spare);
            let mut running = running(self.states, head, queries.start, &panel);
            running.absorb(simd, weights, upcoming.take(seen.len()));
            panel.drop_out(simd, seen.clone(), weights);
            let values = values.skip(skipped).left(seen.len(), value_width).transposed();
            multiply(simd, values, Rows::new(weights, panel.columns), running.sums, panel.columns, Write::Add);
        }
    }

    /// The same for the block from the key `first` on.
    #[inline(always)]
    fn attend_in_int16<S: Simd>(
        &mut self,
        simd: S,
        head: &Head,
        queries: Range<usize>,
        first: usize,
        upcoming: &mut Upcoming,
    ) {
        let Problem { width, value_width, .. } = *head.problem;
        // The scales are those of the whole block, however much of it this task's queries see.
        let block = first..head.sequence.keys.min(first + KEY_BLOCK);
        let keys = Rounded::keys(simd, head.keys, block.clone(), width, self.keys);
        let values = Rounded::values(simd, head.values, block.clone(), value_width, self.values);
        let mut next_keys = blocks(block.end..block.end + KEY_BLOCK, PREFETCHED_KEYS);
        for panel in Panel::all::<S>(head, queries.clone()) {
            head.prefetch(next_keys.next().unwrap_or_default());
            let visible = panel.keys();
            // Values come in pairs, from an even key on.
            let seen = (visible.start - visible.start % 2).max(block.start)..visible.end.min(block.end);
            if seen.is_empty() {
                continue;
            }
            let skipped = seen.start - block.start;
            let weights = &mut self.scores[..seen.len().next_multiple_of(2) * panel.columns];
            let (scores, odd_one_out) = weights.split_at_mut(seen.len() * panel.columns);
            odd_one_out.fill(f32::NEG_INFINITY);
            let columns = part(self.queries, width, queries.start, &panel);
            int16::score(simd, columns, keys.skip(skipped), scores, panel.columns);
            panel.mask(seen.clone(), scores, self.spare);
            let mut running = running(self.states, head, queries.start, &panel);
            let mix = running.absorb_as_pairs(simd, weights, upcoming.take(seen.len()));
            let left = values.pairs.skip(skipped / 2).left(seen.len().div_ceil(2), value_width).transposed();
            let how = Pairs { scales: &mix.new.map(|factor| factor * values.scale), decays: Some(&mix.earlier) };
            multiply(simd, left, Rows::new(weights, panel.columns), running.sums, panel.columns, how);
        }
    }

    #[inline(always)]
    fn finish<S: Simd>(&mut self, simd: S, head: &Head, queries: Range<usize>, output: &Output) {
        let Sequence { batch, first_query, .. } = head.sequence;
        for panel in Panel::all::<S>(head, queries.clone()) {
            let mut running = running(self.states, head, queries.start, &panel);
            running.normalize(simd, head.problem.op.dropout_scale() as f32);
            let rows = panel.scatter(running.sums, head.problem.value_width, self.rows);
            let steps = first_query + panel.queries.start..first_query + panel.queries.end;
            // SAFETY: these queries of this head are the task's alone.
            unsafe { output.write(simd, batch, steps, head.number, rows) };
        }
    }
}
