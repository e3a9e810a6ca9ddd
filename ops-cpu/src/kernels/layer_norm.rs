//! Layer normalization of `f32` rows. The backward pass measures each row again, which is cheap while it is in cache.

use sinew_ops_core::extend::{Call, Derivatives, Meta};
use sinew_ops_core::internal::primitives::LayerNorm;
use sinew_ops_core::{DType, Result, Tensor};

use super::moments::{Moments, are_reliable};
use super::totals::SHORT;
use super::{Outputs, one};
use crate::toolkit::{Buffer, Simd, SimdBase, SimdFloat, for_each, for_each_chunk, for_vectors, load, rows_per_task};
use crate::toolkit::{prefetch, prefetch_to_write, splat, store, sum_vectors};
use crate::vectorize;

pub(super) fn forward(op: &LayerNorm, inputs: &[&Tensor], _: &[Meta]) -> Outputs {
    if inputs[0].dtype() != DType::F32 {
        return Ok(None);
    }
    let (x, weight, bias) = (inputs[0].contiguous()?, inputs[1].contiguous()?, inputs[2].contiguous()?);
    let (rows, weight, bias, mut y) = (x.as_slice()?, weight.as_slice()?, bias.as_slice()?, Buffer::new(x.len())?);
    let width = weight.len();
    for_each_chunk(&mut y, rows_per_task(width) * width, |start, y| {
        vectorize!(simd => for (x, y) in rows[start..].chunks_exact(width).zip(y.chunks_exact_mut(width)) {
            normalize_row(simd, op.eps, x, weight, bias, y);
        });
    });
    one(y.into_tensor(x.shape())?)
}

#[inline(always)]
fn mean<S: Simd>(simd: S, x: &[f32]) -> f32 {
    sum_vectors(
        simd,
        x.len(),
        #[inline(always)]
        |at| load(simd, &x[at], 0.0),
    ) / x.len() as f32
}

#[inline(always)]
fn normalize_row<S: Simd>(simd: S, eps: f64, x: &[f32], weight: &[f32], bias: &[f32], y: &mut [f32]) {
    let (width, mean) = (x.len(), mean(simd, x));
    let (weight, bias, y) = (&weight[..width], &bias[..width], &mut y[..width]);
    let squares = sum_vectors(
        simd,
        width,
        #[inline(always)]
        |at| {
            // Sums wait for their last term anyway, so memory can work meanwhile.
            prefetch(x.as_ptr().wrapping_add(width + at.start));
            prefetch_to_write(y.as_ptr().wrapping_add(at.start));
            let centred = load(simd, &x[at], mean) - mean;
            centred * centred
        },
    );
    let variance = squares / width as f32;
    if !are_reliable(mean, variance, eps as f32) {
        return normalize_row_in_f64(eps, x, weight, bias, y);
    }
    let scale = (variance + eps as f32).sqrt().recip();
    for_vectors(
        simd,
        width,
        #[inline(always)]
        |at| {
            let normal = (load(simd, &x[at.clone()], 0.0) - mean) * scale;
            let (weight, bias) = (load(simd, &weight[at.clone()], 0.0), load(simd, &bias[at.clone()], 0.0));
            store(simd, normal.mul_add(weight, bias), &mut y[at]);
        },
    );
}

#[cold]
fn normalize_row_in_f64(eps: f64, x: &[f32], weight: &[f32], bias: &[f32], y: &mut [f32]) {
    let moments = Moments::of(x.iter().copied(), eps);
    for at in 0..x.len() {
        y[at] = (moments.normalize(x[at]) * f64::from(weight[at]) + f64::from(bias[at])) as f32;
    }
}

pub(super) fn backward(
    op: &LayerNorm,
    call: &Call<'_>,
    cotangents: &[Option<Tensor>],
    _: &[bool],
) -> Result<Option<Derivatives>> {
    let ([Some(dy)], DType::F32) = (cotangents, call.inputs[0].dtype()) else { return Ok(None) };
    let (x, weight, dy) = (call.inputs[0].contiguous()?, call.inputs[1].contiguous()?, dy.contiguous()?);
    let (xs, dys, weight) = (x.as_slice::<f32>()?, dy.as_slice::<f32>()?, weight.as_slice()?);
    let width = weight.len();
    // Each task sums the parameters' gradients over its own rows, and those sums are added up afterwards.
    let chunk = rows_per_task(width).clamp(32, SHORT) * width;
    let tasks = x.len().div_ceil(chunk);
    let (mut dx, mut sums) = (Buffer::new(x.len())?, Buffer::new(tasks * 2 * width)?);
    let inputs = xs.chunks(chunk).zip(dys.chunks(chunk));
    for_each(inputs.zip(dx.chunks_mut(chunk).zip(sums.chunks_mut(2 * width))), |((x, dy), (dx, sums))| {
        sums.fill(0.0);
        vectorize!(simd => for (row, dx) in dx.chunks_exact_mut(width).enumerate() {
            pull_row(simd, op.eps, &x[row * width..], &dy[row * width..], weight, dx, sums);
        });
    });
    let sums = sums.into_tensor([tasks, 2, width])?.sum(0)?;
    Ok(Some(vec![Some(dx.into_tensor(x.shape())?), Some(sums.at(0, 0)?), Some(sums.at(0, 1)?)]))
}

#[inline(always)]
fn pull_row<S: Simd>(simd: S, eps: f64, x: &[f32], dy: &[f32], weight: &[f32], dx: &mut [f32], sums: &mut [f32]) {
    let width = dx.len();
    let (x, dy, weight, (d_weight, d_bias)) = (&x[..width], &dy[..width], &weight[..width], sums.split_at_mut(width));
    let (mean, d_bias, share) = (mean(simd, x), &mut d_bias[..width], (width as f32).recip());
    let (mut pull, mut moment) = (splat(simd, 0.0), splat(simd, 0.0));
    let squares = sum_vectors(
        simd,
        width,
        #[inline(always)]
        |at| {
            prefetch(x.as_ptr().wrapping_add(width + at.start));
            prefetch_to_write(dx.as_ptr().wrapping_add(at.start));
            let centred = load(simd, &x[at.clone()], mean) - mean;
            let d_normal = load(simd, &dy[at.clone()], 0.0) * load(simd, &weight[at], 0.0);
            (pull, moment) = (pull + d_normal, d_normal.mul_add(centred, moment));
            centred * centred
        },
    );
    let variance = squares * share;
    if !are_reliable(mean, variance, eps as f32) {
        return pull_row_in_f64(eps, x, dy, weight, dx, [d_weight, d_bias]);
    }
    let scale = (variance + eps as f32).sqrt().recip();
    let (pull, moment) = (pull.reduce_sum() * share, moment.reduce_sum() * share * scale);
    for_vectors(
        simd,
        width,
        #[inline(always)]
        |at| {
            prefetch(dy.as_ptr().wrapping_add(width + at.start));
            let (normal, dy) = ((load(simd, &x[at.clone()], 0.0) - mean) * scale, load(simd, &dy[at.clone()], 0.0));
            let d_centred = normal.mul_add(-moment, dy.mul_add(load(simd, &weight[at.clone()], 0.0), -pull));
            store(simd, d_centred * scale, &mut dx[at.clone()]);
            store(simd, dy.mul_add(normal, load(simd, &d_weight[at.clone()], 0.0)), &mut d_weight[at.clone()]);
            store(simd, dy + load(simd, &d_bias[at.clone()], 0.0), &mut d_bias[at]);
        },
    );
}

#[cold]
fn pull_row_in_f64(
    eps: f64,
    x: &[f32],
    dy: &[f32],
    weight: &[f32],
    dx: &mut [f32],
    [d_weight, d_bias]: [&mut [f32]; 2],
) {
    let moments = Moments::of(x.iter().copied(), eps);
    let d_normal = |at: usize| f64::from(dy[at]) * f64::from(weight[at]);
    let pullback = moments.pullback((0..x.len()).map(|at| (x[at], d_normal(at))));
    for at in 0..x.len() {
        dx[at] = pullback.gradient(x[at], d_normal(at)) as f32;
        d_weight[at] += dy[at] * moments.normalize(x[at]) as f32;
        d_bias[at] += dy[at];
    }
}
