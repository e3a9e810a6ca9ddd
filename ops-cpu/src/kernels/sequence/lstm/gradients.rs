//! The gradients of an LSTM: back through the steps for those of the gates, then one product each for the rest.

use sinew_ops_core::extend::{Call, Derivatives};
use sinew_ops_core::internal::primitives::Lstm;
use sinew_ops_core::{Result, Tensor};

use super::cell::{Cell, Saved};
use super::{Direction, Group, cut, serves, threads_per_task};
use crate::toolkit::gemm::{Gathered, Matrix, Packed, Product};
use crate::toolkit::{Buffer, prefetch_all, try_for_each};
use crate::{vectorize, with_threads};

pub(crate) fn backward(
    op: &Lstm,
    call: &Call<'_>,
    cotangents: &[Option<Tensor>],
    wanted: &[bool],
) -> Result<Option<Derivatives>> {
    let (x, weights) = (&call.inputs[0], call.inputs[1..].as_chunks::<{ Lstm::WEIGHTS }>().0);
    let ([y, cells, gates], [Some(dy), None, None], true) = (call.outputs, cotangents, serves(x)) else {
        return Ok(None);
    };
    let (count, rows, units) = (cells.shape()[0], cells.shape()[1], cells.shape()[2]);
    let (y, dy, cells, gates) = (y.contiguous()?, dy.contiguous()?, cells.contiguous()?, gates.contiguous()?);
    let history = History {
        cell: Cell::new(op.order, units),
        y_width: count * units,
        rows,
        y: y.as_slice()?,
        dy: dy.as_slice()?,
        cells: cells.as_slice()?,
        gates: gates.as_slice()?,
    };
    let direction = |(index, [_, recurrent, _, hidden, cell]): (usize, &[Tensor; 5])| {
        Direction::new(index, Packed::new(Matrix::of(recurrent)?)?.into(), hidden, cell)
    };
    let directions = weights.iter().enumerate().map(direction).collect::<Result<Vec<_>>>()?;
    let groups = Group::divide(&op.lengths, count)?;

    let (mut d_gates, mut hidden_before) = (Buffer::new(gates.len())?, Buffer::new(cells.len())?);
    let mut d_first = Buffer::new(count * op.lengths.len() * 2 * units)?;
    let (mut tasks, mut left) = (Vec::new(), [&mut d_gates[..], &mut hidden_before[..], &mut d_first[..]]);
    for direction in &directions {
        tasks.extend(groups.iter().map(|group| Rewind {
            direction,
            group,
            d_gates: cut(&mut left[0], group.rows.len() * 4 * units),
            hidden_before: cut(&mut left[1], group.rows.len() * units),
            d_first: cut(&mut left[2], group.lengths.len() * 2 * units),
        }));
    }
    let threads = threads_per_task(tasks.len());
    try_for_each(tasks, |task| with_threads(threads, || task.run(&history)))?;

    let (d_gates, hidden_before) = (d_gates.into_tensor(gates.shape())?, hidden_before.into_tensor(cells.shape())?);
    let d_first = d_first.into_tensor([count, op.lengths.len(), 2, units])?;
    let d_x = || {
        let mut d_x = Buffer::new(x.len())?;
        for (index, [input, ..]) in weights.iter().enumerate() {
            let d_gates = d_gates.at(0, index)?;
            Product::new(Matrix::of(&d_gates)?, Matrix::of(input)?)
                .accumulate(index > 0)
                .run(&mut d_x, x.shape()[1])?;
        }
        d_x.into_tensor(x.shape())
    };
    let gradient = |position: usize| {
        let Some(position) = position.checked_sub(1) else { return d_x() };
        let index = position / Lstm::WEIGHTS;
        match position % Lstm::WEIGHTS {
            0 => d_gates.at(0, index)?.batch_outer(x),
            1 => d_gates.at(0, index)?.batch_outer(&hidden_before.at(0, index)?),
            2 => d_gates.at(0, index)?.sum(0),
            state => d_first.at(0, index)?.at(1, state - 3)?.sum(0),
        }
    };
    let gradients = wanted.iter().enumerate().map(|(position, wanted)| wanted.then(|| gradient(position)).transpose());
    gradients.collect::<Result<_>>().map(Some)
}

/// The forward pass of all directions, and the gradient of its result.
struct History<'a> {
    cell: Cell,
    rows: usize,
    y_width: usize,
    y: &'a [f32],
    dy: &'a [f32],
    cells: &'a [f32],
    gates: &'a [f32],
}

/// One direction of one group, and what it writes.
struct Rewind<'a> {
    direction: &'a Direction,
    group: &'a Group,
    d_gates: &'a mut [f32],
    /// For each row, the hidden state that its step began with.
    hidden_before: &'a mut [f32],
    /// For each sequence, the gradients of its first hidden state and of its first cell.
    d_first: &'a mut [f32],
}

impl Rewind<'_> {
    fn run(self, history: &History<'_>) -> Result<()> {
        let (direction, group, units) = (self.direction, self.group, history.cell.units);
        let index = usize::from(direction.reversed);
        let in_y = |row: usize| (group.rows.start + row) * history.y_width + index * units;
        let in_saved = |row: usize| (index * history.rows + group.rows.start + row) * units;
        let slots = group.lengths.len();
        let (mut d_hidden, mut d_cell) = (Buffer::<f32>::zeroed(slots * units)?, Buffer::<f32>::zeroed(slots * units)?);
        let steps = group.lengths.steps(direction.reversed);
        for (step, rows) in steps.iter().enumerate().rev() {
            vectorize!(simd => for (slot, &row) in rows.iter().enumerate() {
                // Each sequence's row lies elsewhere.
                if let Some(&next) = rows.get(slot + 1) {
                    prefetch_all(&history.gates[4 * in_saved(next)..][..4 * units]);
                    prefetch_all(&history.dy[in_y(next)..][..units]);
                    prefetch_all(&self.d_gates[next * 4 * units..][..4 * units]);
                }
                let (hidden_before, cell_before) = match step.checked_sub(1).map(|before| steps[before][slot]) {
                    Some(before) => (&history.y[in_y(before)..], &history.cells[in_saved(before)..]),
                    None => (&direction.first_hidden[..], &direction.first_cell[..]),
                };
                self.hidden_before[row * units..][..units].copy_from_slice(&hidden_before[..units]);
                let at = in_saved(row);
                let saved = Saved { gates: &history.gates[4 * at..], cell_before, cell: &history.cells[at..] };
                let d_hidden = [&history.dy[in_y(row)..], &d_hidden[slot * units..]];
                let d_gates = &mut self.d_gates[row * 4 * units..];
                history.cell.step_back(simd, &saved, d_hidden, &mut d_cell[slot * units..], d_gates);
            });
            let locate = |slot: usize, starts: &mut [usize]| starts[0] = rows[slot] * 4 * units;
            let d_gates =
                Gathered { data: self.d_gates, rows: rows.len(), segments: 1, segment_len: 4 * units, locate: &locate };
            Product::new(d_gates, &*direction.recurrent).run(&mut d_hidden, units)?;
        }
        for (slot, sequence) in group.lengths.longest_first().into_iter().enumerate() {
            let (hidden, cell) = self.d_first[sequence * 2 * units..][..2 * units].split_at_mut(units);
            hidden.copy_from_slice(&d_hidden[slot * units..][..units]);
            cell.copy_from_slice(&d_cell[slot * units..][..units]);
        }
        Ok(())
    }
}
