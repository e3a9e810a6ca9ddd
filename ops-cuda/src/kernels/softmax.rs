//! Softmax of rows that a team of threads can hold. Wider ones take the decomposition.

use sinew_ops_core::extend::{Call, Derivatives, Meta};
use sinew_ops_core::internal::primitives::Softmax;
use sinew_ops_core::{Result, Tensor};

use super::{Gpu, Outputs, one};
use crate::launch;
use crate::toolkit::{Source, Teams};

static SOURCE: Source = Source::new("softmax.cu", include_str!("softmax.cu"));

/// The teams for the last axis of `x`, the number of its rows, and their width.
pub(super) fn rows_of(x: &Tensor) -> Option<(Teams, usize, usize)> {
    let width = *x.shape().last()?;
    let rows = x.len().checked_div(width)?;
    Some((Teams::new(rows, width)?, rows, width))
}

pub(super) fn forward(op: &Softmax, gpu: Gpu, inputs: &[&Tensor], outputs: &[Meta]) -> Outputs {
    let Some(rows) = rows_of(inputs[0]) else { return Ok(None) };
    let (x, y) = (inputs[0].contiguous()?, gpu.empty(&outputs[0])?);
    // SAFETY: both are contiguous, and `y` is new.
    unsafe { run(op, gpu, &y, &x, rows)? };
    one(y)
}

pub(super) fn in_place(op: &Softmax, gpu: Gpu, targets: &mut [&mut Tensor], _: &[&Tensor]) -> Result<bool> {
    let x = &mut *targets[0];
    let Some(rows) = rows_of(x) else { return Ok(false) };
    if !x.stored()?.layout.is_row_major(x.shape()) || !gpu.claim(x) {
        return Ok(false);
    }
    // SAFETY: `x` is contiguous, and nothing shares it.
    unsafe { run(op, gpu, x, x, rows) }.map(|()| true)
}

/// # Safety
/// Both tensors hold these rows contiguously, and `y` may be written.
unsafe fn run(
    op: &Softmax,
    gpu: Gpu,
    y: &Tensor,
    x: &Tensor,
    (teams, rows, width): (Teams, usize, usize),
) -> Result<()> {
    let kernel = gpu.kernel(&SOURCE, format_args!("softmax<{}, {}>", x.dtype(), teams.held()))?;
    // SAFETY: the caller's promise is the kernel's need.
    unsafe { launch!(kernel, teams.grid(), y, x, rows, width, op.log) }
}

pub(super) fn backward(
    op: &Softmax,
    gpu: Gpu,
    call: &Call<'_>,
    cotangents: &[Option<Tensor>],
    _: &[bool],
) -> Result<Option<Derivatives>> {
    let ([Some(dy)], Some((teams, rows, width))) = (cotangents, rows_of(&call.outputs[0])) else { return Ok(None) };
    let (y, dy, dx) = (call.outputs[0].contiguous()?, dy.contiguous()?, gpu.empty(dy.meta())?);
    let kernel = gpu.kernel(&SOURCE, format_args!("softmax_gradient<{}, {}>", y.dtype(), teams.held()))?;
    // SAFETY: all three hold the rows contiguously, and `dx` is new.
    unsafe { launch!(kernel, teams.grid(), &dx, &y, &dy, rows, width, op.log)? };
    Ok(Some(vec![Some(dx)]))
}
