//! The rules that all ops with an epilogue share.

use smallvec::SmallVec;

use super::{Activation, Epilogue};
use crate::elementwise::Formula;
use crate::extend::{Call, Derivatives, Meta, Primitive, Recorded, Shape, apply_one};
use crate::{Error, Result, Tensor};

/// An op that is linear in each of its first two inputs. Any others are the terms of its epilogue.
pub trait Bilinear: Primitive + Clone + PartialEq {
    /// The steps of its epilogue.
    fn epilogue(&self) -> Epilogue<'static, ()>;

    /// The same op with other steps.
    fn with_epilogue(&self, epilogue: Epilogue<'static, ()>) -> Self;

    /// The axis along which the scale and the bias run, in a result of this rank.
    fn channel_axis(&self, rank: usize) -> usize;

    /// The gradient of operand 0 or 1, given the gradient `d` of the sums. It reads only the other operand's elements.
    fn operand_gradient(&self, position: usize, operands: [&Tensor; 2], d: &Tensor) -> Result<Tensor>;

    /// Whether the derivative of the activation follows from the result. Otherwise it needs what went in, so the
    /// activation should run apart where derivatives are taken.
    fn differentiates_fused(&self) -> bool {
        matches!(self.epilogue().activation, Activation::Identity | Activation::Relu)
    }
}

/// Applies `op` with `epilogue` in place of its own.
pub(crate) fn run(op: &impl Bilinear, a: &Tensor, b: &Tensor, epilogue: Epilogue<'_>) -> Result<Tensor> {
    let op = op.with_epilogue(epilogue.steps());
    let inputs: SmallVec<[&Tensor; 5]> = [a, b].into_iter().chain(epilogue.terms()).collect();
    if !op.differentiates_fused() && inputs.iter().any(|input| input.tracer().is_some()) {
        return decompose(&op, &inputs);
    }
    apply_one(&op, &inputs)
}

/// The two operands, if the terms of the epilogue follow them.
pub(crate) fn operands<'a>(op: &impl Bilinear, inputs: &[&'a Meta]) -> Result<[&'a Meta; 2]> {
    let count = 2 + op.epilogue().terms().count();
    if inputs.len() != count {
        return Err(Error::argument(op.name(), "inputs", format_args!("{count} tensors"), inputs.len()));
    }
    Ok([inputs[0], inputs[1]])
}

pub(crate) fn check_terms(op: &impl Bilinear, inputs: &[&Meta], result: &Meta) -> Result<()> {
    let terms = op.epilogue().with_terms(inputs[2..].iter().copied());
    for (name, vector) in [("scale", terms.scale), ("bias", terms.bias)] {
        if let Some(vector) = vector {
            let channels = result.shape[op.channel_axis(result.rank())];
            vector.expect_like(op.name(), name, &result.with_shape([channels]))?;
        }
    }
    terms.residual.map_or(Ok(()), |residual| residual.expect_like(op.name(), "residual", result))
}

/// Takes off the activation or, if there is none, the terms. The epilogue must not be empty.
pub(crate) fn decompose(op: &impl Bilinear, inputs: &[&Tensor]) -> Result<Tensor> {
    let epilogue = op.epilogue().with_terms(inputs[2..].iter().copied());
    if epilogue.activation != Activation::Identity {
        let sum = run(op, inputs[0], inputs[1], epilogue.activation(Activation::Identity))?;
        return epilogue.activation.apply(&sum);
    }
    let mut y = run(op, inputs[0], inputs[1], Epilogue::new())?;
    if let Some(scale) = epilogue.scale {
        y = y.mul(&along_channels(op, scale, &y)?)?;
    }
    if let Some(bias) = epilogue.bias {
        y = y.add(&along_channels(op, bias, &y)?)?;
    }
    epilogue.residual.map_or(Ok(y.clone()), |residual| y.add(residual))
}

pub(crate) fn jvp(op: &impl Bilinear, call: &Call<'_>, tangents: &[Option<Tensor>]) -> Result<Derivatives> {
    if op.epilogue().scale.is_some() || !op.differentiates_fused() {
        return Err(Error::unsupported(op.name(), "jvp rule"));
    }
    let (a, b) = (&call.inputs[0], &call.inputs[1]);
    let y = &call.outputs[0];
    let term = |position: usize, tangent: &Tensor| match position {
        0 => run(op, tangent, b, Epilogue::new()),
        1 => run(op, a, tangent, Epilogue::new()),
        2 if op.epilogue().bias.is_some() => along_channels(op, tangent, y),
        _ => Ok(tangent.clone()),
    };
    let terms = tangents.iter().enumerate().filter_map(|(position, tangent)| Some(term(position, tangent.as_ref()?)));
    let Some(sum) = terms.reduce(|sum, term| sum? + term) else { return Ok(vec![None]) };
    Ok(vec![Some(through_activation(op, y, sum?.broadcast_to(y.shape())?)?)])
}

pub(crate) fn vjp(
    op: &impl Bilinear,
    call: &Call<'_>,
    cotangents: &[Option<Tensor>],
    wanted: &[bool],
) -> Result<Derivatives> {
    if !op.differentiates_fused() {
        return crate::backward::fused_vjp(op.to_shared(), call, cotangents, wanted);
    }
    let Some(dy) = &cotangents[0] else { return Ok(vec![None; wanted.len()]) };
    let epilogue = op.epilogue().with_terms(&call.inputs[2..]);
    let d_sum = through_activation(op, &call.outputs[0], dy.clone())?;
    let d_product = match epilogue.scale {
        Some(scale) => d_sum.mul(&along_channels(op, scale, dy)?)?,
        None => d_sum.clone(),
    };
    let per_channel = |d: &Tensor| {
        let channel_axis = op.channel_axis(d.rank());
        d.sum((0..d.rank()).filter(|&axis| axis != channel_axis).collect::<Vec<_>>())
    };
    let (a, b) = (&call.inputs[0], &call.inputs[1]);
    let gradient = |position: usize| match position {
        0 | 1 => op.operand_gradient(position, [a, b], &d_product),
        2 if epilogue.scale.is_some() => per_channel(&run(op, a, b, Epilogue::new())?.mul(&d_sum)?),
        _ if epilogue.residual.is_some() && position + 1 == wanted.len() => Ok(d_sum.clone()),
        _ => per_channel(&d_sum),
    };
    wanted.iter().enumerate().map(|(position, wanted)| wanted.then(|| gradient(position)).transpose()).collect()
}

pub(crate) fn vjp_reads(op: &impl Bilinear, tensor: Recorded, wanted: &[bool]) -> bool {
    let epilogue = op.epilogue();
    match tensor {
        _ if epilogue.scale.is_some() || !op.differentiates_fused() => true,
        Recorded::Input(position @ (0 | 1)) => wanted[1 - position],
        Recorded::Input(_) => false,
        Recorded::Output(_) => epilogue.activation == Activation::Relu,
    }
}

/// Passes a derivative through an activation that [differentiates fused](Bilinear::differentiates_fused).
fn through_activation(op: &impl Bilinear, y: &Tensor, d: Tensor) -> Result<Tensor> {
    static GATE: Formula<2> = Formula::new("relu", ["y", "d"], |[y, d]| [y.le(0.0).select(0.0, d)]);
    if op.epilogue().activation == Activation::Relu { GATE.apply([y.into(), (&d).into()]) } else { Ok(d) }
}

/// A number per channel, shaped to broadcast with `result`.
fn along_channels(op: &impl Bilinear, vector: &Tensor, result: &Tensor) -> Result<Tensor> {
    let later_axes = result.rank() - 1 - op.channel_axis(result.rank());
    vector.reshape(std::iter::once(vector.len()).chain(std::iter::repeat_n(1, later_axes)).collect::<Shape>())
}
