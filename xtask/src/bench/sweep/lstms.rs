//! One level of an LSTM, alone and with all gradients. The names give the sequences and their length.

use sinew_ops_core::sequence::{GateOrder, LstmWeights};
use sinew_ops_core::{Lengths, Ragged, Result, Tensor};

use super::Case;
use crate::bench::step;

/// Sequences, their length, inputs, units and directions.
const LSTMS: &[[usize; 5]] = &[
    [64, 24, 128, 128, 2],
    [61, 23, 127, 131, 2],
    [32, 32, 256, 256, 1],
    [256, 16, 16, 16, 1],
    [4, 64, 300, 100, 2],
    [1, 256, 128, 128, 1],
    [1, 16, 512, 512, 1],
    [1, 1, 256, 256, 1],
];

pub(super) fn cases() -> Vec<Case> {
    [false, true].into_iter().flat_map(|gradient| LSTMS.iter().map(move |&sizes| case(sizes, gradient))).collect()
}

fn case([sequences, length, width, units, directions]: [usize; 5], gradient: bool) -> Case {
    let (rows, weights) = (sequences * length, directions * 4 * units * (width + units));
    let (kind, pass) = (if directions == 2 { "bilstm" } else { "lstm" }, if gradient { "_grad" } else { "" });
    Case {
        name: format!("{kind}{pass} {sequences}x{length} {width}>{units}"),
        multiplications: rows * weights * if gradient { 3 } else { 1 },
        elements: (rows * (width + directions * units) + weights) * if gradient { 2 } else { 1 },
        prepare: Box::new(move |inputs| {
            let x = Ragged::from_parts(inputs.normal(&[rows, width])?, Lengths::new(vec![length; sequences])?)?;
            let small = |shape: &[usize]| inputs.normal(shape)? * 0.05;
            let direction = |_| Ok([small(&[4 * units, width])?, small(&[4 * units, units])?, small(&[4 * units])?]);
            let argument = (x, (0..directions).map(direction).collect::<Result<Vec<_>>>()?);
            if gradient { inputs.with_gradient(lstm, argument) } else { step(move || lstm(&argument)) }
        }),
    }
}

fn lstm((x, directions): &(Ragged, Vec<[Tensor; 3]>)) -> Result<Tensor> {
    let weights = directions.iter().map(|[input, recurrent, bias]| LstmWeights::new(input, recurrent, bias));
    Ok(x.lstm(&weights.collect::<Result<Vec<_>>>()?, GateOrder::Torch)?.into_parts().0)
}
