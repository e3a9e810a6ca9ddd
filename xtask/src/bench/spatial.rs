//! Convolution, alone and in a network.

use sinew_layers::{Init, ResNet, chain, linear};
use sinew_ops_core::spatial::ConvOptions;
use sinew_ops_core::{Result, Tensor};

use super::{Cost, Inputs, Step, Workload, step};

/// The multiplications and additions of the direct algorithm.
pub(super) const CONV_OPS: usize = 2 * 8 * 56 * 56 * 64 * 64 * 9;
pub(super) const RESNET18_OPS: usize = 2 * 1_814_073_344;

pub(super) const WORKLOADS: &[Workload] = &[
    Workload::new("conv_f32", conv_f32).target(1.3).cost(Cost::NominalFlops(CONV_OPS)),
    Workload::new("conv_grad", conv_grad).target(1.2).cost(Cost::NominalFlops(3 * CONV_OPS)),
    Workload::new("resnet18_f32", resnet18_f32).target(1.0).cost(Cost::NominalFlops(RESNET18_OPS)),
];

/// Channels last, as PyTorch gets them.
fn images(inputs: &Inputs, [count, channels, height, width]: [usize; 4]) -> Result<Tensor> {
    inputs.batch(&[count, height, width, channels])?.permute([0, 3, 1, 2])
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
    let (mut model, x) = (chain((ResNet::with_depth(18)?.features(), linear(1000))), inputs.batch(&[1, 3, 224, 224])?);
    model.initialize(Init::new().input(&x))?;
    step(move || model.predict::<Tensor>(&x))
}
