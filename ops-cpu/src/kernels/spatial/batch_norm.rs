//! Batch normalization in training: one pass to measure and one to apply, in each direction.

use std::ops::Range;

use sinew_ops_core::extend::{Call, Derivatives, Meta};
use sinew_ops_core::internal::primitives::BatchNorm;
use sinew_ops_core::{DType, Result, Tensor};

use super::images::{channels_last, into_images};
use crate::kernels::Outputs;
use crate::kernels::moments::{Moments, are_reliable};
use crate::toolkit::math::at_least;
use crate::toolkit::{Buffer, Select, Simd, SimdBase, SimdFloat, for_each_chunk, for_vectors, load, splat, store};
use crate::{cpu, vectorize};

/// How many lines a task takes. Its sums are short enough for `f32`, and its data stays in the cache.
const LINES: usize = 64;

/// A channels-last array cut into lines of whole pixels, which are long enough to fill vectors with few channels too.
#[derive(Clone, Copy)]
struct Lines {
    len: usize,
    channels: usize,
    width: usize,
}

impl Lines {
    fn new(x: &Tensor) -> Self {
        let channels = x.shape()[1];
        Self { len: x.len(), channels, width: channels * (256 / channels).max(1).next_power_of_two() }
    }

    fn block(self) -> usize {
        LINES * self.width
    }

    /// Where the values of a channel lie.
    fn cells(self, channel: usize) -> impl ExactSizeIterator<Item = usize> + Clone {
        (channel..self.len).step_by(self.channels)
    }

    /// A number per channel, for each place in a line.
    fn repeat(self, value: impl Fn(usize) -> f32) -> Vec<f32> {
        (0..self.channels).map(value).collect::<Vec<_>>().repeat(self.width / self.channels)
    }

    /// Lets `measure` write two numbers for each place in a line, for each block of lines.
    fn measure(self, measure: impl Fn(Range<usize>, &mut [f32], &mut [f32]) + Sync) -> Result<Buffer<f32>> {
        let mut results = Buffer::new(self.len.div_ceil(self.block()) * 2 * self.width)?;
        for_each_chunk(&mut results, 2 * self.width, |start, results| {
            let (first, (a, b)) = (start / (2 * self.width) * self.block(), results.split_at_mut(self.width));
            measure(first..self.len.min(first + self.block()), a, b);
        });
        Ok(results)
    }

    /// For each channel, the sum of `term` of the channel, a count of values and the two numbers measured of them.
    fn total(self, measured: &[f32], term: impl Fn(usize, f64, f64, f64) -> f64) -> Vec<f64> {
        let mut totals = vec![0.0; self.channels];
        for (block, measured) in measured.chunks_exact(2 * self.width).enumerate() {
            let (len, (a, b)) = ((self.len - block * self.block()).min(self.block()), measured.split_at(self.width));
            for (pixel, (a, b)) in a.chunks_exact(self.channels).zip(b.chunks_exact(self.channels)).enumerate() {
                let count = len.saturating_sub(pixel * self.channels).div_ceil(self.width) as f64;
                for (channel, (total, (&a, &b))) in totals.iter_mut().zip(a.iter().zip(b)).enumerate() {
                    *total += if count > 0.0 { term(channel, count, a.into(), b.into()) } else { 0.0 };
                }
            }
        }
        totals
    }

    /// A new array, of which `fill` writes each line, given where it starts.
    fn map(self, fill: impl Fn(usize, &mut [f32]) + Sync) -> Result<Buffer<f32>> {
        let mut result = Buffer::new(self.len)?;
        for_each_chunk(&mut result, self.block(), |start, block| {
            block.chunks_mut(self.width).enumerate().for_each(|(line, to)| fill(start + line * self.width, to));
        });
        Ok(result)
    }
}

/// `x` as channels-last images, whatever its rank.
fn as_images(x: &Tensor) -> Result<Tensor> {
    let shape = x.shape();
    channels_last(&if x.rank() == 4 {
        x.clone()
    } else {
        x.reshape([shape[0], shape[1], 1, x.len() / shape[0] / shape[1]])?
    })
}

fn elements(images: &Tensor) -> Result<&[f32]> {
    Ok(images.as_strided()?.0)
}

fn vector(values: impl IntoIterator<Item = f64>) -> Result<Tensor> {
    let values: Vec<f32> = values.into_iter().map(|value| value as f32).collect();
    let len = values.len();
    Tensor::from_vec(values, [len], cpu())
}

pub(crate) fn forward(op: &BatchNorm, inputs: &[&Tensor], _: &[Meta]) -> Outputs {
    if inputs[0].dtype() != DType::F32 || inputs[0].is_empty() {
        return Ok(None);
    }
    let (images, weight, bias) = (as_images(inputs[0])?, inputs[1].to_vec::<f32>()?, inputs[2].to_vec::<f32>()?);
    let (x, lines) = (elements(&images)?, Lines::new(&images));
    let moments =
        lines.measure(|block, means, squares| vectorize!(simd => moments(simd, &x[block], means, squares)))?;
    let count = (lines.len / lines.channels) as f64;
    let mut mean: Vec<_> = lines.total(&moments, |_, n, mean, _| n * mean).iter().map(|sum| sum / count).collect();
    let squares = lines.total(&moments, |c, n, part, squares| squares + n * (part - mean[c]) * (part - mean[c]));
    let mut variance: Vec<_> = squares.iter().map(|squares| squares / count).collect();

    let (centre, bias) = (lines.repeat(|c| mean[c] as f32), lines.repeat(|c| bias[c]));
    let scale = lines.repeat(|c| (f64::from(weight[c]) / (variance[c] + op.eps).sqrt()) as f32);
    let floor = if op.relu { 0.0 } else { f32::NEG_INFINITY };
    let mut y =
        lines.map(|start, y| vectorize!(simd => normalize(simd, &x[start..], [&centre, &scale, &bias], floor, y)))?;
    for c in 0..lines.channels {
        if are_reliable(mean[c] as f32, variance[c] as f32, op.eps as f32) {
            continue;
        }
        let moments = Moments::of(lines.cells(c).map(|at| x[at]), op.eps);
        (mean[c], variance[c]) = (moments.mean, moments.variance);
        for at in lines.cells(c) {
            let value = (moments.normalize(x[at]) * f64::from(weight[c]) + f64::from(bias[c])) as f32;
            y[at] = if value < floor { floor } else { value };
        }
    }
    Ok(Some(vec![into_images(y, images.shape())?.reshape(inputs[0].shape())?, vector(mean)?, vector(variance)?]))
}

/// The mean at each place of the lines of `x`, and the sum of squared distances from it.
#[inline(always)]
fn moments<S: Simd>(simd: S, x: &[f32], means: &mut [f32], squares: &mut [f32]) {
    let width = means.len();
    means.fill(0.0);
    squares.fill(0.0);
    // Welford's update needs only one pass.
    for (seen, line) in x.chunks(width).enumerate() {
        let share = (seen as f32 + 1.0).recip();
        for_vectors(
            simd,
            line.len(),
            #[inline(always)]
            |at| {
                let (x, old) = (load(simd, &line[at.clone()], 0.0), load(simd, &means[at.clone()], 0.0));
                let new = (x - old).mul_add(share, old);
                store(
                    simd,
                    (x - old).mul_add(x - new, load(simd, &squares[at.clone()], 0.0)),
                    &mut squares[at.clone()],
                );
                store(simd, new, &mut means[at]);
            },
        );
    }
}

#[inline(always)]
fn normalize<S: Simd>(simd: S, x: &[f32], [mean, scale, bias]: [&[f32]; 3], floor: f32, y: &mut [f32]) {
    for_vectors(
        simd,
        y.len(),
        #[inline(always)]
        |at| {
            let centred = load(simd, &x[at.clone()], 0.0) - load(simd, &mean[at.clone()], 0.0);
            let value = centred.mul_add(load(simd, &scale[at.clone()], 0.0), load(simd, &bias[at.clone()], 0.0));
            store(simd, at_least::<S>(value, splat(simd, floor)), &mut y[at]);
        },
    );
}

/// What both passes of the gradient read.
struct Pull<'a> {
    x: &'a [f32],
    dy: &'a [f32],
    /// The result, if a ReLU made it.
    rectified: Option<&'a [f32]>,
    mean: Vec<f32>,
}

impl Pull<'_> {
    /// One input, and its gradient before the ReLU.
    fn pair(&self, at: usize) -> (f32, f64) {
        let is_cut = self.rectified.is_some_and(|y| y[at] <= 0.0);
        (self.x[at], if is_cut { 0.0 } else { self.dy[at].into() })
    }

    /// The centred input, and the gradient before the ReLU, at the places `at` of the line from `start`.
    #[inline(always)]
    fn read<S: Simd>(&self, simd: S, start: usize, at: Range<usize>) -> [S::f32s; 2] {
        let (cells, zero) = (start + at.start..start + at.start + at.len(), splat(simd, 0.0));
        let mut d = load(simd, &self.dy[cells.clone()], 0.0);
        if let Some(y) = self.rectified {
            d = load(simd, &y[cells.clone()], 0.0).simd_le(zero).select(zero, d);
        }
        [load(simd, &self.x[cells], 0.0) - load(simd, &self.mean[at], 0.0), d]
    }

    #[inline(always)]
    fn sum<S: Simd>(&self, simd: S, block: Range<usize>, pulls: &mut [f32], moments: &mut [f32]) {
        pulls.fill(0.0);
        moments.fill(0.0);
        for start in block.clone().step_by(pulls.len()) {
            for_vectors(
                simd,
                pulls.len().min(block.end - start),
                #[inline(always)]
                |at| {
                    let [centred, d] = self.read(simd, start, at.clone());
                    store(simd, d + load(simd, &pulls[at.clone()], 0.0), &mut pulls[at.clone()]);
                    store(simd, d.mul_add(centred, load(simd, &moments[at.clone()], 0.0)), &mut moments[at]);
                },
            );
        }
    }

    #[inline(always)]
    fn spread<S: Simd>(&self, simd: S, start: usize, [pull, slope, scale]: [&[f32]; 3], dx: &mut [f32]) {
        for_vectors(
            simd,
            dx.len(),
            #[inline(always)]
            |at| {
                let [centred, d] = self.read(simd, start, at.clone());
                let shared = centred.mul_add(load(simd, &slope[at.clone()], 0.0), load(simd, &pull[at.clone()], 0.0));
                store(simd, (d - shared) * load(simd, &scale[at.clone()], 0.0), &mut dx[at]);
            },
        );
    }
}

pub(crate) fn backward(
    op: &BatchNorm,
    call: &Call<'_>,
    cotangents: &[Option<Tensor>],
    wanted: &[bool],
) -> Result<Option<Derivatives>> {
    let ([Some(dy), None, None], DType::F32) = (cotangents, call.inputs[0].dtype()) else { return Ok(None) };
    let (x, dy, y) = (as_images(&call.inputs[0])?, as_images(dy)?, as_images(&call.outputs[0])?);
    let (weight, mean, lines) = (call.inputs[1].to_vec::<f32>()?, call.outputs[1].to_vec::<f32>()?, Lines::new(&x));
    let inverse_deviation = |&variance: &f32| (f64::from(variance) + op.eps).sqrt().recip();
    let variance = call.outputs[2].to_vec::<f32>()?;
    let inverse: Vec<_> = variance.iter().map(inverse_deviation).collect();
    let rectified = op.relu.then(|| elements(&y)).transpose()?;
    let pull = Pull { x: elements(&x)?, dy: elements(&dy)?, rectified, mean: lines.repeat(|c| mean[c]) };

    let sums = lines.measure(|block, pulls, moments| vectorize!(simd => pull.sum(simd, block, pulls, moments)))?;
    let (d_bias, mut d_weight) = (lines.total(&sums, |_, _, d, _| d), lines.total(&sums, |c, _, _, d| d * inverse[c]));
    let d_x = || {
        let count = (lines.len / lines.channels) as f64;
        let mean_pull = lines.repeat(|c| (d_bias[c] / count) as f32);
        let slope = lines.repeat(|c| (d_weight[c] * inverse[c] / count) as f32);
        let scale = lines.repeat(|c| (f64::from(weight[c]) * inverse[c]) as f32);
        lines.map(|start, dx| vectorize!(simd => pull.spread(simd, start, [&mean_pull, &slope, &scale], dx)))
    };
    let mut dx = wanted[0].then(d_x).transpose()?;
    for c in (0..lines.channels).filter(|&c| !are_reliable(mean[c], variance[c], op.eps as f32)) {
        let moments = Moments::of(lines.cells(c).map(|at| pull.x[at]), op.eps);
        let pullback = moments.pullback(lines.cells(c).map(|at| pull.pair(at)));
        d_weight[c] = pullback.moment;
        let Some(dx) = &mut dx else { continue };
        for at in lines.cells(c) {
            let (x, d) = pull.pair(at);
            dx[at] = (pullback.gradient(x, d) * f64::from(weight[c])) as f32;
        }
    }
    let dx = dx.map(|dx| into_images(dx, x.shape())?.reshape(call.inputs[0].shape())).transpose()?;
    Ok(Some(vec![dx, Some(vector(d_weight)?), Some(vector(d_bias)?)]))
}
