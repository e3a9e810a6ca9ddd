//! What the products of floats and a narrow weight share.

use sinew_ops_core::extend::{Meta, Primitive, apply};
use sinew_ops_core::fusion::{Activation, Epilogue};
use sinew_ops_core::{DType, Error, Result, Tensor};
use sinew_ops_cpu::Cpu;
use sinew_ops_cpu::toolkit::activation::is_fused;

use crate::kernels::Projection;

/// The result of `op` for `x` and so many `outputs`, if the `terms` of its epilogue suit that.
pub(super) fn infer(op: &'static str, x: &Meta, outputs: usize, terms: Epilogue<'_, Meta>) -> Result<Meta> {
    let result = x.with_shape(x.shape.with(x.rank() - 1, outputs));
    let vector = x.with_shape([outputs]);
    for (argument, term, like) in
        [("scale", terms.scale, &vector), ("bias", terms.bias, &vector), ("residual", terms.residual, &result)]
    {
        term.map_or(Ok(()), |term| term.expect_like(op, argument, like))?;
    }
    Ok(result)
}

pub(super) fn has_kernel(x: &Tensor) -> bool {
    x.device().is::<Cpu>() && x.dtype() == DType::F32
}

/// What a kernel is given. An activation that kernels don't compute is left to [`finish`].
pub(super) fn projection<'a>(
    weight: &[&'a Tensor],
    epilogue: Epilogue<'a>,
    output: &'a Meta,
) -> Result<Projection<'a>> {
    Projection::new(weight, if is_fused(epilogue.activation) { epilogue } else { epilogue.relu(false) }, output)
}

pub(super) fn finish(y: &mut Tensor, activation: Activation) -> Result<()> {
    if !is_fused(activation) {
        *y = activation.apply(y)?;
    }
    Ok(())
}

/// A mapped `x` is only more rows. Anything else is left to the decomposition.
pub(super) fn batch(
    op: &(impl Primitive + Clone),
    has_residual: bool,
    inputs: &[&Tensor],
    mapped: &[bool],
) -> Result<Vec<Tensor>> {
    if mapped[1..].contains(&true) || has_residual {
        return Err(Error::unsupported(op.name(), "batching rule"));
    }
    apply(op, inputs)
}
