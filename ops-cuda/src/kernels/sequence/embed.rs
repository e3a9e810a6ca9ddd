//! Sums of a table's rows, and their gradient.

use sinew_ops_core::extend::{Call, Derivatives, Meta, Primitive};
use sinew_ops_core::internal::primitives::GatherAdd;
use sinew_ops_core::{Result, Tensor};

use crate::kernels::scatter::scatter_slices;
use crate::kernels::{Gpu, Outputs, one};
use crate::launch;
use crate::toolkit::{Source, Teams};

static SOURCE: Source = Source::new("embed.cu", include_str!("embed.cu"));

pub(crate) fn forward(op: &GatherAdd, gpu: Gpu, inputs: &[&Tensor], outputs: &[Meta]) -> Outputs {
    if inputs[1].is_empty() {
        return Ok(None);
    }
    let (table, ids) = (inputs[0].contiguous()?, gpu.positions(op.name(), "ids", inputs[1], inputs[0].size(0)?)?);
    let (y, kernel) = (gpu.empty(&outputs[0])?, gpu.kernel(&SOURCE, format_args!("gather_add<{}>", table.dtype()))?);
    let (rows, terms, width) = (ids.size(0)?, ids.size(1)?, table.size(1)?);
    // SAFETY: all are contiguous, the ids are rows of the table, and `y` is new.
    unsafe { launch!(kernel, Teams::looping(rows, width).grid(), &y, &table, &ids, rows, width, terms)? };
    one(y)
}

pub(crate) fn backward(
    op: &GatherAdd,
    gpu: Gpu,
    call: &Call<'_>,
    cotangents: &[Option<Tensor>],
    _: &[bool],
) -> Result<Option<Derivatives>> {
    let ([table, ids], [Some(dy)]) = (call.inputs, cotangents) else { return Ok(None) };
    if ids.is_empty() {
        return Ok(None);
    }
    let (sizes, dy) = ([1, table.size(0)?, table.size(1)?], dy.widen()?.contiguous()?);
    let ids = gpu.positions(op.name(), "ids", ids, sizes[1])?;
    let gradient = Tensor::zeros(table.shape(), dy.dtype(), dy.device())?;
    // SAFETY: the gradient is new, the ids are rows of it, and each row of ids shares one of `dy`.
    unsafe { scatter_slices(gpu, &gradient, sizes, &ids, &dy, true)? };
    Ok(Some(vec![Some(gradient.cast(table.dtype())?), None]))
}
