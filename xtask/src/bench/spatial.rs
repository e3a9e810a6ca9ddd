//! Convolution, alone and in a network.

use sinew_layers::{Init, ResNet, chain, linear};
use sinew_ops_core::spatial::ConvOptions;
use sinew_ops_core::{Result, Tensor};

use super::{Inputs, Step, Workload, step};

pub(super) const WORKLOADS: &[Workload] =
    &[("conv_f32", conv_f32), ("conv_grad", conv_grad), ("resnet18_f32", resnet18_f32)];

/// Channels last, as PyTorch gets them.
fn images(inputs: &Inputs, [count, channels, height, width]: [usize; 4]) -> Result<Tensor> {
    inputs.normal(&[count, height, width, channels])?.permute([0, 3, 1, 2])
}

fn conv([x, weight]: &[Tensor; 2]) -> Result<Tensor> {
    x.conv2d(weight, None, ConvOptions::new().padding(1))
}

fn conv_argument(inputs: &Inputs) -> Result<[Tensor; 2]> {
    Ok([images(inputs, [8, 64, 56, 56])?, inputs.normal(&[64, 64, 3, 3])?])
}

fn conv_f32(inputs: &Inputs) -> Result<Step> {
    let argument = conv_argument(inputs)?;
    step(move || conv(&argument))
}

fn conv_grad(inputs: &Inputs) -> Result<Step> {
    let (argument, cotangent) = (conv_argument(inputs)?, images(inputs, [8, 64, 56, 56])?);
    step(move || super::value_and_vjp(conv, &argument, &cotangent))
}

fn resnet18_f32(inputs: &Inputs) -> Result<Step> {
    let (mut model, x) = (chain((ResNet::with_depth(18)?.features(), linear(1000))), inputs.normal(&[1, 3, 224, 224])?);
    model.initialize(Init::new().input(&x))?;
    step(move || model.predict::<Tensor>(&x))
}
