//! Convolution in which each channel has one filter of its own. It reads the image where it lies.

use std::ops::Range;

use sinew_ops_core::{Result, Tensor};

use super::epilogue::Epilogue;
use super::filter::Filter;
use super::sweep::Sweep;
use crate::kernels::spatial::images::{Images, for_each_row};
use crate::toolkit::{Buffer, Simd, SimdFloat, for_each_chunk, for_vectors, load, rows_per_task, splat, store};
use crate::vectorize;

/// How many neighbouring pixels are summed side by side, to hide the latency of each sum.
const PIXELS: usize = 7;

/// A line of channels for each tap.
pub(super) fn prepare(sweep: &Sweep, filter: &Filter) -> Result<Buffer<f32>> {
    let (line, mut weights) = (filter.lines()?, Buffer::new(sweep.tap_count() * sweep.groups)?);
    for (nth, weights) in weights.chunks_exact_mut(sweep.groups).enumerate() {
        weights.copy_from_slice(line(0, 0, sweep.tap(nth)));
    }
    Ok(weights)
}

/// The `len` elements of a row from `start`, unless they are padding. A negative start wraps past every row's end.
#[inline(always)]
fn inside(row: &[f32], start: isize, len: usize) -> Option<&[f32]> {
    ((start as usize) < (row.len() + 1).saturating_sub(len)).then(|| &row[start as usize..][..len])
}

pub(super) fn forward(sweep: &Sweep, x: Images<'_>, weights: &[f32], epilogue: Epilogue<'_>, y: &mut [f32]) {
    let ([down, across], channels) = (sweep.axes, x.channels);
    let row_len = across.outputs * channels;
    for_each_row(y, down.outputs, row_len, sweep.tap_count() / 4, &|image, row, y| {
        let row_start = (image * down.outputs + row) * row_len;
        vectorize!(simd => for first in (0..across.outputs).step_by(PIXELS) {
            for_vectors(simd, channels, #[inline(always)] |at| {
                let sums = sum_pixels(simd, sweep, x, weights, [image, row, first], at.clone());
                let (finish, len) = (epilogue.at(simd, at.clone()), at.len());
                for (pixel, &sum) in sums.iter().enumerate() {
                    let to = (first + pixel) * channels + at.start;
                    if to < row_len {
                        store(simd, finish.apply(sum, row_start + to..row_start + to + len), &mut y[to..][..len]);
                    }
                }
            });
        });
    });
}

#[inline(always)]
fn sum_pixels<S: Simd>(
    simd: S,
    sweep: &Sweep,
    x: Images<'_>,
    weights: &[f32],
    [image, row, first]: [usize; 3],
    at: Range<usize>,
) -> [S::f32s; PIXELS] {
    let ([down, across], len, mut sums) = (&sweep.axes, at.len(), [splat(simd, 0.0); PIXELS]);
    let step = (across.stride * x.channels) as isize;
    for i in 0..down.taps.count {
        let line = x.row_or_empty(image, down.position(row, i));
        for j in 0..across.taps.count {
            let weight = load(simd, &weights[(i * across.taps.count + j) * x.channels + at.start..][..len], 0.0);
            let mut start = across.position(first, j) * x.channels as isize + at.start as isize;
            for sum in &mut sums {
                if let Some(cells) = inside(line, start, len) {
                    *sum = load(simd, cells, 0.0).mul_add(weight, *sum);
                }
                start += step;
            }
        }
    }
    sums
}

/// The gradient, with a row for each tap and a column for each channel.
pub(super) fn weight_gradient(sweep: &Sweep, x: Images<'_>, dy: Images<'_>) -> Result<Tensor> {
    let ([down, across], channels, rows) = (sweep.axes, x.channels, dy.count * dy.size[0]);
    let (len, band) = (sweep.tap_count() * channels, rows_per_task(dy.row_len()).max(rows.div_ceil(64)).max(4));
    let mut sums = Buffer::new(rows.div_ceil(band) * len)?;
    for_each_chunk(&mut sums, len, |start, sums| {
        sums.fill(0.0);
        for index in start / len * band..rows.min((start / len + 1) * band) {
            let (image, row) = (index / dy.size[0], index % dy.size[0]);
            for (i, sums) in sums.chunks_exact_mut(across.taps.count * channels).enumerate() {
                let (line, dy) = (x.row_or_empty(image, down.position(row, i)), dy.row(image, row));
                vectorize!(simd => for first in (0..across.outputs).step_by(PIXELS) {
                    for_vectors(simd, channels, #[inline(always)] |at| pull_pixels(simd, sweep, [line, dy], first, at, sums));
                });
            }
        }
    });
    sums.into_tensor([rows.div_ceil(band), sweep.tap_count(), channels])?.sum(0)
}

/// Adds what some pixels of a row of `dy` give to one row of taps.
#[inline(always)]
fn pull_pixels<S: Simd>(
    simd: S,
    sweep: &Sweep,
    [x, dy]: [&[f32]; 2],
    first: usize,
    at: Range<usize>,
    sums: &mut [f32],
) {
    let (across, channels, len) = (&sweep.axes[1], sweep.groups, at.len());
    let (step, count) = ((across.stride * channels) as isize, across.outputs - first);
    let mut pulls = [splat(simd, 0.0); PIXELS];
    for (pixel, pull) in pulls.iter_mut().enumerate() {
        if pixel < count {
            *pull = load(simd, &dy[(first + pixel) * channels + at.start..][..len], 0.0);
        }
    }
    for j in 0..across.taps.count {
        let (sums, mut sum) = (&mut sums[j * channels + at.start..][..len], splat(simd, 0.0));
        let start = across.position(first, j) * channels as isize + at.start as isize;
        for (pixel, pull) in pulls.iter().enumerate() {
            if pixel < count
                && let Some(cells) = inside(x, start + pixel as isize * step, len)
            {
                sum = load(simd, cells, 0.0).mul_add(*pull, sum);
            }
        }
        store(simd, load(simd, sums, 0.0) + sum, sums);
    }
}
