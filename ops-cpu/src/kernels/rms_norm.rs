//! RMS normalization of `f32` rows. The backward pass measures each row again, which is cheap while it is in cache.

use sinew_ops_core::extend::{Call, Derivatives, Meta};
use sinew_ops_core::internal::primitives::RmsNorm;
use sinew_ops_core::{DType, Result, Tensor};

use super::moments::are_reliable;
use super::totals::SHORT;
use super::{Outputs, one};
use crate::toolkit::{Buffer, Simd, for_each, for_each_chunk, load, rows_per_task, sum_vectors};
use crate::vectorize;

pub(super) fn forward(op: &RmsNorm, inputs: &[&Tensor], _: &[Meta]) -> Outputs {
    if inputs[0].dtype() != DType::F32 {
        return Ok(None);
    }
    let (x, weight) = (inputs[0].contiguous()?, inputs[1].contiguous()?);
    let (rows, weight) = (x.as_slice::<f32>()?, weight.as_slice::<f32>()?);
    let (width, mut y) = (weight.len(), Buffer::new(x.len())?);
    for_each_chunk(&mut y, rows_per_task(width) * width, |start, y| {
        vectorize!(simd => for (x, y) in rows[start..].chunks_exact(width).zip(y.chunks_exact_mut(width)) {
            normalize(simd, op.eps, x, y);
            y.iter_mut().zip(weight).for_each(|(y, weight)| *y *= weight);
        });
    });
    one(y.into_tensor(x.shape())?)
}

/// Sets `normal` to `x` over its root mean square, and gives one over that.
#[inline(always)]
fn normalize<S: Simd>(simd: S, eps: f64, x: &[f32], normal: &mut [f32]) -> f64 {
    let mean_square = dot(simd, x, x) / x.len() as f32;
    if !are_reliable(0.0, mean_square, eps as f32) {
        return normalize_in_f64(eps, x, normal);
    }
    let scale = (mean_square + eps as f32).sqrt().recip();
    normal.iter_mut().zip(x).for_each(|(normal, x)| *normal = x * scale);
    f64::from(scale)
}

#[cold]
fn normalize_in_f64(eps: f64, x: &[f32], normal: &mut [f32]) -> f64 {
    let mean_square = x.iter().map(|&x| f64::from(x).powi(2)).sum::<f64>() / x.len() as f64;
    let scale = (mean_square + eps).sqrt().recip();
    normal.iter_mut().zip(x).for_each(|(normal, &x)| *normal = (f64::from(x) * scale) as f32);
    scale
}

#[inline(always)]
fn dot<S: Simd>(simd: S, a: &[f32], b: &[f32]) -> f32 {
    let b = &b[..a.len()];
    sum_vectors(
        simd,
        a.len(),
        #[inline(always)]
        |at| load(simd, &a[at.clone()], 0.0) * load(simd, &b[at], 0.0),
    )
}

pub(super) fn backward(
    op: &RmsNorm,
    call: &Call<'_>,
    cotangents: &[Option<Tensor>],
    _: &[bool],
) -> Result<Option<Derivatives>> {
    let ([Some(dy)], DType::F32) = (cotangents, call.inputs[0].dtype()) else { return Ok(None) };
    let (x, weight, dy) = (call.inputs[0].contiguous()?, call.inputs[1].contiguous()?, dy.contiguous()?);
    let (xs, dys, weight) = (x.as_slice::<f32>()?, dy.as_slice::<f32>()?, weight.as_slice::<f32>()?);
    let width = weight.len();
    // Each task sums the weight's gradient over its own rows, and those sums are added up afterwards.
    let chunk = rows_per_task(width).clamp(32, SHORT) * width;
    let tasks = x.len().div_ceil(chunk);
    let (mut dx, mut sums) = (Buffer::new(x.len())?, Buffer::new(tasks * width)?);
    for_each(dx.chunks_mut(chunk).zip(sums.chunks_mut(width)).enumerate(), |(task, (dx, d_weight))| {
        d_weight.fill(0.0);
        vectorize!(simd => for (row, dx) in dx.chunks_exact_mut(width).enumerate() {
            let start = task * chunk + row * width;
            pull_row(simd, op.eps, &xs[start..][..width], &dys[start..][..width], weight, dx, d_weight);
        });
    });
    Ok(Some(vec![Some(dx.into_tensor(x.shape())?), Some(sums.into_tensor([tasks, width])?.sum(0)?)]))
}

#[inline(always)]
fn pull_row<S: Simd>(simd: S, eps: f64, x: &[f32], dy: &[f32], weight: &[f32], dx: &mut [f32], d_weight: &mut [f32]) {
    // `dx` holds the normalized row until the last loop.
    let scale = normalize(simd, eps, x, dx);
    let moment = sum_vectors(
        simd,
        x.len(),
        #[inline(always)]
        |at| load(simd, &dy[at.clone()], 0.0) * load(simd, &weight[at.clone()], 0.0) * load(simd, &dx[at], 0.0),
    ) / x.len() as f32;
    for ((dx, d_weight), (dy, weight)) in dx.iter_mut().zip(d_weight).zip(dy.iter().zip(weight)) {
        let normal = *dx;
        *d_weight += dy * normal;
        *dx = (f64::from(dy * weight - normal * moment) * scale) as f32;
    }
}
