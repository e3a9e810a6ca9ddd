//! Converted models. As for ONNX Runtime, the input is `f32` in NCHW order and the output is `f32`.

use sinew_layers::{Init, Model, ResNet, chain, conv2d, linear};
use sinew_ops_core::{Result, Tensor};
use sinew_quant::Quantizer;

use super::{Inputs, Step, Workload, step};

pub(super) const WORKLOADS: &[Workload] = &[
    ("conv_int8", |inputs| converted(inputs, conv2d(64, 3).padding(1).build(), [8, 64, 56, 56])),
    ("resnet18_int8", resnet18_int8),
];

fn resnet18_int8(inputs: &Inputs) -> Result<Step> {
    converted(inputs, chain((ResNet::with_depth(18)?.features(), linear(1000))), [1, 3, 224, 224])
}

fn converted(inputs: &Inputs, mut model: Model, shape: [usize; 4]) -> Result<Step> {
    let x = inputs.normal(&shape)?;
    model.initialize(Init::new().input(&x))?;
    let int8 = Quantizer::new().convert(&model, [&x])?;
    step(move || int8.predict::<Tensor>(&x))
}
