//! Layer normalization of rows that a team of threads can hold. Each pass reads its inputs once.

use sinew_ops_core::extend::{Call, Derivatives, Meta};
use sinew_ops_core::internal::primitives::LayerNorm;
use sinew_ops_core::{Result, Tensor};

use super::softmax::rows_of;
use super::{Gpu, Outputs, one};
use crate::launch;
use crate::toolkit::Source;

static SOURCE: Source = Source::new("layer_norm.cu", include_str!("layer_norm.cu"));

/// About the most rows that a team adds up in order.
const LONGEST_SUM: usize = 512;

pub(super) fn forward(op: &LayerNorm, gpu: Gpu, inputs: &[&Tensor], outputs: &[Meta]) -> Outputs {
    let Some((teams, rows, width)) = rows_of(inputs[0]) else { return Ok(None) };
    let (x, weight, bias) = (inputs[0].contiguous()?, inputs[1].contiguous()?, inputs[2].contiguous()?);
    let kernel = gpu.kernel(&SOURCE, format_args!("layer_norm<{}, {}>", x.dtype(), teams.held()))?;
    let y = gpu.empty(&outputs[0])?;
    // SAFETY: all are contiguous, the parameters have one row, and `y` is new.
    unsafe { launch!(kernel, teams.grid(), &y, &x, &weight, &bias, rows, width, op.eps)? };
    one(y)
}

pub(super) fn backward(
    op: &LayerNorm,
    gpu: Gpu,
    call: &Call<'_>,
    cotangents: &[Option<Tensor>],
    _: &[bool],
) -> Result<Option<Derivatives>> {
    let ([Some(dy)], Some((teams, rows, width))) = (cotangents, rows_of(&call.inputs[0])) else { return Ok(None) };
    let (x, weight, dy) = (call.inputs[0].contiguous()?, call.inputs[1].contiguous()?, dy.contiguous()?);
    // The kernel's registers leave room for two blocks on a multiprocessor. More keep each team's sums short.
    let blocks = (2 * gpu.multiprocessors).max(rows / LONGEST_SUM);
    let (teams, dx) = (teams.at_most(blocks), gpu.empty(x.meta())?);
    let sums = gpu.empty(&Meta::new([teams.count(), 2, width], x.dtype().computed_in(), x.device()))?;
    let kernel = gpu.kernel(&SOURCE, format_args!("layer_norm_gradient<{}, {}>", x.dtype(), teams.held()))?;
    // SAFETY: all are contiguous, `dx` and `sums` are new, and `sums` has two rows for each team.
    unsafe { launch!(kernel, teams.grid(), &dx, &sums, &x, &dy, &weight, rows, width, op.eps)? };
    let sums = sums.sum(0)?.cast(x.dtype())?;
    Ok(Some(vec![Some(dx), Some(sums.at(0, 0)?), Some(sums.at(0, 1)?)]))
}
