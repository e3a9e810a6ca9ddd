//! One level of a long short-term memory.

use super::{Lengths, Ragged, matrix, row_numbers};
use crate::elementwise::Formula;
use crate::extend::{Meta, Primitive, apply};
use crate::{Error, Result, Tensor};

/// The order of the four blocks of rows in an LSTM's weights and bias.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum GateOrder {
    /// Forget, input, output, cell.
    Thinc,
    /// Input, forget, cell, output.
    Torch,
}

impl GateOrder {
    /// The blocks of the input, forget, cell and output gates.
    pub fn blocks(self) -> [usize; 4] {
        match self {
            Self::Thinc => [1, 0, 3, 2],
            Self::Torch => [0, 1, 2, 3],
        }
    }
}

/// What one direction of an LSTM with `h` units learns.
#[derive(Clone, Debug)]
pub struct LstmWeights {
    /// In the order that [`Lstm`] takes them.
    tensors: [Tensor; Lstm::WEIGHTS],
}

impl LstmWeights {
    /// The weights `[4h, inputs]` on the input and `[4h, h]` on the last hidden state, and the bias `[4h]`.
    /// Where a model has two biases, pass their sum. The first states are zero.
    pub fn new(input: &Tensor, recurrent: &Tensor, bias: &Tensor) -> Result<Self> {
        let [_, units] = matrix("lstm", "recurrent", recurrent.meta())?;
        let zero = Tensor::zeros([units], recurrent.dtype(), recurrent.device())?;
        Ok(Self { tensors: [input.clone(), recurrent.clone(), bias.clone(), zero.clone(), zero] })
    }

    /// Starts every sequence from these `[h]` states.
    #[must_use]
    pub fn with_initial_state(mut self, hidden: &Tensor, cell: &Tensor) -> Self {
        (self.tensors[3], self.tensors[4]) = (hidden.clone(), cell.clone());
        self
    }
}

impl Ragged {
    /// The hidden states of one level of an LSTM, run over each sequence alone.
    ///
    /// With two `directions`, the second runs from each sequence's last row to its first, and its states follow the
    /// first's in each row. For a deep LSTM, call this again on the result.
    pub fn lstm(&self, directions: &[LstmWeights], order: GateOrder) -> Result<Self> {
        let weights = directions.iter().flat_map(|weights| &weights.tensors);
        let inputs: Vec<&Tensor> = std::iter::once(self.data()).chain(weights).collect();
        self.with_data(apply(&Lstm { lengths: self.lengths().clone(), order }, &inputs)?.swap_remove(0))
    }
}

/// Takes `x`, then for each direction the input weight, recurrent weight, bias, first hidden state and first cell.
///
/// Gives the hidden states `[rows, directions * h]`. For a backward kernel it also gives the cells
/// `[directions, rows, h]` and the gates `[directions, rows, 4h]`, in the weights' order. A value that has
/// rounded to 1 no longer tells its slope. So the cell gate is not activated, and each of the others is its distance
/// from the nearer of 0 and 1, negative if that is 1.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct Lstm {
    /// The sequences that the rows form.
    pub lengths: Lengths,
    /// The order of the gates.
    pub order: GateOrder,
}

impl Lstm {
    /// The number of inputs for each direction.
    pub const WEIGHTS: usize = 5;

    /// The hidden states, cells and gates of one direction.
    fn unroll(&self, x: &Tensor, weights: [&Tensor; Self::WEIGHTS], reversed: bool) -> Result<Vec<Tensor>> {
        static TAIL: Formula<1> = Formula::new("lstm", ["x"], |[x]| [x.lt(0.0).select(x.sigmoid(), -(-x).sigmoid())]);
        let [input, recurrent, bias, hidden, cell] = weights;
        // This comes first: a view with too many rows must fail here, and not in listing its steps.
        let projected = x.linear(input, Some(bias))?;
        let (steps, rows) = (self.lengths.steps(reversed), self.lengths.total());
        let sizes: Vec<usize> = steps.iter().map(Vec::len).collect();
        let by_step = row_numbers(rows, steps.into_iter().flatten(), x.device())?;
        let projected = projected.take(&by_step, 0)?;

        let start = |state: &Tensor| state.broadcast_to([self.lengths.len(), state.len()]);
        let (mut hidden, mut cell) = (start(hidden)?, start(cell)?);
        // Each history starts with no rows of the right width, for a batch that has no steps.
        let mut histories =
            [hidden.narrow(0, 0, 0)?, cell.narrow(0, 0, 0)?, projected.narrow(0, 0, 0)?].map(|x| vec![x]);
        let [i, f, g, o] = self.order.blocks();
        for (projected, &size) in projected.split(&sizes, 0)?.iter().zip(&sizes) {
            let sums = (projected + hidden.narrow(0, 0, size)?.linear(recurrent, None))?;
            let activate = |(block, sum): (usize, &Tensor)| if block == g { sum.tanh() } else { sum.sigmoid() };
            let gates = sums.split_evenly(4, 1)?.iter().enumerate().map(activate).collect::<Result<Vec<_>>>()?;
            cell = ((&gates[f] * cell.narrow(0, 0, size))? + &gates[i] * &gates[g])?;
            hidden = (&gates[o] * cell.tanh())?;
            let step = [hidden.clone(), cell.clone(), sums];
            histories.iter_mut().zip(step).for_each(|(history, state)| history.push(state));
        }
        let by_row = by_step.argsort(0)?;
        let in_row_order = |history: &[Tensor]| Tensor::concat(history, 0)?.take(&by_row, 0);
        let mut gates = in_row_order(&histories[2])?.split_evenly(4, 1)?;
        for block in [i, f, o] {
            gates[block] = TAIL.apply([(&gates[block]).into()])?;
        }
        Ok(vec![in_row_order(&histories[0])?, in_row_order(&histories[1])?, Tensor::concat(&gates, 1)?])
    }
}

impl Primitive for Lstm {
    fn name(&self) -> &'static str {
        "lstm"
    }

    fn infer(&self, inputs: &[&Meta]) -> Result<Vec<Meta>> {
        let (name, count) = (self.name(), inputs.len() / Self::WEIGHTS);
        if !(1..=2).contains(&count) || inputs.len() != 1 + count * Self::WEIGHTS {
            return Err(Error::argument(name, "directions", "the weights of one or two", count));
        }
        let x = inputs[0];
        x.expect_float(name, "x")?;
        let ([rows, width], [_, units]) = (matrix(name, "x", x)?, matrix(name, "recurrent", inputs[2])?);
        self.lengths.expect_total(name, rows)?;
        let shapes: [(_, &[usize]); Self::WEIGHTS] = [
            ("input", &[4 * units, width]),
            ("recurrent", &[4 * units, units]),
            ("bias", &[4 * units]),
            ("hidden", &[units]),
            ("cell", &[units]),
        ];
        for (weight, (argument, shape)) in inputs[1..].iter().zip(shapes.iter().cycle()) {
            weight.expect_like(name, argument, &x.with_shape(shape))?;
        }
        Ok(vec![
            x.with_shape([rows, count * units]),
            x.with_shape([count, rows, units]),
            x.with_shape([count, rows, 4 * units]),
        ])
    }

    fn decompose(&self, inputs: &[&Tensor]) -> Result<Vec<Tensor>> {
        let directions = inputs[1..].as_chunks().0.iter().zip([false, true]);
        let runs = directions.map(|(&weights, reversed)| self.unroll(inputs[0], weights, reversed));
        let runs = runs.collect::<Result<Vec<_>>>()?;
        let each = |output: usize| runs.iter().map(|run| &run[output]).collect::<Vec<_>>();
        Ok(vec![Tensor::concat(&each(0), 1)?, Tensor::stack(&each(1), 0)?, Tensor::stack(&each(2), 0)?])
    }
}
