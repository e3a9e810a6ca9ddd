//! A transposed convolution as plain ones. With a stride of `s`, every `s`-th position of the result meets the same
//! taps, so each such phase is a convolution of stride 1 with those taps reversed, and no zero is ever multiplied.

use sinew_ops_core::Result;
use sinew_ops_core::internal::primitives::ConvGeometry;

use super::epilogue::{Epilogue, Finish, finish_rows};
use super::sweep::{Axis, Taps};
use crate::kernels::spatial::images::for_each_row;
use crate::toolkit::{Buffer, for_vectors, load, splat, store};
use crate::vectorize;

/// The phases along one axis that meet any tap, each with the first position that it computes.
pub(super) fn along(geometry: &ConvGeometry, axis: usize) -> Vec<(usize, Axis)> {
    let (stride, dilation, size) = (geometry.stride[axis], geometry.dilation[axis], geometry.image[axis]);
    let period = (1..stride).find(|taps| (taps * dilation).is_multiple_of(stride)).unwrap_or(stride);
    let phase = |last: usize| {
        let reach = (last * dilation) as isize - geometry.padding[axis] as isize;
        let first = reach.rem_euclid(stride as isize) as usize;
        let taps = Taps { first: last, step: -(period as isize), count: last / period + 1 };
        let (start, outputs) = (-reach.div_euclid(stride as isize), size.saturating_sub(first).div_ceil(stride));
        (outputs > 0).then_some((first, Axis { taps, start, stride: 1, dilation: period * dilation / stride, outputs }))
    };
    (0..geometry.kernel[axis]).rev().take(period).filter_map(phase).collect()
}

/// The axes of each phase that meets any tap. With a stride of 1 there is exactly one.
pub(super) fn axes(geometry: &ConvGeometry) -> impl Iterator<Item = [Axis; 2]> {
    let [rows, columns] = [0, 1].map(|axis| along(geometry, axis));
    (0..rows.len() * columns.len()).map(move |nth| [rows[nth / columns.len()].1, columns[nth % columns.len()].1])
}

/// Weaves the results of the phases, in the order of [`axes`], into images of an NCHW `shape`.
pub(super) fn interleave(
    geometry: &ConvGeometry,
    parts: &[Buffer<f32>],
    epilogue: Epilogue<'_>,
    shape: &[usize],
) -> Result<Buffer<f32>> {
    let [rows, columns] = [0, 1].map(|axis| along(geometry, axis));
    let (channels, height, row_len, [down, across]) = (shape[1], shape[2], shape[3] * shape[1], geometry.stride);
    let mut result = Buffer::new(shape[0] * height * row_len)?;
    for_each_row(&mut result, height, row_len, 1, &|image, y, row| {
        let row_phase = rows.iter().position(|(first, _)| *first == y % down);
        for first in 0..across.min(shape[3]) {
            let phase = row_phase.zip(columns.iter().position(|(column, _)| *column == first));
            let sums = phase.map_or(&[][..], |(i, j)| {
                let part_row = image * rows[i].1.outputs + y / down;
                &parts[i * columns.len() + j][part_row * columns[j].1.outputs * channels..]
            });
            let row_start = (image * height + y) * row_len;
            vectorize!(simd => for_vectors(simd, channels, #[inline(always)] |at| {
                let (finish, len) = (Finish::new(simd, &epilogue, at.clone()), at.len());
                for (nth, to) in (first * channels + at.start..row_len).step_by(across * channels).enumerate() {
                    let from = nth * channels + at.start;
                    let sum = if sums.is_empty() { splat(simd, 0.0) } else { load(simd, &sums[from..][..len], 0.0) };
                    store(simd, finish.apply(sum, row_start + to..row_start + to + len), &mut row[to..][..len]);
                }
            }));
        }
        finish_rows(&epilogue, row);
    });
    Ok(result)
}
