//! Convolution with so few outputs that vectors of them would be mostly empty. The vectors run along the pixels instead.
//!
//! One matrix product gives a plane for each tap and output: what each pixel of the image would add through that tap.
//! An output is then the sum of its taps' planes, each shifted by its tap.

use std::sync::Arc;

use sinew_ops_core::internal::primitives::{Conv, ConvRole};
use sinew_ops_core::{Result, Tensor};

use super::epilogue::{Epilogue, finish_rows};
use super::phases;
use super::sweep::{self, Axis};
use crate::kernels::spatial::images::{Images, channels_last, into_images};
use crate::toolkit::activation::floor;
use crate::toolkit::gemm::{Matrix, Product};
use crate::toolkit::{Buffer, CACHE_LINE, Isa, Simd, for_vectors, load, store};
use crate::toolkit::{derived_on_reuse, for_each_chunk, rows_per_task};
use crate::vectorize;

/// The most outputs of a row that are summed at a time.
const STRETCH: usize = 128;

/// `shape` is the result's.
pub(super) fn suits(op: &Conv, x: &Tensor, shape: &[usize]) -> bool {
    let (geometry, lanes) = (&op.geometry, Isa::current().lanes());
    let (taps, inputs, outputs) = (geometry.kernel[0] * geometry.kernel[1], x.shape()[1], shape[1]);
    // A plain convolution would use few of the products if it had a stride, or if most pixels lay near an edge.
    let is_dense = geometry.stride == [1, 1] && x.shape()[2] * x.shape()[3] <= 2 * shape[2] * shape[3];
    let uses_products = is_dense || op.role == ConvRole::Image;
    // The planes take no more memory than the image, or than a few of it where the result is enlarged.
    let has_few_planes = 2 * outputs <= lanes && taps * outputs <= inputs * geometry.stride[0].min(4);
    geometry.groups == 1 && taps > 1 && uses_products && has_few_planes && x.shape()[3] >= lanes
}

pub(super) fn forward(
    op: &Conv,
    x: &Tensor,
    weight: &Tensor,
    epilogue: Epilogue<'_>,
    shape: &[usize],
) -> Result<Tensor> {
    let (geometry, is_transposed) = (&op.geometry, op.role == ConvRole::Image);
    let order = if is_transposed { [1, 2, 3, 0] } else { [0, 2, 3, 1] };
    let rearrange = || weight.permute(order)?.to_vec::<f32>();
    let weights = derived_on_reuse(weight, order, rearrange)?.map_or_else(|| rearrange().map(Arc::new), Ok)?;

    let x = channels_last(x)?;
    let x = Images::of(&x)?;
    let count = weights.len() / x.channels;
    // The odd cache line keeps the planes out of each other's cache sets.
    let plane_stride = x.pixels().next_multiple_of(2 * CACHE_LINE) + CACHE_LINE;
    let mut data = Buffer::new(count * plane_stride)?;
    let pixels = Matrix::row_major(x.data, x.pixels(), x.channels);
    Product::new(Matrix::row_major(&weights, count, x.channels), pixels.t()).run(&mut data, plane_stride)?;

    let phases = |axis: usize| match is_transposed {
        true => phases::along(geometry, axis),
        false => vec![(0, sweep::axes(geometry)[axis])],
    };
    let planes = Planes {
        data: &data,
        plane_stride,
        size: x.size,
        kernel: geometry.kernel,
        phases: [0, 1].map(phases),
        periods: geometry.stride,
        height: shape[2],
        outputs: shape[1],
        epilogue,
    };
    let (mut result, row_len) = (Buffer::new(shape.iter().product())?, shape[3] * shape[1]);
    for_each_chunk(&mut result, rows_per_task(8 * row_len) * row_len, |start, rows| {
        for (y, row) in rows.chunks_exact_mut(row_len).zip(start / row_len..) {
            vectorize!(simd => planes.write_row(simd, row, y));
        }
        finish_rows(&epilogue, rows);
    });
    into_images(result, shape)
}

/// A plane for each output channel and tap, and how they add up.
struct Planes<'a> {
    data: &'a [f32],
    plane_stride: usize,
    /// Of one image in a plane.
    size: [usize; 2],
    kernel: [usize; 2],
    /// The [phases](phases::along) of each axis, which repeat with these `periods`. A plain convolution has one.
    phases: [Vec<(usize, Axis)>; 2],
    periods: [usize; 2],
    /// Of the result.
    height: usize,
    outputs: usize,
    epilogue: Epilogue<'a>,
}

/// Some outputs of one channel that follow each other in a phase, and the position of the first there.
struct Stretch<'a> {
    axes: [&'a Axis; 2],
    image: usize,
    channel: usize,
    row: usize,
    column: usize,
}

impl Planes<'_> {
    /// Rows are counted through all images.
    #[inline(always)]
    fn write_row<S: Simd>(&self, simd: S, nth: usize, y: &mut [f32]) {
        let (image, row, row_start) = (nth / self.height, nth % self.height, nth * y.len());
        let phase = |axis: usize, first: usize| self.phases[axis].iter().find(|phase| phase.0 == first);
        let down = phase(0, row % self.periods[0]);
        let (row, step) = (row / self.periods[0], self.periods[1].saturating_mul(self.outputs));
        for (y, column) in y.chunks_mut(step.saturating_mul(STRETCH)).zip((0..).step_by(STRETCH)) {
            for first in 0..step.min(y.len()) {
                let (across, channel) = (phase(1, first / self.outputs), first % self.outputs);
                let sums = &mut [0.0; STRETCH][..(y.len() - first).div_ceil(step)];
                if let Some(((_, down), (_, across))) = down.zip(across) {
                    self.add_taps(simd, &Stretch { axes: [down, across], image, channel, row, column }, sums);
                }
                self.finish(channel, row_start + column * step + first, step, sums);
                y[first..].chunks_mut(step).zip(sums).for_each(|(pixel, sum)| pixel[0] = *sum);
            }
        }
    }

    #[inline(always)]
    fn add_taps<S: Simd>(&self, simd: S, stretch: &Stretch<'_>, sums: &mut [f32]) {
        let ([down, across], [height, width]) = (stretch.axes, self.size);
        for i in 0..down.taps.count {
            // Above the image, the row wraps past its height.
            let row = down.position(stretch.row, i) as usize;
            for j in (0..across.taps.count).filter(|_| row < height) {
                let plane = (stretch.channel * self.kernel[0] + down.taps.at(i)) * self.kernel[1] + across.taps.at(j);
                let line = &self.data[plane * self.plane_stride + (stretch.image * height + row) * width..][..width];
                let first = across.position(stretch.column, j);
                let sums = sums.get_mut(first.min(0).unsigned_abs()..).unwrap_or_default();
                let terms = line.get(first.max(0) as usize..).unwrap_or_default();
                for_vectors(
                    simd,
                    sums.len().min(terms.len()),
                    #[inline(always)]
                    |at| {
                        let sum = load(simd, &sums[at.clone()], 0.0) + load(simd, &terms[at.clone()], 0.0);
                        store(simd, sum, &mut sums[at]);
                    },
                );
            }
        }
    }

    /// Applies the epilogue to the `sums` of a `channel`, which lie `step` apart in the result from `start` on.
    #[inline(always)]
    fn finish(&self, channel: usize, start: usize, step: usize, sums: &mut [f32]) {
        let Epilogue { scale, bias, residual, activation, .. } = self.epilogue;
        if let Some(scale) = scale {
            sums.iter_mut().for_each(|sum| *sum *= scale[channel]);
        }
        if let Some(bias) = bias {
            sums.iter_mut().for_each(|sum| *sum += bias[channel]);
        }
        if let Some(residual) = residual {
            sums.iter_mut().zip(residual[start..].iter().step_by(step)).for_each(|(sum, added)| *sum += added);
        }
        if let Some(floor) = floor(activation).filter(|floor| floor.is_finite()) {
            sums.iter_mut().for_each(|sum| *sum = if floor > *sum { floor } else { *sum });
        }
    }
}
