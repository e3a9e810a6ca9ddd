//! Converted models. As for ONNX Runtime, the input is `f32` in NCHW order and the output is `f32`.

use sinew_layers::{Init, Model, ResNet, chain, conv2d, linear};
use sinew_ops_core::{Result, Tensor};
use sinew_quant::Quantizer;

use super::spatial::{CONV_OPS, RESNET18_OPS};
use super::{Cost, Inputs, Step, Workload, step};

pub(super) const WORKLOADS: &[Workload] = &[
    Workload::new("conv_int8", conv_int8).target(1.2).cost(Cost::Int8Ops(CONV_OPS)),
    Workload::new("resnet18_int8", resnet18_int8).target(1.2).cost(Cost::Int8Ops(RESNET18_OPS)),
];

fn conv_int8(inputs: &Inputs) -> Result<Step> {
    converted(inputs, conv2d(64, 3).padding(1).build(), [8, 64, 56, 56])
}

fn resnet18_int8(inputs: &Inputs) -> Result<Step> {
    converted(inputs, chain((ResNet::with_depth(18)?.features(), linear(1000))), [1, 3, 224, 224])
}

fn converted(inputs: &Inputs, mut model: Model, shape: [usize; 4]) -> Result<Step> {
    let x = inputs.batch(&shape)?;
    model.initialize(Init::new().input(&x))?;
    let int8 = Quantizer::new().convert(&model, [&x])?;
    step(move || int8.predict::<Tensor>(&x))
}
