//! Sums of a table's rows, and their gradient.

use sinew_ops_core::extend::{Call, Derivatives, Meta};
use sinew_ops_core::internal::primitives::GatherAdd;
use sinew_ops_core::{Result, Tensor};

use super::{add_to, serves};
use crate::kernels::totals::{Crowds, SHORT, add_rows};
use crate::kernels::{Outputs, one};
use crate::toolkit::{Buffer, for_each_chunk, for_vectors, load, positions, prefetch_all, rows_per_task};
use crate::toolkit::{splat, store};
use crate::vectorize;

/// How many elements ahead of their use rows are asked for. The processor cannot guess them.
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
        if count > SHORT {
            y.fill(0.0);
            for (y, ids) in y.chunks_exact_mut(width).zip(ids.chunks_exact(count)) {
                add_rows(y, &mut ids.iter().map(|&id| &table[id as usize * width..]));
            }
            return;
        }
        vectorize!(simd => for (y, first) in y.chunks_exact_mut(width).zip((0..).step_by(count)) {
            for &id in ids.iter().skip(first + ahead).take(count) {
                prefetch_all(&table[id as usize * width..][..width.min(AHEAD)]);
            }
            for_vectors(simd, width, #[inline(always)] |at| {
                let mut sum = splat(simd, 0.0);
                for &id in &ids[first..][..count] {
                    sum += load(simd, &table[id as usize * width + at.start..][..at.len()], 0.0);
                }
                store(simd, sum, &mut y[at]);
            });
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
    // Each task owns a part of the table and gets its uses in order, so any row sums its terms in their order.
    let shift = rows_per_task(width).ilog2();
    let (ends, uses) = sort_by_part(ids.as_slice()?, count, shift, rows.div_ceil(1 << shift));
    let crowds = Crowds::of(ids.as_slice()?, rows);
    let mut gradient = Buffer::<f32>::new(table.len())?;
    for_each_chunk(&mut gradient, width << shift, |start, part| {
        let nth = (start / width) >> shift;
        let (first, ahead) = (nth.checked_sub(1).map_or(0, |before| ends[before]), AHEAD.div_ceil(width));
        part.fill(0.0);
        vectorize!(simd => for (&[id, row], position) in uses[first..ends[nth]].iter().zip(first..) {
            if let Some([_, row]) = uses.get(position + ahead) {
                prefetch_all(&dy[row * strides[0]..][..width.min(AHEAD)]);
            }
            if !crowds.contains(id) {
                add_to(simd, &mut part[id * width - start..][..width], &dy[row * strides[0]..]);
            }
        });
        for (id, positions) in crowds.within(start / width..(start + part.len()) / width) {
            let sums = &mut part[id * width - start..][..width];
            add_rows(sums, &mut positions.iter().map(|position| &dy[position / count * strides[0]..]));
        }
    });
    Ok(Some(vec![Some(gradient.into_tensor(table.shape())?), None]))
}

/// Each id with its row of `count` ids, sorted by `id >> shift`; and before that, where each such part ends.
fn sort_by_part(ids: &[u64], count: usize, shift: u32, parts: usize) -> (Vec<usize>, Vec<[usize; 2]>) {
    let (mut next, mut uses) = (vec![0; parts], vec![[0; 2]; ids.len()]);
    ids.iter().for_each(|&id| next[id as usize >> shift] += 1);
    next.iter_mut().fold(0, |start, next| start + std::mem::replace(next, start));
    for (row, ids) in ids.chunks_exact(count).enumerate() {
        for id in ids.iter().map(|&id| id as usize) {
            uses[next[id >> shift]] = [id, row];
            next[id >> shift] += 1;
        }
    }
    (next, uses)
}
