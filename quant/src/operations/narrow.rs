//! What the products of floats and a narrow weight share.

use sinew_ops_core::extend::{Meta, Primitive, apply};
use sinew_ops_core::fusion::Epilogue;
use sinew_ops_core::{DType, Error, Result, Tensor};
use sinew_ops_cpu::Cpu;
use sinew_ops_cpu::toolkit::activation;

/// The result of `op` for `x` and so many `outputs`, if the `terms` of its epilogue suit that.
pub(super) fn infer(op: &'static str, x: &Meta, outputs: usize, terms: Epilogue<'_, Meta>) -> Result<Vec<Meta>> {
    let result = x.with_shape(x.shape.with(x.rank() - 1, outputs));
    let vector = x.with_shape([outputs]);
    for (argument, term, like) in
        [("scale", terms.scale, &vector), ("bias", terms.bias, &vector), ("residual", terms.residual, &result)]
    {
        term.map_or(Ok(()), |term| term.expect_like(op, argument, like))?;
    }
    Ok(vec![result])
}

/// Runs `kernel` if `x` is `f32` on the CPU, and after it an activation that kernels don't compute.
pub(super) fn run(
    x: &Tensor,
    epilogue: Epilogue<'_>,
    kernel: impl FnOnce(Epilogue<'_>) -> Result<Tensor>,
) -> Result<Option<Vec<Tensor>>> {
    if !x.device().is::<Cpu>() || x.dtype() != DType::F32 {
        return Ok(None);
    }
    let y = match activation::is_fused(epilogue.activation) {
        true => kernel(epilogue)?,
        false => epilogue.activation.apply(&kernel(epilogue.relu(false))?)?,
    };
    Ok(Some(vec![y]))
}

/// A mapped `x` is only more rows. Anything else is left to the decomposition.
pub(super) fn batch(
    op: &(impl Primitive + Clone),
    steps: Epilogue<'_, ()>,
    inputs: &[&Tensor],
    mapped: &[bool],
) -> Result<Vec<Tensor>> {
    if mapped[1..].contains(&true) || steps.residual.is_some() {
        return Err(Error::unsupported(op.name(), "batching rule"));
    }
    apply(op, inputs)
}
