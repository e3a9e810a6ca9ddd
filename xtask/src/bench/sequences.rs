//! The ops of Thinc's models.

use sinew_ops_core::sequence::{GateOrder, LstmWeights};
use sinew_ops_core::{Lengths, Ragged, Result, Tensor};

use super::{Inputs, Step, Workload};

pub(super) const WORKLOADS: &[Workload] = &[("mish_grad", mish_grad), ("bilstm_grad", bilstm_grad)];

fn mish_grad(inputs: &Inputs) -> Result<Step> {
    inputs.with_gradient(Tensor::mish, inputs.normal(&[4096, 512])?)
}

/// Each direction has torch's four parameters, drawn about as small as torch draws them.
fn bilstm_grad(inputs: &Inputs) -> Result<Step> {
    let lengths = Lengths::new((0..64).map(|sentence| 5 + 7 * sentence % 36).collect::<Vec<usize>>())?;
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
