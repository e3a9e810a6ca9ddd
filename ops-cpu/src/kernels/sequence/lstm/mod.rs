//! One level of an LSTM: one product for the inputs of all steps, then a product and one pass over the gates per step.
//!
//! Each direction of each group of sequences is a task, so threads never meet between steps, unless there is only one
//! task to share. A row's result doesn't depend on its group.

mod cell;
mod gradients;

use std::ops::Range;
use std::sync::Arc;

use sinew_ops_core::extend::Meta;
use sinew_ops_core::internal::primitives::Lstm;
use sinew_ops_core::{Lengths, Result, Tensor};

pub(crate) use gradients::backward;

use self::cell::Cell;
use super::serves;
use crate::kernels::Outputs;
use crate::kernels::matmul::packed_on_reuse;
use crate::toolkit::gemm::{Matrix, Packed, Product, Right};
use crate::toolkit::{Buffer, prefetch_all, try_for_each};
use crate::{vectorize, with_threads};

/// Consecutive sequences that one task runs.
struct Group {
    rows: Range<usize>,
    lengths: Lengths,
}

impl Group {
    /// Groups with about equally many rows, enough to keep all threads at work.
    fn divide(lengths: &Lengths, directions: usize) -> Result<Vec<Self>> {
        let rows_each = lengths.total().div_ceil(crate::threads().div_ceil(directions));
        let (mut groups, mut first, mut first_row) = (Vec::new(), 0, 0);
        for (sequence, rows) in lengths.ranges().enumerate() {
            if rows.end >= (groups.len() + 1) * rows_each || sequence + 1 == lengths.len() {
                groups.push(Self { rows: first_row..rows.end, lengths: Lengths::new(&lengths[first..=sequence])? });
                (first, first_row) = (sequence + 1, rows.end);
            }
        }
        Ok(groups)
    }
}

/// The products of a single task have the other threads' help.
fn threads_per_task(tasks: usize) -> usize {
    if tasks == 1 { crate::threads() } else { 1 }
}

/// Takes the first `len` elements off `rest`.
fn cut<'a, T>(rest: &mut &'a mut [T], len: usize) -> &'a mut [T] {
    rest.split_off_mut(..len).expect("the parts add up to the buffer")
}

/// What all groups of one direction read.
struct Direction {
    reversed: bool,
    recurrent: Arc<Packed>,
    first_hidden: Vec<f32>,
    first_cell: Vec<f32>,
}

impl Direction {
    fn new(index: usize, recurrent: Arc<Packed>, hidden: &Tensor, cell: &Tensor) -> Result<Self> {
        Ok(Self { reversed: index == 1, recurrent, first_hidden: hidden.to_vec()?, first_cell: cell.to_vec()? })
    }
}

pub(crate) fn forward(op: &Lstm, inputs: &[&Tensor], outputs: &[Meta]) -> Outputs {
    if !serves(inputs[0]) {
        return Ok(None);
    }
    let (count, rows, units) = (outputs[1].shape[0], outputs[1].shape[1], outputs[1].shape[2]);
    let buffer = |output: usize| Buffer::<f32>::new(outputs[output].len());
    let (mut y, mut cells, mut gates) = (buffer(0)?, buffer(1)?, buffer(2)?);
    let mut directions = Vec::new();
    for (&[input, recurrent, bias, hidden, cell], gates) in
        inputs[1..].as_chunks().0.iter().zip(gates.chunks_mut(rows * 4 * units))
    {
        let (of_input, of_hidden) = (Matrix::of(input)?.t(), Matrix::of(recurrent)?.t());
        let packed = packed_on_reuse(input, true, of_input)?;
        let of_input = packed.as_deref().map_or(Right::Matrix(of_input), Right::from);
        Product::new(Matrix::of(inputs[0])?, of_input).bias(&bias.to_vec()?).run(gates, 4 * units)?;
        let packed = packed_on_reuse(recurrent, true, of_hidden)?;
        let packed = packed.map_or_else(|| Packed::new(of_hidden).map(Arc::new), Ok)?;
        directions.push(Direction::new(directions.len(), packed, hidden, cell)?);
    }

    let mut y_rows: Vec<Vec<&mut [f32]>> = directions.iter().map(|_| Vec::with_capacity(rows)).collect();
    y.chunks_exact_mut(units).zip((0..count).cycle()).for_each(|(row, direction)| y_rows[direction].push(row));
    let (groups, cell) = (Group::divide(&op.lengths, count)?, Cell::new(op.order, units));
    let (mut tasks, mut cells_left, mut gates_left) = (Vec::new(), &mut cells[..], &mut gates[..]);
    for (direction, y) in directions.iter().zip(&mut y_rows) {
        let mut y_left = &mut y[..];
        for group in &groups {
            let rows = group.rows.len();
            let (cells, gates) = (cut(&mut cells_left, rows * units), cut(&mut gates_left, rows * 4 * units));
            tasks.push(Run { direction, lengths: &group.lengths, y: cut(&mut y_left, rows), cells, gates });
        }
    }
    let threads = threads_per_task(tasks.len());
    try_for_each(tasks, |run| with_threads(threads, || run.unroll(&cell)))?;
    let results = [y, cells, gates].into_iter().zip(outputs).map(|(buffer, meta)| buffer.into_tensor(&meta.shape));
    results.collect::<Result<_>>().map(Some)
}

/// One direction of one group.
struct Run<'a, 'y> {
    direction: &'a Direction,
    lengths: &'a Lengths,
    y: &'a mut [&'y mut [f32]],
    cells: &'a mut [f32],
    /// The products of the inputs, which become the saved gates.
    gates: &'a mut [f32],
}

impl Run<'_, '_> {
    fn unroll(self, cell: &Cell) -> Result<()> {
        let (units, slots) = (cell.units, self.lengths.len());
        let (mut hidden, mut state) = (Buffer::new(slots * units)?, Buffer::new(slots * units)?);
        hidden.chunks_exact_mut(units).for_each(|hidden| hidden.copy_from_slice(&self.direction.first_hidden));
        state.chunks_exact_mut(units).for_each(|state| state.copy_from_slice(&self.direction.first_cell));
        let mut recurrent = Buffer::new(slots * 4 * units)?;
        for rows in self.lengths.steps(self.direction.reversed) {
            let last_hidden = Matrix::row_major(&hidden, rows.len(), units);
            Product::new(last_hidden, &*self.direction.recurrent).run(&mut recurrent, 4 * units)?;
            let slots = hidden.chunks_exact_mut(units).zip(state.chunks_exact_mut(units));
            let slots = recurrent.chunks_exact(4 * units).zip(slots).enumerate();
            vectorize!(simd => for (&row, (slot, (recurrent, (hidden, state)))) in rows.iter().zip(slots) {
                // Each sequence's row lies elsewhere.
                if let Some(&next) = rows.get(slot + 1) {
                    prefetch_all(&self.gates[next * 4 * units..][..4 * units]);
                    prefetch_all(&self.cells[next * units..][..units]);
                    prefetch_all(self.y[next]);
                }
                cell.step(simd, &mut self.gates[row * 4 * units..], recurrent, state, hidden);
                self.cells[row * units..][..units].copy_from_slice(state);
                self.y[row].copy_from_slice(hidden);
            });
        }
        Ok(())
    }
}
