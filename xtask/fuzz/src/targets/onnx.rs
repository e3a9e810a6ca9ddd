//! ONNX files. Loading also folds their constants, which runs ops.

use sinew_onnx::{Export, from_bytes};
use sinew_registry::layers::{batch_norm, chain, conv2d, flatten, gelu, max_pool2d, maxout, residual};
use sinew_registry::prelude::*;

use super::Target;
use crate::seeds::Seeds;

pub(super) const ONNX: Target = Target { name: "onnx", seeds, run: |input| from_bytes(input, cpu()).map(drop) };

fn seeds() -> Seeds {
    let export = |mut model: Model, example: &[usize]| {
        model.initialize(Init::new().input(&Tensor::zeros([&[1], example].concat(), DType::F32, cpu())?))?;
        Export::new(&model, example).scale_input([1.0], [2.0]).to_bytes()
    };
    let dense = chain((residual(gelu(2).normalize(true)), maxout(2, 2)));
    let pool = max_pool2d(sinew_registry::layers::PoolOptions::new(2));
    let convolutional = chain((conv2d(2, 2).padding(1), batch_norm(None), pool, flatten()));
    vec![export(dense, &[2]).unwrap(), export(convolutional, &[1, 3, 3]).unwrap()]
}
