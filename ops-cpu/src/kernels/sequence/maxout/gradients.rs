//! The gradients of the dense maxout layer.
//!
//! Only the piece that won has a gradient, so these visit one row of the weight per output, where a matrix product
//! would visit every piece. That pays only while the rows are in the first-level cache, so both work on one block of
//! the weight at a time. Every sum runs in the order of places, outputs and rows, whatever the blocks are.

use std::ops::Range;

use sinew_ops_core::extend::{Call, Derivatives};
use sinew_ops_core::primitives::Maxout;
use sinew_ops_core::{Result, Tensor};

use super::super::seq2col::Neighbours;
use super::super::serves;
use crate::toolkit::{Buffer, Simd, SimdFloat, for_each, for_each_chunk, lanes, load, splat, store};
use crate::vectorize;

/// The size of a block of the weight, in elements.
const BLOCK: usize = 7 * 1024;

/// The rows of a task, over which copying each block is spread.
const ROWS_PER_TASK: usize = 128;

pub(crate) fn backward(
    op: &Maxout,
    call: &Call<'_>,
    cotangents: &[Option<Tensor>],
    wanted: &[bool],
) -> Result<Option<Derivatives>> {
    let ([x, weight, _], [Some(dy), _]) = (call.inputs, cotangents) else { return Ok(None) };
    if !serves(x) {
        return Ok(None);
    }
    let (dy, which) = (dy.contiguous()?, call.outputs[1].contiguous()?);
    let (width, units, pieces) = (x.shape()[1], weight.shape()[0], weight.shape()[1]);
    let lanes = vectorize!(simd => lanes_of(simd));
    let vectors = width.div_ceil(lanes);
    let vectors = vectors.div_ceil(vectors.div_ceil(8)).next_multiple_of(2);
    let winners = Winners {
        dy: dy.as_slice()?,
        which: which.as_slice()?,
        neighbours: Neighbours::new(&op.windows),
        width,
        units,
        pieces,
        vectors,
        block_columns: vectors * lanes,
        block_units: units.div_ceil(units.div_ceil(BLOCK.div_ceil(pieces * vectors * lanes))),
    };
    let d_x = || winners.input_gradient(weight.contiguous()?.as_slice()?)?.into_tensor(x.shape());
    let d_weight = || winners.weight_gradient(x.contiguous()?.as_slice()?)?.into_tensor(weight.shape());
    let d_bias = || winners.bias_gradient()?.into_tensor([pieces, units])?.t()?.contiguous();
    Ok(Some(vec![
        wanted[0].then(d_x).transpose()?,
        wanted[1].then(d_weight).transpose()?,
        wanted[2].then(d_bias).transpose()?,
    ]))
}

#[inline(always)]
fn lanes_of<S: Simd>(_: S) -> usize {
    lanes::<S>()
}

/// Runs a method that keeps a block's columns in registers, for the number of vectors that they take.
macro_rules! with_vectors {
    ($winners:ident.$method:ident($($argument:expr),*)) => {
        match $winners.vectors {
            2 => vectorize!(simd => $winners.$method::<_, 2>(simd, $($argument),*)),
            4 => vectorize!(simd => $winners.$method::<_, 4>(simd, $($argument),*)),
            6 => vectorize!(simd => $winners.$method::<_, 6>(simd, $($argument),*)),
            _ => vectorize!(simd => $winners.$method::<_, 8>(simd, $($argument),*)),
        }
    };
}

/// The piece that won each output of each row, with its gradient.
struct Winners<'a> {
    dy: &'a [f32],
    which: &'a [i32],
    neighbours: Neighbours,
    width: usize,
    units: usize,
    pieces: usize,
    vectors: usize,
    block_columns: usize,
    block_units: usize,
}

/// The weights of some outputs on some columns of one place in the window.
struct Block {
    units: Range<usize>,
    place: usize,
    columns: Range<usize>,
}

impl Winners<'_> {
    /// The blocks whose outputs start at `first_unit`, in the order of the weight's columns.
    fn blocks(&self, first_unit: usize) -> impl Iterator<Item = Block> {
        (0..self.neighbours.span()).flat_map(move |place| {
            (0..self.width).step_by(self.block_columns).map(move |first| Block {
                units: first_unit..self.units.min(first_unit + self.block_units),
                place,
                columns: first..self.width.min(first + self.block_columns),
            })
        })
    }

    /// For each of a block's outputs, the winner's line in the block and its gradient.
    #[inline(always)]
    fn of(&self, row: usize, block: &Block) -> impl Iterator<Item = (usize, f32)> {
        let at = row * self.units + block.units.start..row * self.units + block.units.end;
        let (winners, pieces) = (self.which[at.clone()].iter().zip(&self.dy[at]).enumerate(), self.pieces);
        winners.map(move |(unit, (&which, &dy))| (unit * pieces + which as usize, dy))
    }

    fn input_gradient(&self, weight: &[f32]) -> Result<Buffer<f32>> {
        let mut d_x = Buffer::new(self.dy.len() / self.units * self.width)?;
        for_each_chunk(&mut d_x, ROWS_PER_TASK * self.width, |start, d_x| {
            d_x.fill(0.0);
            for block in (0..self.units).step_by(self.block_units).flat_map(|first| self.blocks(first)) {
                with_vectors!(self.collect(&block, weight, start / self.width, d_x));
            }
        });
        Ok(d_x)
    }

    /// Adds to each row of `d_x` the block's winning lines, times their gradients.
    #[inline(always)]
    fn collect<S: Simd, const N: usize>(&self, simd: S, block: &Block, weight: &[f32], first: usize, d_x: &mut [f32]) {
        let mut lines = Vec::with_capacity(block.units.len() * self.pieces);
        for line in block.units.start * self.pieces..block.units.end * self.pieces {
            let start = (line * self.neighbours.span() + block.place) * self.width;
            lines.push(load_line::<S, N>(simd, &weight[start..][block.columns.clone()]));
        }
        for (d_x, row) in d_x.chunks_exact_mut(self.width).zip(first..) {
            let Some(seeing) = self.neighbours.seeing(row, block.place) else { continue };
            let d_x = &mut d_x[block.columns.clone()];
            let mut sums = load_line::<S, N>(simd, d_x);
            for (line, dy) in self.of(seeing, block) {
                add_scaled(simd, &mut sums, &lines[line], dy);
            }
            store_line(simd, &sums, d_x);
        }
    }

    fn weight_gradient(&self, x: &[f32]) -> Result<Buffer<f32>> {
        let line = self.neighbours.span() * self.width;
        let mut d_weight = Buffer::new(self.units * self.pieces * line)?;
        let mut tasks = Vec::new();
        for (first, lines) in
            (0..).step_by(self.block_units).zip(d_weight.chunks_mut(self.block_units * self.pieces * line))
        {
            let mut rests: Vec<&mut [f32]> = lines.chunks_mut(line).collect();
            for block in self.blocks(first) {
                let parts: Vec<_> =
                    rests.iter_mut().filter_map(|rest| rest.split_off_mut(..block.columns.len())).collect();
                tasks.push((block, parts));
            }
        }
        for_each(tasks, |(block, mut parts)| with_vectors!(self.spread(&block, x, &mut parts)));
        Ok(d_weight)
    }

    /// Adds each row of `x`, times the gradients, to the block's winning lines, and writes those to `d_weight`.
    #[inline(always)]
    fn spread<S: Simd, const N: usize>(&self, simd: S, block: &Block, x: &[f32], d_weight: &mut [&mut [f32]]) {
        let mut lines = vec![[splat(simd, 0.0); N]; d_weight.len()];
        for row in 0..x.len() / self.width {
            let Some(seen) = self.neighbours.seen_by(row, block.place) else { continue };
            let x = load_line::<S, N>(simd, &x[seen * self.width..][block.columns.clone()]);
            for (line, dy) in self.of(row, block) {
                add_scaled(simd, &mut lines[line], &x, dy);
            }
        }
        for (line, d_weight) in lines.iter().zip(d_weight) {
            store_line(simd, line, d_weight);
        }
    }

    /// The gradient as `[pieces, units]`.
    fn bias_gradient(&self) -> Result<Buffer<f32>> {
        let mut d_bias = Buffer::<f32>::zeroed(self.pieces * self.units)?;
        vectorize!(_ => for (which, dy) in self.which.chunks_exact(self.units).zip(self.dy.chunks_exact(self.units)) {
            for (sums, piece) in d_bias.chunks_exact_mut(self.units).zip(0..) {
                for ((sum, &which), &dy) in sums.iter_mut().zip(which).zip(dy) {
                    *sum += if which == piece { dy } else { 0.0 };
                }
            }
        });
        Ok(d_bias)
    }
}

#[inline(always)]
fn add_scaled<S: Simd, const N: usize>(simd: S, sums: &mut [S::f32s; N], line: &[S::f32s; N], factor: f32) {
    let factor = splat(simd, factor);
    for (sum, &vector) in sums.iter_mut().zip(line) {
        *sum = factor.mul_add(vector, *sum);
    }
}

#[inline(always)]
fn load_line<S: Simd, const N: usize>(simd: S, from: &[f32]) -> [S::f32s; N] {
    let mut line = [splat(simd, 0.0); N];
    if from.len() == N * lanes::<S>() {
        for (vector, from) in line.iter_mut().zip(from.chunks_exact(lanes::<S>())) {
            *vector = load(simd, from, 0.0);
        }
        return line;
    }
    for (position, vector) in line.iter_mut().enumerate() {
        *vector = load(simd, from.get(position * lanes::<S>()..).unwrap_or_default(), 0.0);
    }
    line
}

#[inline(always)]
fn store_line<S: Simd, const N: usize>(simd: S, line: &[S::f32s; N], to: &mut [f32]) {
    if to.len() == N * lanes::<S>() {
        for (&vector, to) in line.iter().zip(to.chunks_exact_mut(lanes::<S>())) {
            store(simd, vector, to);
        }
        return;
    }
    for (position, &vector) in line.iter().enumerate() {
        store(simd, vector, to.get_mut(position * lanes::<S>()..).unwrap_or_default());
    }
}
