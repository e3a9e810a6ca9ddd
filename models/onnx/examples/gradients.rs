//! Saves the gradient of each weight of an ONNX classifier, for the cross-entropy of a batch.
//!
//! ```sh
//! cargo run --release -p sinew-onnx --example gradients MODEL.onnx DATA.safetensors GRADIENTS.safetensors
//! ```
//!
//! The data has the inputs as `x`, and their classes as `y`.

use std::collections::BTreeMap;

use sinew_registry::autodiff::grad;
use sinew_registry::files::{load_safetensors, save_safetensors};
use sinew_registry::layers::Mode;
use sinew_registry::prelude::*;

fn main() -> Result<()> {
    let [_, model, data, output] = &Vec::from_iter(std::env::args())[..] else {
        return Err(Error::invalid("usage: gradients MODEL.onnx DATA.safetensors GRADIENTS.safetensors"));
    };
    let model = sinew_onnx::load(model, cpu())?;
    let data = load_safetensors(data, cpu())?;
    let (x, y) = data.get("x").zip(data.get("y")).ok_or_else(|| Error::invalid("the data must have `x` and `y`"))?;

    let loss = |parameters: &Vec<Tensor>| {
        let logits: Tensor = model.apply(parameters, x, &Mode::predict())?;
        logits.log_softmax(1)?.gather(&y.unsqueeze(1)?, 1)?.mean(..)?.neg()
    };
    let gradients = grad(loss)(&model.parameters())?;
    save_safetensors(output, &BTreeMap::from_iter(model.param_names().map(String::from).zip(gradients)))
}
