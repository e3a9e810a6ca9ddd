//! The parts of a transformer. Each keeps the width of its input.

pub(crate) mod attention;
mod attention_builder;
mod block;
mod gated_mlp;

use sinew_ops_core::Tensor;

pub use self::attention_builder::{AttentionBuilder, multi_head_attention};
pub use self::block::{BlockBuilder, transformer_block};
pub use self::gated_mlp::gated_mlp;
use crate::{Init, Model, Pass, Result, Value};

/// Runs `change` on an array, or on the rows of any batch of sequences with a pass that knows their lengths.
fn map_steps(x: &Value, pass: &Pass, change: impl FnOnce(&Tensor, &Pass) -> Result<Tensor>) -> Result<Value> {
    match x {
        Value::Array(x) => change(x, pass).map(Value::Array),
        _ => x.map_ragged(|x| x.with_data(change(x.data(), &pass.over(Some(x.lengths())))?)),
    }
}

/// What the named children, one after another, make of an array.
fn run<const N: usize>(pass: &Pass, names: [&str; N], x: &Tensor) -> Result<Tensor> {
    pass.run(names, &x.into())?.array().cloned()
}

/// Sets `nI` and `nO` to the layer's one width, and gives it.
fn infer_width(model: &mut Model, init: &Init) -> Result<usize> {
    model.infer_dim("nI", init.input_width().or(model.maybe_dim("nI")).or(init.output_width()?))?;
    let width = model.dim("nI")?;
    model.set_dim("nO", width).map(|()| width)
}

/// Initializes the children, which are linear maps with these numbers of inputs and outputs.
fn init_projections<const N: usize>(model: &mut Model, init: &mut Init, widths: [[usize; 2]; N]) -> Result<()> {
    for (index, [inputs, outputs]) in widths.into_iter().enumerate() {
        let child = model.child_mut(index)?;
        child.infer_dim("nI", Some(inputs))?;
        child.infer_dim("nO", Some(outputs))?;
        init.child(model, index, None, None)?;
    }
    Ok(())
}
