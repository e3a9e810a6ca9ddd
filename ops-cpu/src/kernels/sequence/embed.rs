//! Sums of a table's rows, and their gradient.

use sinew_ops_core::extend::{Call, Derivatives, Meta};
use sinew_ops_core::primitives::GatherAdd;
use sinew_ops_core::{Result, Tensor};

use super::serves;
use crate::kernels::{Outputs, one};
use crate::toolkit::{Buffer, Simd, for_each_chunk, for_vectors, load, positions, prefetch_all, rows_per_task};
use crate::toolkit::{CACHE_LINE, prefetch, splat, store};
use crate::vectorize;

/// How many elements ahead of their use a table's rows are asked for. The processor cannot guess them.
const AHEAD: usize = 1024;

pub(crate) fn forward(_: &GatherAdd, inputs: &[&Tensor], outputs: &[Meta]) -> Outputs {
    if !serves(inputs[0]) || inputs[1].is_empty() {
        return Ok(None);
    }
    let (table, ids) = (inputs[0].contiguous()?, positions("gather_add", "ids", inputs[1], inputs[0].shape()[0])?);
    let (width, count) = (table.shape()[1], ids.shape()[1]);
    let (table, ids) = (table.as_slice::<f32>()?, ids.as_slice::<u64>()?);
    let mut y = Buffer::<f32>::new(outputs[0].len())?;
    for_each_chunk(&mut y, rows_per_task(width * count) * width, |start, y| {
        let (ids, ahead) = (&ids[start / width * count..], AHEAD.div_ceil(width * count) * count);
        vectorize!(simd => for (y, first) in y.chunks_exact_mut(width).zip((0..).step_by(count)) {
            for &id in ids.iter().skip(first + ahead).take(count) {
                prefetch_all(&table[id as usize * width..][..width.min(AHEAD)]);
            }
            sum_rows(simd, table, width, &ids[first..][..count], y);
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
    // With the uses sorted by id, each row of the gradient is written once, and sums its terms in their order.
    let (ends, uses) = sort_by_id(ids.as_slice()?, count, rows)?;
    let mut gradient = Buffer::<f32>::new(table.len())?;
    for_each_chunk(&mut gradient, rows_per_task(width) * width, |start, part| {
        let mut first = (start / width).checked_sub(1).map_or(0, |before| ends[before] as usize);
        vectorize!(simd => for (row, &end) in part.chunks_exact_mut(width).zip(&ends[start / width..]) {
            let ahead = row.as_ptr().wrapping_add(AHEAD);
            (0..width.min(AHEAD)).step_by(CACHE_LINE).for_each(|at| prefetch(ahead.wrapping_add(at)));
            sum_rows(simd, dy, strides[0], &uses[first..end as usize], row);
            first = end as usize;
        });
    });
    Ok(Some(vec![Some(gradient.into_tensor(table.shape())?), None]))
}

/// The rows of `ids`, which have `count` each, that use each id in turn; and before that, where each id's uses end.
fn sort_by_id(ids: &[u64], count: usize, distinct: usize) -> Result<(Buffer<u64>, Buffer<u64>)> {
    let (mut ends, mut uses) = (Buffer::<u64>::zeroed(distinct)?, Buffer::new(ids.len())?);
    let (next, sorted) = (&mut ends[..], &mut uses[..]);
    ids.iter().for_each(|&id| next[id as usize] += 1);
    next.iter_mut().fold(0, |start, next| start + std::mem::replace(next, start));
    for (ids, row) in ids.chunks_exact(count).zip(0..) {
        for &id in ids {
            sorted[next[id as usize] as usize] = row;
            next[id as usize] += 1;
        }
    }
    Ok((ends, uses))
}

/// Sets `total` to the sum of some `rows` of `data`, which lie `stride` apart.
#[inline(always)]
fn sum_rows<S: Simd>(simd: S, data: &[f32], stride: usize, rows: &[u64], total: &mut [f32]) {
    for_vectors(
        simd,
        total.len(),
        #[inline(always)]
        |at| {
            let mut sum = splat(simd, 0.0);
            for &row in rows {
                sum += load(simd, &data[row as usize * stride + at.start..][..at.len()], 0.0);
            }
            store(simd, sum, &mut total[at]);
        },
    );
}
