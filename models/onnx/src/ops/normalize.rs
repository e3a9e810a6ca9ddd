//! Normalizations, and the softmax family.

use sinew_ops_core::spatial::Normalizer;
use sinew_ops_core::{DType, Keep, Result, Tensor};

use super::arithmetic::multiply_add;
use super::shape::as_matrix;
use super::{Op, along, axes_in, axis_in, many, one, product, sides};
use crate::attributes::{Attributes, missing, unsupported};
use crate::plan::Kernel;
use crate::run::Inputs;

pub(super) const OPS: &[Op] = &[
    ("BatchNormalization", 5, batch_norm),
    ("InstanceNormalization", 3, |attributes| group_norm(attributes, None)),
    ("GroupNormalization", 3, |attributes| {
        group_norm(attributes, Some(attributes.count("num_groups")?.ok_or_else(|| missing("num_groups"))?))
    }),
    ("LayerNormalization", 3, layer_normalization),
    ("RMSNormalization", 2, rms_norm),
    ("MeanVarianceNormalization", 1, mean_variance_norm),
    ("LpNormalization", 1, lp_norm),
    ("LRN", 1, local_response_norm),
    ("Softmax", 1, |attributes| along_axis(attributes, softmax)),
    ("LogSoftmax", 1, |attributes| along_axis(attributes, |x, axis| x.log_softmax(axis))),
    ("Hardmax", 1, |attributes| along_axis(attributes, hardmax)),
];

pub(crate) fn epsilon(attributes: &Attributes) -> Result<f64> {
    // Statistics are always taken in 32 bits or more.
    attributes.ignore(&["stash_type"]);
    attributes.float_or("epsilon", 1e-5)
}

fn batch_norm(attributes: &Attributes) -> Result<Kernel> {
    let eps = epsilon(attributes)?;
    let momentum = attributes.float_or("momentum", 0.9)?;
    if !attributes.flag("spatial", true)? {
        return Err(unsupported("spatial", 0));
    }
    if attributes.flag("training_mode", false)? {
        return many(move |inputs| batch_norm_training(inputs, eps, momentum));
    }
    one(move |inputs| {
        let x = inputs.get(0)?;
        let wide = |position| inputs.get(position)?.cast(x.dtype().computed_in());
        let (weight, bias, mean, variance) = (wide(1)?, wide(2)?, wide(3)?, wide(4)?);
        wide(0)?.batch_norm(Normalizer::new(&mean, &variance).weight(&weight).bias(&bias).eps(eps))?.cast(x.dtype())
    })
}

fn batch_norm_training(inputs: &Inputs, eps: f64, momentum: f64) -> Result<Vec<Tensor>> {
    let x = inputs.get(0)?;
    let others: Vec<usize> = (0..x.rank()).filter(|&axis| axis != 1).collect();
    let mean = x.mean(&others)?;
    let variance = x.variance(&others, 0)?;
    let scale = inputs.get(1)?.div(&variance.add(eps)?.sqrt()?)?;
    let per_channel = |vector: &Tensor| along(vector, 1, x.rank());
    let y = multiply_add(&x.sub(&per_channel(&mean)?)?, &per_channel(&scale)?, &per_channel(&inputs.get(2)?)?)?;
    let update = |position, new: &Tensor| inputs.get(position)?.mul(momentum)?.add(&new.mul(1.0 - momentum)?);
    Ok(vec![y, update(3, &mean)?, update(4, &variance)?])
}

/// Without `groups`, each channel is one.
fn group_norm(attributes: &Attributes, groups: Option<usize>) -> Result<Kernel> {
    let eps = epsilon(attributes)?;
    one(move |inputs| {
        let x = inputs.get(0)?;
        let (batch, channels) = (x.size(0)?, x.size(1)?);
        let groups = groups.unwrap_or(channels).max(1);
        let width = channels / groups * product(&x.shape()[2..]);
        let normal = x.reshape([batch, groups, width])?.layer_norm([width], None, None, eps)?;
        // Before opset 21, the scale has a number for each group.
        let (scale, bias) = (inputs.get(1)?, inputs.get(2)?);
        let rows = normal.reshape([batch, scale.len(), product(&x.shape()[1..]) / scale.len().max(1)])?;
        multiply_add(&rows, &along(&scale, 1, 3)?, &along(&bias, 1, 3)?)?.reshape(x.shape())
    })
}

/// Normalizes the axes from `axis` on. The weight and the bias may have any shape that broadcasts.
pub(crate) fn layer_norm(
    x: &Tensor,
    axis: i64,
    weight: Option<Tensor>,
    bias: Option<Tensor>,
    eps: f64,
) -> Result<Tensor> {
    let shape = &x.shape()[axis_in(axis, x.rank())?..];
    if weight.iter().chain(&bias).all(|term| term.shape() == shape) {
        return x.layer_norm(shape, weight.as_ref(), bias.as_ref(), eps);
    }
    let normal = x.layer_norm(shape, None, None, eps)?;
    let scaled = weight.map_or(Ok(normal.clone()), |weight| normal.mul(&weight))?;
    bias.map_or(Ok(scaled.clone()), |bias| scaled.add(&bias))
}

fn layer_normalization(attributes: &Attributes) -> Result<Kernel> {
    let axis = attributes.int_or("axis", -1)?;
    let stashed = attributes.dtype("stash_type")?.unwrap_or(DType::F32);
    let eps = epsilon(attributes)?;
    let gives_statistics = attributes.outputs > 1;
    many(move |inputs| {
        let x = inputs.get(0)?;
        let y = layer_norm(&x, axis, inputs.maybe(1)?, inputs.maybe(2)?, eps)?;
        if !gives_statistics {
            return Ok(vec![y]);
        }
        let axes: Vec<usize> = (axis_in(axis, x.rank())?..x.rank()).collect();
        let x = x.cast(stashed)?;
        Ok(vec![y, x.mean(Keep(&axes))?, x.variance(Keep(&axes), 0)?.add(eps)?.pow(-0.5)?])
    })
}

fn rms_norm(attributes: &Attributes) -> Result<Kernel> {
    let axis = attributes.int_or("axis", -1)?;
    let eps = epsilon(attributes)?;
    one(move |inputs| {
        let (x, weight) = (inputs.get(0)?, inputs.get(1)?);
        let axis = axis_in(axis, x.rank())?;
        let rows = as_matrix(&x, axis)?;
        if weight.shape() == &x.shape()[axis..] && weight.dtype() == x.dtype() {
            return rows.rms_norm(Some(&weight.flatten(0, -1)?), eps)?.reshape(x.shape());
        }
        rows.rms_norm(None, eps)?.reshape(x.shape())?.cast(weight.dtype())?.mul(&weight)
    })
}

fn mean_variance_norm(attributes: &Attributes) -> Result<Kernel> {
    let axes = attributes.ints("axes")?.unwrap_or_else(|| vec![0, 2, 3]);
    let eps = attributes.float_or("epsilon", 1e-9)?;
    one(move |inputs| {
        let x = inputs.get(0)?;
        let axes = axes_in(&axes, x.rank())?;
        x.sub(&x.mean(Keep(&axes))?)?.div(&x.variance(Keep(&axes), 0)?.sqrt()?.add(eps)?)
    })
}

fn lp_norm(attributes: &Attributes) -> Result<Kernel> {
    let axis = attributes.int_or("axis", -1)?;
    let power = attributes.int_or("p", 2)?;
    if !matches!(power, 1 | 2) {
        return Err(unsupported("p", power));
    }
    one(move |inputs| {
        let x = inputs.get(0)?;
        let axis = Keep(axis_in(axis, x.rank())?);
        let norm = if power == 1 { x.abs()?.sum(axis)? } else { x.square()?.sum(axis)?.sqrt()? };
        formula!(|x, norm| x / norm.eq(0.0).select(1.0, norm); &x, &norm)
    })
}

fn local_response_norm(attributes: &Attributes) -> Result<Kernel> {
    let size = attributes.count("size")?.ok_or_else(|| missing("size"))?;
    let alpha = attributes.float_or("alpha", 1e-4)? / size as f64;
    let beta = attributes.float_or("beta", 0.75)?;
    let bias = attributes.float_or("bias", 1.0)?;
    one(move |inputs| {
        let dtype = inputs.get(0)?.dtype();
        let x = inputs.get(0)?.cast(dtype.computed_in())?;
        let mut widths = vec![(0, 0); 2 + sides(&x)?.len()];
        widths[1] = ((size - 1) / 2, size / 2);
        let squares = x.square()?.pad(widths, 0)?;
        let shifted = |start| squares.narrow(1, start, x.shape()[1]);
        let sum = (1..size).try_fold(shifted(0)?, |sum, start| sum.add(&shifted(start)?))?;
        formula!(|x, sum, alpha, beta, bias| x / (sum * alpha + bias).pow(beta); &x, &sum, alpha, beta, bias)?
            .cast(dtype)
    })
}

pub(crate) fn softmax_axis(attributes: &Attributes) -> Result<i64> {
    attributes.int_or("axis", if attributes.opset < 13 { 1 } else { -1 })
}

type AlongAxis = fn(&Tensor, usize) -> Result<Tensor>;

fn along_axis(attributes: &Attributes, function: AlongAxis) -> Result<Kernel> {
    let axis = softmax_axis(attributes)?;
    let flattens = attributes.opset < 13;
    one(move |inputs| over_axis(&inputs.get(0)?, axis, flattens, function))
}

/// Before opset 13, an op `flattens` all axes from the given one on into one.
pub(crate) fn over_axis(x: &Tensor, axis: i64, flattens: bool, function: AlongAxis) -> Result<Tensor> {
    let axis = axis_in(axis, x.rank())?;
    if flattens { function(&as_matrix(x, axis)?, 1)?.reshape(x.shape()) } else { function(x, axis) }
}

/// In `f16`, each step is rounded, as in the standard's definition. Only a sum that could overflow is not.
pub(crate) fn softmax(x: &Tensor, axis: usize) -> Result<Tensor> {
    if x.dtype() != DType::F16 || x.is_empty() || x.shape()[axis] > 1 << 15 {
        return x.softmax(axis);
    }
    let powers = x.sub(&x.max(Keep(axis))?.stop_gradient()?)?.exp()?;
    powers.div(&powers.sum(Keep(axis))?)
}

fn hardmax(x: &Tensor, axis: usize) -> Result<Tensor> {
    let positions = along(&Tensor::iota(x.shape()[axis], x.device())?, axis, x.rank())?;
    x.argmax(Keep(axis))?.eq(&positions)?.cast(x.dtype())
}
