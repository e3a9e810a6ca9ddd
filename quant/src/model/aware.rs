//! Training that feels the rounding to come.

use sinew_layers::kinds::Conv;
use sinew_layers::{Epilogue, Init, Initializer, Layer, Model, Pass, ShapeRule, Value};
use sinew_ops_core::{Keep, Result, Tensor};

use super::affine::{Affine, substitute, with_dims_of};
use super::planner::conversions;
use crate::operations::fake_quant::round_through;

/// The share of each batch in the running range of a layer's input.
const MOMENTUM: f64 = 0.05;
/// Keeps a scale above zero when all values are zero.
const FINEST: f64 = 1e-30;

/// A copy of `model` in which each layer that a [`Quantizer`](crate::Quantizer) would convert sees its weight and its
/// input through [`fake_quant`](crate::fake_quant), so that training learns to live with 8 bits.
///
/// Weights are rounded per channel. Inputs are rounded within a running range, which training keeps as state. `model`
/// may be trained already, or not initialized yet. Convert the result like any other model.
pub fn quantization_aware(model: &Model) -> Result<Model> {
    let mut aware = without_rounding(model)?;
    for path in conversions(&aware, &[])?.into_iter().map(|conversion| conversion.path) {
        let layer = aware.at(&path)?.clone();
        let Some(affine) = Affine::of(&layer) else { continue };
        let mut rounded = with_dims_of(Model::new("fake_quant", Rounded(affine)), &layer)
            .with_state("range", ShapeRule::from_fn(|_| Ok(vec![2])), Initializer::zeros())
            .with_wrapped(layer.clone())
            .with_fixed_attrs();
        if let Ok(weight) = aware.param_at(&format!("{path}.W")) {
            rounded.set_param("range", Tensor::zeros([2], weight.dtype(), weight.device())?)?;
        }
        substitute(&mut aware, &path, rounded)?;
        // Freezing the wrapper has also frozen any parameter that was trained alone.
        aware.at_mut(&path)?.children_mut()[0] = layer;
    }
    Ok(aware)
}

/// Undoes [`quantization_aware`].
pub(super) fn without_rounding(model: &Model) -> Result<Model> {
    let mut plain = model.clone();
    for (path, layer) in model.walk().filter(|(_, layer)| layer.downcast::<Rounded>().is_some()) {
        *plain.at_mut(&path)? = layer.child(0)?.clone();
    }
    Ok(plain)
}

/// Computes what its child would, from rounded values. Its state `range` is how far inputs reach below and above zero.
struct Rounded(Affine);

impl Layer for Rounded {
    fn forward(&self, x: &Value, pass: &Pass) -> Result<Value> {
        let (x, child) = (rounded_input(x.array()?, pass)?, pass.child(0)?);
        let weight = rounded_weight(&self.0.by_channel(child.param("W")?)?)?;
        let bias = child.maybe_param("b")?.map(|bias| self.0.by_channel(bias)).transpose()?;
        let y = match self.0 {
            Affine::Conv(conv @ Conv::Sequence) => x.conv1d(&weight, bias.as_ref(), conv.options(child.model())?),
            Affine::Conv(conv) => x.conv2d(&weight, bias.as_ref(), conv.options(child.model())?),
            _ => x.linear_with(&weight, Epilogue::new().bias(&bias).residual(&child.adapter_output(&x, None)?)),
        };
        self.0.finish(y?, &child).map(Value::Array)
    }

    fn init(&self, model: &mut Model, init: &mut Init) -> Result<()> {
        init.child(model, 0, init.x(), init.y())?;
        *model = with_dims_of(model.clone(), model.child(0)?);
        Ok(())
    }

    fn output_child(&self, _: &Model) -> Option<usize> {
        Some(0)
    }
}

fn rounded_weight(weight: &Tensor) -> Result<Tensor> {
    let largest = weight.stop_gradient()?.widen()?.abs()?.max(Keep((1..weight.rank()).collect::<Vec<_>>()))?;
    let scale = largest.div(127.0)?.maximum(FINEST)?;
    round_through(&weight.widen()?, (&scale).into(), (-128.0).into(), 127.0.into())?.cast(weight.dtype())
}

/// Until training has seen an input, the range is zero and nothing is rounded.
fn rounded_input(x: &Tensor, pass: &Pass) -> Result<Tensor> {
    let mut range = pass.state("range")?.stop_gradient()?;
    if pass.is_training() && !x.is_empty() {
        let still = x.stop_gradient()?;
        let seen = Tensor::stack(&[still.min(..)?.neg()?, still.max(..)?], 0)?.relu()?;
        let blended = range.mul(1.0 - MOMENTUM)?.add(&seen.mul(MOMENTUM)?)?;
        range = range.sum(..)?.gt(0.0)?.select(&blended, &seen)?;
        pass.set_state("range", range.clone())?;
    }
    let range = range.widen()?;
    let width = range.sum(..)?;
    let scale = width.div(255.0)?.maximum(FINEST)?;
    let low = range.at(0, 0)?.div(&scale)?.round()?.neg()?;
    let rounded = round_through(&x.widen()?, (&scale).into(), (&low).into(), (&low.add(255.0)?).into())?;
    width.gt(0.0)?.select(&rounded.cast(x.dtype())?, x)
}
