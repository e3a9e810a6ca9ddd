//! The gradients of attention. Each panel's weights are computed again, for all its keys at once.

use std::ops::Range;

use sinew_ops_core::extend::{Call, Derivatives};
use sinew_ops_core::internal::primitives::Attention;
use sinew_ops_core::{DType, Result, Tensor};

use super::output::Output;
use super::panel::{MAX_COLUMNS, Panel, padded};
use super::problem::{Head, Operands, Problem, Sequence};
use super::softmax::{Running, share};
use super::tile::{Rows, TILE_VECTORS, Write, multiply};
use super::upcoming::Fetch;
use super::{KEY_BLOCK, blocks, carve};
use crate::toolkit::{Buffer, Simd, SimdFloat, lanes, load, splat, store, try_for_each};
use crate::vectorize;

/// Some key heads of some sequences. No two tasks have a key head of a sequence in common.
struct Task<'a> {
    sequences: &'a [Sequence],
    key_heads: Range<usize>,
    /// If it is wanted, the part of the bias's gradient for the heads of the task's one key head.
    d_bias: Option<BiasGradient<'a>>,
}

/// `[heads of a group, batch, queries, keys]`, where an axis of size 1 sums what it was broadcast to.
struct BiasGradient<'a> {
    data: &'a mut [f32],
    shape: &'a [usize],
}

/// What all tasks read and write.
struct Gradients<'a> {
    /// Row-major, like the result of attention.
    dy: &'a [f32],
    time: usize,
    d_queries: Output<'a>,
    d_keys: Output<'a>,
    d_values: Output<'a>,
}

pub(in crate::kernels) fn backward(
    op: &Attention,
    call: &Call<'_>,
    cotangents: &[Option<Tensor>],
    wanted: &[bool],
) -> Result<Option<Derivatives>> {
    let inputs = op.inputs(&call.inputs.iter().collect::<Vec<_>>())?;
    let ([Some(dy)], DType::F32, false) = (cotangents, inputs.queries.dtype(), inputs.keys.is_empty()) else {
        return Ok(None);
    };
    let (operands, dy) = (Operands::new(op, inputs)?, dy.contiguous()?);
    let problem = operands.problem(op)?;
    let mut d_queries = Buffer::new(inputs.queries.len())?;
    let mut d_keys = Buffer::new(inputs.keys.len())?;
    let mut d_values = Buffer::new(inputs.values.len())?;
    let gradients = Gradients {
        dy: dy.as_slice()?,
        time: dy.size(1)?,
        d_queries: Output::new(&mut d_queries, inputs.queries.shape()),
        d_keys: Output::new(&mut d_keys, inputs.keys.shape()),
        d_values: Output::new(&mut d_values, inputs.values.shape()),
    };
    let run_all =
        |tasks: Vec<Task>| try_for_each(tasks, |task| vectorize!(simd => run(simd, &problem, task, &gradients)));

    let mut results = vec![None; wanted.len()];
    if let Some(bias) = inputs.bias.filter(|_| wanted[3]) {
        let shape = [problem.heads, bias.size(0)?, bias.size(2)?, bias.size(3)?];
        let mut d_bias = Buffer::zeroed(shape.into_iter().fold(1, usize::saturating_mul))?;
        run_all(tasks_with_bias(&problem, &mut d_bias, &shape))?;
        results[3] = Some(d_bias.into_tensor(shape)?.transpose(0, 1)?.sum_to(bias.shape())?);
    } else {
        run_all(tasks(&problem))?;
    }
    results[0] = Some(d_queries.into_tensor(inputs.queries.shape())?);
    results[1] = Some(d_keys.into_tensor(inputs.keys.shape())?);
    results[2] = Some(d_values.into_tensor(inputs.values.shape())?);
    Ok(Some(results))
}

fn tasks<'a>(problem: &'a Problem) -> Vec<Task<'a>> {
    let mut tasks = Vec::new();
    for sequences in problem.sequences.chunks(1) {
        let count = problem.heads_per_task(sequences[0].queries, sequences[0].keys).div_ceil(problem.group);
        let task = |key_heads| Task { sequences, key_heads, d_bias: None };
        tasks.extend(blocks(0..problem.heads / problem.group, count).map(task));
    }
    tasks
}

/// All sequences add to one bias, so they take turns within a task.
fn tasks_with_bias<'a>(problem: &'a Problem, d_bias: &'a mut [f32], shape: &'a [usize]) -> Vec<Task<'a>> {
    let size = d_bias.len() / problem.heads * problem.group;
    let task = |(key_head, data)| Task {
        sequences: &problem.sequences,
        key_heads: key_head..key_head + 1,
        d_bias: Some(BiasGradient { data, shape }),
    };
    d_bias.chunks_mut(size).enumerate().map(task).collect()
}

/// A matrix of a panel, in both layouts.
struct Both<'a> {
    rows: &'a mut [f32],
    columns: &'a mut [f32],
}

/// A task's working memory. Rows of features are [`padded`].
struct Scratch<'a> {
    keys: &'a mut [f32],
    values: &'a mut [f32],
    d_keys: &'a mut [f32],
    d_values: &'a mut [f32],
    /// Scaled. Their gradients take their place.
    queries: Both<'a>,
    dy: Both<'a>,
    weights: &'a mut [f32],
    /// The gradients of the weights, and then of the scores.
    d_scores: &'a mut [f32],
    spare: &'a mut [f32],
}

#[inline(always)]
fn run<S: Simd>(simd: S, problem: &Problem, mut task: Task, gradients: &Gradients) -> Result<()> {
    let (width, value_width) = (padded::<S>(problem.width), padded::<S>(problem.value_width));
    let longest = task.sequences.iter().map(|sequence| sequence.keys).max().unwrap_or(0);
    let columns = TILE_VECTORS * lanes::<S>();
    let for_keys = [width, value_width, width, value_width, columns, columns].map(|size| longest.saturating_mul(size));
    let for_panel = [width, width, value_width, value_width, KEY_BLOCK].map(|size| columns * size);
    let mut buffer = Buffer::new(for_keys.into_iter().chain(for_panel).fold(0, usize::saturating_add))?;
    let mut rest = &mut buffer[..];
    let [keys, values, d_keys, d_values, weights, d_scores] = for_keys.map(|size| carve(&mut rest, size));
    let [query_rows, query_columns, dy_rows, dy_columns, spare] = for_panel.map(|size| carve(&mut rest, size));
    let queries = Both { rows: query_rows, columns: query_columns };
    let dy = Both { rows: dy_rows, columns: dy_columns };
    let mut scratch = Scratch { keys, values, d_keys, d_values, queries, dy, weights, d_scores, spare };

    for &sequence in task.sequences {
        for key_head in task.key_heads.clone() {
            scratch.start(simd, &problem.head(sequence, key_head * problem.group));
            for head in key_head * problem.group..(key_head + 1) * problem.group {
                let head = problem.head(sequence, head);
                for panel in Panel::all::<S>(&head, 0..sequence.queries) {
                    scratch.pull(simd, &head, &panel, gradients);
                    if let Some(d_bias) = &mut task.d_bias {
                        d_bias.add(&head, &panel, scratch.d_scores);
                    }
                }
            }
            let (batch, steps) = (sequence.batch, sequence.first_key..sequence.first_key + sequence.keys);
            // SAFETY: this key head of this sequence is the task's alone.
            unsafe {
                gradients.d_keys.write(simd, batch, steps.clone(), key_head, Rows::new(scratch.d_keys, width));
                gradients.d_values.write(simd, batch, steps, key_head, Rows::new(scratch.d_values, value_width));
            }
        }
    }
    Ok(())
}

impl Scratch<'_> {
    /// Brings the keys and values of `head` close together, and zeroes their gradients.
    #[inline(always)]
    fn start<S: Simd>(&mut self, simd: S, head: &Head) {
        let (Problem { width, value_width, .. }, count) = (head.problem, head.sequence.keys);
        head.keys.copy(simd, 0..count, *width, 1.0, (self.keys, *width));
        head.values.copy(simd, 0..count, *value_width, 1.0, (self.values, *value_width));
        self.d_keys[..count * padded::<S>(*width)].fill(0.0);
        self.d_values[..count * padded::<S>(*value_width)].fill(0.0);
    }

    /// Writes the gradients of a panel's queries, and adds its share to those of the keys and values.
    #[inline(always)]
    fn pull<S: Simd>(&mut self, simd: S, head: &Head, panel: &Panel, gradients: &Gradients) {
        let Problem { op, heads, width, value_width, .. } = *head.problem;
        let Sequence { batch, first_query, .. } = head.sequence;
        let first_row = (batch * gradients.time + first_query) * heads + head.number;
        let dy = Rows::new(&gradients.dy[first_row * value_width..], heads * value_width);
        // Dropout's factor on the weights has the same effect on their only use.
        panel.gather(simd, (dy, value_width), op.dropout_scale() as f32, self.dy.rows, self.dy.columns);
        panel.gather(simd, (head.queries, width), op.scale as f32, self.queries.rows, self.queries.columns);
        let seen = panel.keys();
        if !seen.is_empty() {
            self.pull_to_scores(simd, head, panel);
            self.pull_to_keys_and_values(simd, head, panel);
        }

        let d_queries = &mut self.queries.columns[..width * panel.columns];
        d_queries.fill(0.0);
        for block in blocks(seen.clone(), KEY_BLOCK) {
            let keys = Rows::new(self.keys, width).skip(block.start).left(block.len(), width);
            let d_scores = Rows::new(self.d_scores, panel.columns).skip(block.start - seen.start);
            multiply(simd, keys.transposed(), d_scores, d_queries, panel.columns, Write::Add);
        }
        d_queries.iter_mut().for_each(|gradient| *gradient *= op.scale as f32);
        let rows = panel.scatter(d_queries, width, self.queries.rows);
        let steps = first_query + panel.queries.start..first_query + panel.queries.end;
        // SAFETY: the heads of this key head of this sequence are the task's alone.
        unsafe { gradients.d_queries.write(simd, batch, steps, head.number, rows) };
    }

    /// Sets `weights`, with dropout's zeros, and `d_scores`.
    #[inline(always)]
    fn pull_to_scores<S: Simd>(&mut self, simd: S, head: &Head, panel: &Panel) {
        let Problem { width, value_width, .. } = *head.problem;
        let (seen, columns) = (panel.keys(), panel.columns);
        let weights = &mut self.weights[..seen.len() * columns];
        let keys = Rows::new(self.keys, width).skip(seen.start);
        panel.score(simd, self.queries.columns, (seen.clone(), keys), weights, self.spare);
        let mut state = [0.0; 2 * MAX_COLUMNS];
        let mut running = Running::within(&mut state[..2 * columns], columns);
        running.reset();
        running.absorb(simd, weights, Fetch::NOTHING);

        let d_scores = &mut self.d_scores[..weights.len()];
        let values = Rows::new(self.values, value_width).skip(seen.start).left(seen.len(), value_width);
        multiply(simd, values, Rows::new(self.dy.columns, columns), d_scores, columns, Write::Over);
        panel.drop_out(simd, seen.clone(), d_scores);
        pull_through_softmax(simd, running.total, weights, d_scores);
        panel.drop_out(simd, seen, weights);
    }

    #[inline(always)]
    fn pull_to_keys_and_values<S: Simd>(&mut self, simd: S, head: &Head, panel: &Panel) {
        let (width, value_width) = (padded::<S>(head.problem.width), padded::<S>(head.problem.value_width));
        let seen = panel.keys();
        for block in blocks(seen.clone(), KEY_BLOCK) {
            let left = |all| Rows::new(all, panel.columns).skip(block.start - seen.start);
            let (d_scores, weights) = (left(self.d_scores), left(self.weights));
            let (queries, dy) = (Rows::new(self.queries.rows, width), Rows::new(self.dy.rows, value_width));
            let d_keys = &mut self.d_keys[block.start * width..];
            let d_values = &mut self.d_values[block.start * value_width..];
            multiply(simd, d_scores.left(block.len(), panel.queries.len()), queries, d_keys, width, Write::Add);
            multiply(simd, weights.left(block.len(), panel.queries.len()), dy, d_values, value_width, Write::Add);
        }
    }
}

/// Divides `weights` by their `totals`, and turns their `gradients` into those of the scores.
#[inline(always)]
fn pull_through_softmax<S: Simd>(simd: S, totals: &[f32], weights: &mut [f32], gradients: &mut [f32]) {
    let columns = totals.len();
    for start in (0..columns).step_by(lanes::<S>()) {
        let at = start..start + lanes::<S>();
        let share = share(simd, load(simd, &totals[at.clone()], 0.0));
        let mut mean = splat(simd, 0.0);
        for (weights, gradients) in weights.chunks_exact_mut(columns).zip(gradients.chunks_exact(columns)) {
            let weight = load(simd, &weights[at.clone()], 0.0) * share;
            store(simd, weight, &mut weights[at.clone()]);
            mean = weight.mul_add(load(simd, &gradients[at.clone()], 0.0), mean);
        }
        for (weights, gradients) in weights.chunks_exact(columns).zip(gradients.chunks_exact_mut(columns)) {
            let centred = load(simd, &gradients[at.clone()], 0.0) - mean;
            store(simd, load(simd, &weights[at.clone()], 0.0) * centred, &mut gradients[at.clone()]);
        }
    }
}

impl BiasGradient<'_> {
    fn add(&mut self, head: &Head, panel: &Panel, d_scores: &[f32]) {
        let index = |axis: usize, position: usize| if self.shape[axis] == 1 { 0 } else { position };
        let matrix = head.number % head.problem.group * self.shape[1] + index(1, head.sequence.batch);
        for (column, query) in panel.queries.clone().enumerate() {
            let row = &mut self.data[(matrix * self.shape[2] + index(2, query)) * self.shape[3]..];
            for (key, d_scores) in panel.keys().zip(d_scores.chunks_exact(panel.columns)) {
                row[index(3, key)] += d_scores[column];
            }
        }
    }
}
