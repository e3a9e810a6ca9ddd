//! Sums of a table's rows, and their gradient.

use sinew_ops_core::extend::{Call, Derivatives, Meta};
use sinew_ops_core::primitives::GatherAdd;
use sinew_ops_core::{Result, Tensor};

use super::{add_to, serves};
use crate::kernels::{Outputs, one};
use crate::toolkit::{Buffer, for_each_chunk, positions, rows_per_task};
use crate::vectorize;

pub(crate) fn forward(_: &GatherAdd, inputs: &[&Tensor], outputs: &[Meta]) -> Outputs {
    if !serves(inputs[0]) || inputs[1].is_empty() {
        return Ok(None);
    }
    let (table, ids) = (inputs[0].contiguous()?, positions("gather_add", "ids", inputs[1], inputs[0].shape()[0])?);
    let (width, count) = (table.shape()[1], ids.shape()[1]);
    let (table, ids) = (table.as_slice::<f32>()?, ids.as_slice::<u64>()?);
    let mut y = Buffer::<f32>::new(outputs[0].len())?;
    for_each_chunk(&mut y, rows_per_task(width * count) * width, |start, y| {
        y.fill(0.0);
        vectorize!(simd => for (y, ids) in y.chunks_exact_mut(width).zip(ids[start / width * count..].chunks_exact(count)) {
            for &id in ids {
                add_to(simd, y, &table[id as usize * width..]);
            }
        });
    });
    one(y.into_tensor(&outputs[0].shape)?)
}

pub(crate) fn backward(
    _: &GatherAdd,
    call: &Call<'_>,
    cotangents: &[Option<Tensor>],
    _: &[bool],
) -> Result<Option<Derivatives>> {
    let ([table, ids], [Some(dy)]) = (call.inputs, cotangents) else { return Ok(None) };
    if !serves(table) || ids.is_empty() {
        return Ok(None);
    }
    let (rows, width, count) = (table.shape()[0], table.shape()[1], ids.shape()[1]);
    // The gradient of one of several joined embeddings is a view with gaps between its rows.
    let dy = if dy.as_strided::<f32>()?.1[1] == 1 { dy.clone() } else { dy.contiguous()? };
    let ((dy, strides), ids) = (dy.as_strided::<f32>()?, positions("gather_add", "ids", ids, rows)?);
    let ids = ids.as_slice::<u64>()?;
    let mut gradient = Buffer::<f32>::new(table.len())?;
    // Each task owns a part of the table and goes through all ids, so any row sums its terms in their order.
    let rows_each = rows.div_ceil(crate::threads()).max(rows_per_task(width));
    for_each_chunk(&mut gradient, rows_each * width, |start, part| {
        part.fill(0.0);
        let owned = start / width..(start + part.len()) / width;
        vectorize!(simd => for (row, ids) in ids.chunks_exact(count).enumerate() {
            for id in ids.iter().map(|&id| id as usize).filter(|id| owned.contains(id)) {
                add_to(simd, &mut part[id * width - start..][..width], &dy[row * strides[0]..]);
            }
        });
    });
    Ok(Some(vec![Some(gradient.into_tensor(table.shape())?), None]))
}
