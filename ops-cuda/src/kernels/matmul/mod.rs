//! Matrix products, through cuBLASLt where it has a kernel.

mod api;
mod plain;
mod plan;

use plan::{Matrices, Problem};
pub(crate) use plan::{Products, version as cublas_version};
use sinew_ops_core::elementwise::Formula;
use sinew_ops_core::extend::{Meta, Primitive, apply_one};
use sinew_ops_core::fusion::Activation;
use sinew_ops_core::internal::primitives::MatMul;
use sinew_ops_core::{DType, Result, Tensor};

use super::{Gpu, Outputs, one};
use crate::precision::tf32_allowed;

/// cuBLASLt may refuse more matrices than this in one call.
const MOST_MATRICES: usize = u16::MAX as usize;

pub(super) fn matmul(op: &MatMul, gpu: Gpu, inputs: &[&Tensor], outputs: &[Meta]) -> Outputs {
    // cuBLASLt doesn't say that its own ReLU passes NaN on.
    static RELU: Formula<1> = Formula::new("relu", ["y"], |[y]| [y.relu()]);
    let (output, inner) = (&outputs[0], inputs[0].size(-1)?);
    if inputs[0].rank() != inputs[1].rank() {
        return one(op.over_rows(inputs, output)?);
    }
    let epilogue = op.epilogue.with_terms(inputs[2..].iter().copied());
    // Declining would send half precision through `f32`.
    if epilogue.scale.is_some() || !matches!(epilogue.activation, Activation::Identity | Activation::Relu) {
        return op.decompose(inputs).map(Some);
    }
    if inner == 0 {
        let plain = inputs.len() == 2;
        return if plain { one(Tensor::zeros(&output.shape, output.dtype, output.device)?) } else { Ok(None) };
    }
    let (rows, columns) = (output.shape[output.rank() - 2], output.shape[output.rank() - 1]);
    let batch = output.len() / (rows * columns);
    if batch > MOST_MATRICES {
        return one(in_parts(op, inputs, batch)?.reshape(&output.shape)?);
    }
    let (a, a_matrices) = stack(gpu, inputs[0], batch)?;
    let (b, b_matrices) = stack(gpu, &if op.transpose_b { inputs[1].t()? } else { inputs[1].clone() }, batch)?;
    let bias = epilogue.bias.map(|bias| aligned(gpu, bias)).transpose()?;
    let residual = epilogue.residual.map(|residual| aligned(gpu, residual)).transpose()?;
    let tf32 = output.dtype == DType::F32 && tf32_allowed();
    let problem = Problem {
        dtype: output.dtype,
        tf32,
        batch,
        rows,
        columns,
        inner,
        a: a_matrices,
        b: b_matrices,
        bias: bias.is_some(),
    };
    let mut y = gpu.empty(output)?;
    // SAFETY: `stack` described `a` and `b`, the other two are aligned and have their shapes, and `y` is new.
    if !unsafe { gpu.products.run(gpu, &problem, [&a, &b], bias.as_ref(), residual.as_ref(), &y)? } {
        // The library may still take the product alone, which the decomposition asks for.
        if inputs.len() > 2 {
            return Ok(None);
        }
        // SAFETY: `stack` gave `a` and `b` three axes, and `y` is new.
        unsafe { plain::matmul(gpu, &a, &b, &y)? };
    }
    if epilogue.activation == Activation::Relu {
        RELU.update([&mut y], &[])?;
    }
    one(y)
}

/// The products of two long stacks, which have neither bias nor residual.
fn in_parts(op: &MatMul, inputs: &[&Tensor], batch: usize) -> Result<Tensor> {
    let (a, b) = (inputs[0].flatten(0, -3)?, inputs[1].flatten(0, -3)?);
    let part = |first: usize| {
        let count = MOST_MATRICES.min(batch - first);
        apply_one(op, &[&a.narrow(0, first, count)?, &b.narrow(0, first, count)?])
    };
    Tensor::concat(&(0..batch).step_by(MOST_MATRICES).map(part).collect::<Result<Vec<_>>>()?, 0)
}

/// The last two axes of `x` as evenly spaced matrices, in place if the library can read them there.
fn stack(gpu: Gpu, x: &Tensor, batch: usize) -> Result<(Tensor, Matrices)> {
    let (rows, columns) = (x.size(-2)?, x.size(-1)?);
    let x = x.reshape([batch, rows, columns])?;
    let strides = &x.stored()?.layout.strides;
    let pitch = |lines: usize, line_stride: usize, length: usize, step: usize| {
        let pitch = if lines == 1 { length } else { line_stride };
        ((step == 1 || length == 1) && pitch >= length && pitch < 1 << 31).then_some(pitch)
    };
    let by_rows = pitch(rows, strides[1], columns, strides[2]);
    let Some(pitch) = by_rows.or_else(|| pitch(columns, strides[2], rows, strides[1])) else {
        return stacked_copy(gpu, &x);
    };
    let (spacing, alignment) =
        (if batch == 1 { 0 } else { strides[0] }, 1 << (gpu.address(&x)? | 256).trailing_zeros());
    Ok((x.clone(), Matrices { by_rows: by_rows.is_some(), pitch, spacing, alignment }))
}

fn stacked_copy(gpu: Gpu, x: &Tensor) -> Result<(Tensor, Matrices)> {
    let (pitch, spacing) = (x.shape()[2], x.shape()[1] * x.shape()[2]);
    Ok((super::copy::copy(gpu, x)?, Matrices { by_rows: true, pitch, spacing, alignment: 256 }))
}

/// `x`, contiguous and aligned as new memory is.
fn aligned(gpu: Gpu, x: &Tensor) -> Result<Tensor> {
    if gpu.address(x)?.is_multiple_of(256) { x.contiguous() } else { super::copy::copy(gpu, x) }
}
