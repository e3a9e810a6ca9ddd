//! Softmax and log-softmax of `f32` rows.

use sinew_ops_core::extend::{Call, Derivatives, Meta};
use sinew_ops_core::internal::primitives::Softmax;
use sinew_ops_core::{DType, Result, Tensor};

use super::{Outputs, one};
use crate::toolkit::exponentials::{CONFIDENT, balance, exponentiate, exponentiate_beside, largest, log_total};
use crate::toolkit::{Buffer, Simd, SimdFloat, for_each_chunk, for_vectors, load, math, rows_per_task, store};
use crate::toolkit::{map_vectors, sum_vectors};
use crate::vectorize;

pub(super) fn forward(op: &Softmax, inputs: &[&Tensor], _: &[Meta]) -> Outputs {
    if inputs[0].dtype() != DType::F32 {
        return Ok(None);
    }
    let (x, width) = (inputs[0].contiguous()?, inputs[0].size(-1)?);
    let (rows, mut y) = (x.as_slice()?, Buffer::new(x.len())?);
    for_each_chunk(&mut y, rows_per_task(2 * width) * width, |start, y| normalize(op, &rows[start..], y, width));
    one(y.into_tensor(x.shape())?)
}

pub(super) fn in_place(op: &Softmax, targets: &mut [&mut Tensor], _: &[&Tensor]) -> Result<bool> {
    let x = &mut *targets[0];
    if x.as_slice::<f32>().is_err() || x.memory_mut().is_none() {
        return Ok(false);
    }
    let width = x.size(-1)?;
    for_each_chunk(x.as_slice_mut()?, rows_per_task(2 * width) * width, |_, rows| {
        let before = rows.to_vec();
        normalize(op, &before, rows, width);
    });
    Ok(true)
}

fn normalize(op: &Softmax, x: &[f32], y: &mut [f32], width: usize) {
    if !op.log {
        return vectorize!(simd => softmax(simd, x, y, width));
    }
    vectorize!(simd => for (x, y) in x.chunks_exact(width).zip(y.chunks_exact_mut(width)) {
        let (largest, total) = exponentiate(simd, x, None);
        let log_total = log_total(simd, x, largest, total);
        map_vectors(simd, x, y, #[inline(always)] |x| x - largest - log_total);
    });
}

/// Each row is divided by its total while the next one's exponentials are computed.
#[inline(always)]
fn softmax<S: Simd>(simd: S, x: &[f32], y: &mut [f32], width: usize) {
    let (mut unfinished, mut factor): (&mut [f32], f32) = (&mut [], 1.0);
    for (x, y) in x.chunks_exact(width).zip(y.chunks_exact_mut(width)) {
        let (_, total) = exponentiate_beside(
            simd,
            x,
            Some(y),
            #[inline(always)]
            |at| {
                if let Some(powers) = unfinished.get_mut(at) {
                    scale(simd, powers, factor);
                }
            },
        );
        (unfinished, factor) = (y, total.recip());
    }
    scale(simd, unfinished, factor);
}

#[inline(always)]
fn scale<S: Simd>(simd: S, y: &mut [f32], factor: f32) {
    for_vectors(
        simd,
        y.len(),
        #[inline(always)]
        |at| store(simd, load(simd, &y[at.clone()], 0.0) * factor, &mut y[at]),
    );
}

pub(super) fn backward(
    op: &Softmax,
    call: &Call<'_>,
    cotangents: &[Option<Tensor>],
    _: &[bool],
) -> Result<Option<Derivatives>> {
    let ([Some(dy)], DType::F32) = (cotangents, call.outputs[0].dtype()) else { return Ok(None) };
    let (y, dy, width) = (call.outputs[0].contiguous()?, dy.contiguous()?, dy.size(-1)?);
    let (ys, dys, mut dx) = (y.as_slice()?, dy.as_slice()?, Buffer::new(y.len())?);
    for_each_chunk(&mut dx, rows_per_task(2 * width) * width, |start, dx| {
        vectorize!(simd => for (row, dx) in dx.chunks_exact_mut(width).enumerate() {
            pull_row(simd, op.log, &ys[start + row * width..], &dys[start + row * width..], dx);
        });
    });
    Ok(Some(vec![Some(dx.into_tensor(y.shape())?)]))
}

#[inline(always)]
fn pull_row<S: Simd>(simd: S, log: bool, y: &[f32], dy: &[f32], dx: &mut [f32]) {
    let (y, dy) = (&y[..dx.len()], &dy[..dx.len()]);
    let total = sum_vectors(
        simd,
        dx.len(),
        #[inline(always)]
        |at| if log { load(simd, &dy[at], 0.0) } else { load(simd, &dy[at.clone()], 0.0) * load(simd, &y[at], 0.0) },
    );
    for_vectors(
        simd,
        dx.len(),
        #[inline(always)]
        |at| {
            let (y, dy) = (load(simd, &y[at.clone()], 0.0), load(simd, &dy[at.clone()], 0.0));
            store(simd, if log { math::exp(simd, y).mul_add(-total, dy) } else { y * (dy - total) }, &mut dx[at]);
        },
    );
    let top = largest(simd, y);
    if top > if log { CONFIDENT.ln() } else { CONFIDENT }
        && let Some(leader) = y.iter().position(|&y| y == top)
    {
        balance(simd, dx, leader);
    }
}
