//! Convolution as a matrix product whose left operand is a view of the padded image.

use std::sync::OnceLock;

use sinew_ops_core::{Result, Tensor};

use super::epilogue::{Epilogue, after};
use super::filter::Filter;
use super::narrow;
use super::sweep::{Axis, Sweep};
use crate::kernels::spatial::images::{Images, for_each_row, window};
use crate::toolkit::gemm::{Matrix, PanelStack, Patches, Product, TILE_ROWS, panel_width};
use crate::toolkit::{Buffer, Simd, for_each, for_each_chunk, lanes, load, rows_per_task, store};
use crate::vectorize;

/// A matrix for each group, with a row for each tap and input channel.
fn layout(sweep: &Sweep) -> PanelStack {
    PanelStack::new([sweep.tap_count() * sweep.channels[0], sweep.channels[1]])
}

pub(super) fn prepare(sweep: &Sweep, filter: &Filter) -> Result<Buffer<f32>> {
    let (layout, [inputs, outputs]) = (layout(sweep), sweep.channels);
    let lines = filter.lines(0..inputs)?;
    let line = lines.reader()?;
    let mut packed = Buffer::new(sweep.groups * layout.stride())?;
    let (width, panel_len) = (panel_width(), sweep.tap_count() * inputs * panel_width());
    let panels = packed.chunks_exact_mut(layout.stride()).enumerate().flat_map(|(group, matrix)| {
        matrix.chunks_mut(panel_len).zip((0..outputs).step_by(width)).map(move |(panel, first)| (group, first, panel))
    });
    for_each(panels, |(group, first, panel)| {
        let (columns, origin) = (first..outputs.min(first + width), layout.offset(0, first));
        vectorize!(simd => for nth in 0..sweep.tap_count() {
            let tap = sweep.tap(nth);
            for input in 0..inputs {
                let to = &mut panel[layout.offset(nth * inputs + input, first) - origin..];
                copy_padded(simd, &line(group, input, tap)[columns.clone()], to);
            }
        });
    });
    Ok(packed)
}

/// Copies whole vectors, with zeros past the end of `from`.
#[inline(always)]
fn copy_padded<S: Simd>(simd: S, from: &[f32], to: &mut [f32]) {
    for (from, to) in from.chunks(lanes::<S>()).zip(to.chunks_mut(lanes::<S>())) {
        store(simd, load(simd, from, 0.0), to);
    }
}

/// The part of `x` that the sweep meets, with its padding.
fn padded(sweep: &Sweep, x: &Tensor) -> Result<Tensor> {
    window(x, sweep.axes.map(|axis| axis.start), sweep.axes.map(|axis| axis.span()))
}

fn patches<'a>(sweep: &Sweep, padded: Images<'a>, group: usize) -> Patches<'a> {
    let ([down, across], row, pixel, inputs) = (sweep.axes, padded.row_len(), padded.channels, sweep.channels[0]);
    Patches::new(
        &padded.data[group * inputs..],
        [
            (padded.count, padded.size[0] * row),
            (down.outputs, down.stride * row),
            (across.outputs, across.stride * pixel),
        ],
        [(down.taps.count, down.dilation * row), (across.taps.count, across.dilation * pixel), (inputs, 1)],
    )
}

pub(super) fn forward(sweep: &Sweep, x: &Tensor, weights: &[f32], epilogue: Epilogue<'_>, y: &mut [f32]) -> Result<()> {
    let (padded, layout, [inputs, outputs]) = (padded(sweep, x)?, layout(sweep), sweep.channels);
    let (padded, channels) = (Images::of(&padded)?, sweep.groups * outputs);
    if narrow::suits(sweep) {
        narrow::forward(sweep, padded, layout, weights, epilogue, y);
        return Ok(());
    }
    let product = |group: usize, first: usize, count: usize| {
        let product = Product::new(patches(sweep, padded, group).rows(first, count), layout.matrix(weights, group));
        after(product, epilogue, first..first + count, group * outputs..(group + 1) * outputs, channels)
    };
    if sweep.groups == 1 {
        return product(0, 0, sweep.pixels()).run(y, channels);
    }
    // All groups take their turn on a band of pixels while it is in the cache.
    let (band, failure) =
        (rows_per_task(sweep.tap_count() * inputs).clamp(24, 192).next_multiple_of(TILE_ROWS), OnceLock::new());
    for_each_chunk(y, band * channels, |start, y| {
        let (first, count) = (start / channels, y.len() / channels);
        (0..sweep.groups)
            .try_for_each(|group| product(group, first, count).run_serial(&mut y[group * outputs..], channels))
            .unwrap_or_else(|error| drop(failure.set(error)));
    });
    failure.into_inner().map_or(Ok(()), Err)
}

/// The gradient, with a row for each tap and input of a group, and a column for each output channel.
pub(super) fn weight_gradient(sweep: &Sweep, x: &Tensor, dy: Images<'_>) -> Result<Tensor> {
    let (padded, [inputs, outputs]) = (padded(sweep, x)?, sweep.channels);
    let (padded, all) = (Images::of(&padded)?, Matrix::row_major(dy.data, dy.pixels(), dy.channels));
    let (rows, pixels) = (sweep.tap_count() * inputs, dy.pixels());
    let len = rows * dy.channels;
    // A small gradient gives threads little to share, so they sum bands of pixels instead.
    let bands = (pixels / 512).min((1 << 20) / len).min(64);
    let band = pixels.div_ceil(if bands < 4 { 1 } else { bands });
    let (mut sums, failure) = (Buffer::new(pixels.div_ceil(band) * len)?, OnceLock::new());
    for_each_chunk(&mut sums, len, |start, sums| {
        let first = start / len * band;
        let count = band.min(pixels - first);
        for group in 0..sweep.groups {
            let left = patches(sweep, padded, group).rows(first, count).t();
            let product = Product::new(left, all.rows(first, count).columns(group * outputs, outputs));
            let sums = &mut sums[group * outputs..];
            let done =
                if band == pixels { product.run(sums, dy.channels) } else { product.run_serial(sums, dy.channels) };
            done.unwrap_or_else(|error| drop(failure.set(error)));
        }
    });
    let sums = failure.into_inner().map_or_else(|| sums.into_tensor([pixels.div_ceil(band), len]), Err)?;
    if band == pixels { Ok(sums) } else { sums.sum(0) }
}

/// Whether the patches are no larger than the weight. Copying them then costs less than rearranging its gradient.
pub(super) fn is_worth_unfolding(sweep: &Sweep) -> bool {
    sweep.groups == 1 && sweep.pixels() <= sweep.channels[1]
}

/// The gradient, laid out as the weight is, from a copy of the patches that has the weight's order.
pub(super) fn unfolded_weight_gradient(sweep: &Sweep, x: &Tensor, dy: Images<'_>) -> Result<Buffer<f32>> {
    let (padded, [inputs, outputs], [down, across]) = (padded(sweep, x)?, sweep.channels, sweep.axes);
    let (padded, taps) = (Images::of(&padded)?, sweep.tap_count());
    let patch_len = inputs * taps;
    let mut patches = Buffer::new(sweep.pixels() * patch_len)?;
    for_each_row(&mut patches, down.outputs * across.outputs, patch_len, 4, &|image, pixel, patch| {
        for tap in 0..taps {
            let row = pixel / across.outputs * down.stride + tap / across.taps.count * down.dilation;
            let column = pixel % across.outputs * across.stride + tap % across.taps.count * across.dilation;
            let met = &padded.row(image, row)[column * inputs..];
            patch.chunks_exact_mut(taps).zip(met).for_each(|(cells, &value)| cells[tap] = value);
        }
    });
    let mut gradient = Buffer::new(outputs * patch_len)?;
    let pulls = Matrix::row_major(dy.data, dy.pixels(), outputs).t();
    Product::new(pulls, Matrix::row_major(&patches, dy.pixels(), patch_len)).run(&mut gradient, patch_len)?;
    Ok(gradient)
}

/// The gradient of a stride of 1, laid out as the weight is. With the roles of `x` and `dy` exchanged, the vectors run
/// along the many inputs instead of the few outputs, and the taps come in reverse.
pub(super) fn narrow_weight_gradient(sweep: &Sweep, x: Images<'_>, dy: &Tensor) -> Result<Buffer<f32>> {
    let ([inputs, outputs], taps) = (sweep.channels, sweep.tap_count());
    let axes = [0, 1].map(|nth| {
        let axis = sweep.axes[nth];
        Axis { start: -axis.position(0, axis.taps.count - 1), outputs: x.size[nth], ..axis }
    });
    let exchanged = weight_gradient(&Sweep { axes, channels: [outputs, inputs], ..*sweep }, dy, x)?;
    let mut gradient = Buffer::new(exchanged.len())?;
    for (nth, line) in exchanged.as_slice::<f32>()?.chunks_exact(inputs).enumerate() {
        let cells = gradient[nth % outputs * inputs * taps + taps - 1 - nth / outputs..].iter_mut().step_by(taps);
        cells.zip(line).for_each(|(cell, &sum)| *cell = sum);
    }
    Ok(gradient)
}
