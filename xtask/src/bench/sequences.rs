//! The ops of Thinc's models.

use sinew_ops_core::sequence::{GateOrder, LstmWeights};
use sinew_ops_core::{Lengths, Ragged, Result, Tensor};

use super::dense::MATRIX_BYTES;
use super::{Cost, Inputs, Step, Workload};

/// The words in the usual batch of sentences.
pub(super) const WORDS: usize = 1436;

pub(super) const WORKLOADS: &[Workload] = &[
    Workload::new("mish_grad", mish_grad).target(3.0).cost(Cost::Bytes(4 * MATRIX_BYTES)),
    Workload::new("bilstm_grad", bilstm_grad).target(4.0).cost(Cost::Flops(3 * 2 * WORDS * 2 * 512 * 256)),
];

pub(super) fn sentences(inputs: &Inputs) -> Result<Lengths> {
    Lengths::new((0..64 * inputs.scale).map(|sentence| 5 + 7 * sentence % 36).collect::<Vec<usize>>())
}

fn mish_grad(inputs: &Inputs) -> Result<Step> {
    inputs.with_gradient(Tensor::mish, inputs.batch(&[4096, 512])?)
}

/// Each direction has torch's four parameters, drawn about as small as torch draws them.
fn bilstm_grad(inputs: &Inputs) -> Result<Step> {
    let lengths = sentences(inputs)?;
    let x = Ragged::from_parts(inputs.normal(&[lengths.total(), 128])?, lengths)?;
    let small = |shape: &[usize]| inputs.normal(shape)? * 0.05;
    let direction = || Result::<_>::Ok([small(&[512, 128])?, small(&[512, 128])?, small(&[512])?, small(&[512])?]);
    let lstm = |(x, [forward, backward]): &(Ragged, [[Tensor; 4]; 2])| {
        let weights = |[input, recurrent, input_bias, recurrent_bias]: &[Tensor; 4]| {
            LstmWeights::new(input, recurrent, &(input_bias + recurrent_bias)?)
        };
        Ok(x.lstm(&[weights(forward)?, weights(backward)?], GateOrder::Torch)?.into_parts().0)
    };
    inputs.with_gradient(lstm, (x, [direction()?, direction()?]))
}
