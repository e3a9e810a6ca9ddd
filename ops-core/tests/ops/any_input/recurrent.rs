//! The ops that look along a sequence: windows, maxout over them, and the LSTM.

use sinew_ops_core::Tensor;
use sinew_ops_core::sequence::{GateOrder, LstmWeights};
use sinew_testkit::property::{ANY, Array, Draw, FLOATS, hold};

use super::products::linear;
use super::sequences::ragged;
use super::views::parts;
use super::{largest, sigmoid};

/// Applies `function` to each sequence of a matrix, or to all its rows.
fn each_sequence(x: &Array, lengths: Option<&[usize]>, function: impl Fn(&Array) -> Array) -> Array {
    let sequences = [vec![x.slices(0, [])], parts(x, 0, lengths.unwrap_or(&x.shape[..1]))].concat();
    Array::join(&sequences.iter().map(function).collect::<Vec<_>>(), 0)
}

fn seq2col(x: &Array, window: usize) -> Array {
    let [rows, width] = x.sizes();
    Array::from_fn(&[rows, width.saturating_mul(window.saturating_mul(2).saturating_add(1))], x.dtype, |at| {
        let row = (at[0] + at[1] / width).checked_sub(window).filter(|&row| row < rows);
        row.map_or(0.0, |row| x.at(&[row, at[1] % width]))
    })
}

fn backprop_seq2col(dy: &Array, window: usize) -> Array {
    let [rows, columns] = dy.sizes();
    let width = columns / window.saturating_mul(2).saturating_add(1);
    Array::from_fn(&[rows, width], dy.dtype, |at| {
        let seeing = at[0].saturating_sub(window)..rows.min(at[0] + window + 1);
        seeing.map(|row| dy.at(&[row, (at[0] + window - row) * width + at[1]])).sum()
    })
}

/// The window that the shapes are made for, the one that is passed, and lengths unless the rows are one sequence.
fn windows(d: &mut Draw, rows: usize) -> (usize, usize, Option<Vec<usize>>) {
    let window = d.pick(&[0, 1, 1, 2]);
    (2 * window + 1, d.count(&[window]), d.flag().then(|| d.lengths(rows)))
}

/// One direction over one sequence. The weights are those on the input and on the state, the bias and the first states.
fn lstm(x: &Array, [input, recurrent, bias, hidden, cell]: &[Array; 5], order: GateOrder, stateful: bool) -> Array {
    let ([rows, _], [_, units], sums) = (x.sizes(), recurrent.sizes(), linear(x, input, Some(bias)));
    let [mut hidden, mut cell] = [hidden, cell].map(|x| if stateful { x.data.clone() } else { vec![0.0; units] });
    let ([i, f, g, o], mut states) = (if order == GateOrder::Thinc { [1, 0, 3, 2] } else { [0, 1, 2, 3] }, Vec::new());
    for row in 0..rows {
        let remembered = linear(&Array::new(&[units], x.dtype, hidden.clone()), recurrent, None);
        for unit in 0..units {
            let gate = |block: usize| sums.at(&[row, block * units + unit]) + remembered.data[block * units + unit];
            cell[unit] = sigmoid(gate(f)) * cell[unit] + sigmoid(gate(i)) * gate(g).tanh();
            hidden[unit] = sigmoid(gate(o)) * cell[unit].tanh();
        }
        states.extend(&hidden);
    }
    Array::new(&[rows, units], x.dtype, states)
}

#[test]
fn windows_and_recurrence() {
    hold(
        40,
        &[
            ("seq2col", |d| {
                let ([rows, width], dtype) = (d.sizes(1), d.pick(ANY));
                let (x, (_, window, lengths)) = (d.array(&[rows, width], dtype), windows(d, rows));
                let op = |[x]: &[Tensor; 1]| match &lengths {
                    Some(lengths) => Ok(ragged(x, lengths)?.seq2col(window)?.into_parts().0),
                    None => x.seq2col(window),
                };
                d.check([&x], op, || each_sequence(&x, lengths.as_deref(), |x| seq2col(x, window)));
            }),
            ("backprop_seq2col", |d| {
                let ([rows, width], dtype) = (d.sizes(1), d.pick(FLOATS));
                let (span, window, lengths) = windows(d, rows);
                let dy = d.array(&[rows, width * span], dtype);
                let op = |[dy]: &[Tensor; 1]| match &lengths {
                    Some(lengths) => Ok(ragged(dy, lengths)?.backprop_seq2col(window)?.into_parts().0),
                    None => dy.backprop_seq2col(window),
                };
                d.check([&dy], op, || each_sequence(&dy, lengths.as_deref(), |dy| backprop_seq2col(dy, window)));
            }),
            ("linear_maxout and window_maxout", |d| {
                let ([rows, width, outputs], pieces, dtype) = (d.sizes(3), d.pick(&[1, 2, 3, 3, 5]), d.pick(FLOATS));
                let (span, window, lengths) = windows(d, rows);
                let shapes = [&[rows, width][..], &[outputs, pieces, width * span], &[outputs, pieces]];
                let [x, weight, bias] = shapes.map(|shape| d.array(shape, dtype));
                let op = |[x, weight, bias]: &[Tensor; 3]| match (&lengths, window) {
                    (Some(lengths), _) => Ok(ragged(x, lengths)?.window_maxout(window, weight, bias)?.into_parts().0),
                    (None, 0) => x.linear_maxout(weight, bias),
                    (None, _) => x.window_maxout(window, weight, bias),
                };
                let naive = || {
                    let ([outputs, pieces, inputs], seen) =
                        (weight.sizes(), each_sequence(&x, lengths.as_deref(), |x| seq2col(x, window)));
                    let all = linear(&seen, &weight.reshape(&[outputs * pieces, inputs]), Some(&bias));
                    all.reshape(&[x.shape[0], outputs, pieces]).reduce(&[2], largest).without(2)
                };
                d.check([&x, &weight, &bias], op, naive);
            }),
            ("lstm", |d| {
                let ([rows, width, units], dtype) = (d.sizes(2), d.pick(FLOATS));
                let (rows, units) = (rows.min(33), units.min(33));
                let (x, lengths) = (d.array(&[rows, width], dtype), d.lengths(rows));
                let (order, stateful) = (d.pick(&[GateOrder::Thinc, GateOrder::Torch]), d.flag());
                let shapes = [&[4 * units, width][..], &[4 * units, units], &[4 * units], &[units], &[units]];
                let count = if d.spoil() { d.pick(&[0, 3]) } else { d.pick(&[1, 2]) };
                // Large weights on the state would amplify rounding errors from step to step.
                let small = |x: Array| if x.dtype.is_float() { x.map(|x| x / 8.0) } else { x };
                let directions: Vec<_> = (0..count).map(|_| shapes.map(|shape| small(d.array(shape, dtype)))).collect();
                let op = |all: &[Tensor]| {
                    let weights = all[1..].as_chunks().0.iter().map(|[input, recurrent, bias, hidden, cell]| {
                        let weights = LstmWeights::new(input, recurrent, bias)?;
                        Ok(if stateful { weights.with_initial_state(hidden, cell) } else { weights })
                    });
                    let weights = weights.collect::<sinew_ops_core::Result<Vec<_>>>()?;
                    Ok(vec![ragged(&all[0], &lengths)?.lstm(&weights, order)?.into_parts().0])
                };
                let run = |(weights, backward): (&[Array; 5], bool)| {
                    let turned = |x: &Array| if backward { x.slices(0, (0..x.shape[0]).rev()) } else { x.clone() };
                    each_sequence(&x, Some(&lengths), |x| turned(&lstm(&turned(x), weights, order, stateful)))
                };
                let naive = || vec![Array::join(&directions.iter().zip([false, true]).map(run).collect::<Vec<_>>(), 1)];
                d.check_all(&[&x].into_iter().chain(directions.iter().flatten()).collect::<Vec<_>>(), &op, &naive);
            }),
        ],
    );
}
