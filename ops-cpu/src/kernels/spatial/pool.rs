//! Max and average pooling. The gradient of a maximum finds the winner again, so the forward pass records nothing.

use std::ops::Range;

use sinew_ops_core::extend::{Call, Derivatives, Meta};
use sinew_ops_core::internal::primitives::{Pool2d, PoolSpan};
use sinew_ops_core::{DType, Result, Tensor};

use super::images::{Images, channels_last, for_each_row, into_images};
use crate::kernels::totals::{SHORT, add_rows, all_finite, mend_means};
use crate::kernels::{Outputs, one};
use crate::toolkit::{Buffer, Select, Simd, SimdBase, for_each, for_vectors, load, rows_per_task, splat, store};
use crate::vectorize;

fn spans(op: &Pool2d, input: &[usize], output: &[usize]) -> [Vec<PoolSpan>; 2] {
    [0, 1].map(|axis| op.spans(axis, input[2 + axis], output[2 + axis]))
}

pub(crate) fn forward(op: &Pool2d, inputs: &[&Tensor], outputs: &[Meta]) -> Outputs {
    if inputs[0].dtype() != DType::F32 {
        return Ok(None);
    }
    let (x, shape) = (channels_last(inputs[0])?, &outputs[0].shape);
    let ([rows, columns], x, mut y) = (spans(op, x.shape(), shape), Images::of(&x)?, Buffer::new(outputs[0].len())?);
    let cost = rows[0].inside.len() * columns[0].inside.len();
    let is_long = rows[0].inside.len().max(columns[0].inside.len()) > SHORT;
    for_each_row(&mut y, rows.len(), columns.len() * x.channels, cost, &|image, row, y| match op {
        Pool2d::Max(_) => vectorize!(simd => pool_row::<_, true>(simd, x, image, &rows[row], &columns, y)),
        _ => average_row(x, image, &rows[row], &columns, is_long, y),
    });
    one(into_images(y, shape)?)
}

fn average_row(x: Images<'_>, image: usize, rows: &PoolSpan, columns: &[PoolSpan], is_long: bool, y: &mut [f32]) {
    if !is_long {
        vectorize!(simd => pool_row::<_, false>(simd, x, image, rows, columns, y));
        if all_finite(y) {
            return;
        }
    }
    for (columns, y) in columns.iter().zip(y.chunks_exact_mut(x.channels)) {
        let window = columns.inside.start * x.channels..columns.inside.end * x.channels;
        let pixels = rows.inside.clone().flat_map(|row| x.row(image, row)[window.clone()].chunks_exact(x.channels));
        let count = rows.cells * columns.cells;
        if is_long {
            y.fill(0.0);
            add_rows(y, &mut pixels.clone());
            y.iter_mut().for_each(|sum| *sum /= count as f32);
        }
        mend_means(y, pixels, count);
    }
}

/// Where the vectors of the channels `at` lie in the given `columns` of a row.
#[inline(always)]
fn cells(columns: &Range<usize>, channels: usize, at: &Range<usize>) -> impl Iterator<Item = Range<usize>> + use<> {
    let (first, len) = (at.start, at.len());
    columns.clone().map(move |column| column * channels + first..column * channels + first + len)
}

#[inline(always)]
fn pool_row<S: Simd, const MAX: bool>(
    simd: S,
    x: Images<'_>,
    image: usize,
    rows: &PoolSpan,
    columns: &[PoolSpan],
    y: &mut [f32],
) {
    let nothing = splat(simd, if MAX { f32::NEG_INFINITY } else { 0.0 });
    for (columns, y) in columns.iter().zip(y.chunks_exact_mut(x.channels)) {
        for_vectors(
            simd,
            x.channels,
            #[inline(always)]
            |at| {
                // Closing each row on its own shortens the chains of dependent steps, and of rounding errors.
                let mut total = nothing;
                for row in rows.inside.clone() {
                    let (row, mut part) = (x.row(image, row), nothing);
                    for cell in cells(&columns.inside, x.channels, &at) {
                        part = combine::<S, MAX>(part, load(simd, &row[cell], 0.0));
                    }
                    total = combine::<S, MAX>(total, part);
                }
                store(simd, if MAX { total } else { total / (rows.cells * columns.cells) as f32 }, &mut y[at]);
            },
        );
    }
}

#[inline(always)]
fn combine<S: Simd, const MAX: bool>(total: S::f32s, x: S::f32s) -> S::f32s {
    if MAX { (x.simd_gt(total) | !x.simd_eq(x)).select(x, total) } else { total + x }
}

pub(crate) fn backward(
    op: &Pool2d,
    call: &Call<'_>,
    cotangents: &[Option<Tensor>],
    _: &[bool],
) -> Result<Option<Derivatives>> {
    let ([Some(dy)], DType::F32) = (cotangents, call.inputs[0].dtype()) else { return Ok(None) };
    let (shape, dy) = (call.inputs[0].shape(), channels_last(dy)?);
    let ([rows, columns], dy) = (spans(op, shape, dy.shape()), Images::of(&dy)?);
    // The decomposition keeps a pixel's sum accurate, however many windows hold it.
    let overlap =
        |spans: &[PoolSpan], side: usize| spans.iter().map(|span| span.inside.len()).sum::<usize>().div_ceil(side);
    if overlap(&rows, shape[2]) * overlap(&columns, shape[3]) > 2 * SHORT {
        return Ok(None);
    }
    let values = match op {
        Pool2d::Max(_) => Some([channels_last(&call.inputs[0])?, channels_last(&call.outputs[0])?]),
        _ => None,
    };
    let values = values.as_ref().map(|[x, y]| Result::<_>::Ok([Images::of(x)?, Images::of(y)?])).transpose()?;
    let (row_len, mut dx) = (shape[3] * shape[1], Buffer::new(call.inputs[0].len())?);
    // A task owns a band of an image, and visits every window that reaches into it.
    let band_rows = rows_per_task(row_len).next_multiple_of(16);
    let bands = dx.chunks_exact_mut(shape[2] * row_len).enumerate().flat_map(|(image, dx)| {
        dx.chunks_mut(band_rows * row_len).enumerate().map(move |(band, dx)| (image, band * band_rows, dx))
    });
    for_each(bands, |(image, first, dx)| {
        dx.fill(0.0);
        let mut band = Band { image, rows: first..first + dx.len() / row_len, row_len, dx };
        let reaching = rows.partition_point(|span| span.inside.end <= first)
            ..rows.partition_point(|span| span.inside.start < band.rows.end);
        for row in reaching {
            let (dy, spans) = (dy.row(image, row), (&rows[row], &columns[..]));
            match values {
                Some([x, y]) => vectorize!(simd => band.give_to_winners(simd, x, y.row(image, row), dy, spans)),
                None => vectorize!(simd => band.share(simd, dy, spans)),
            }
        }
    });
    Ok(Some(vec![Some(into_images(dx, shape)?)]))
}

/// Some rows of the gradient of one image. Its methods take one row of windows.
struct Band<'a> {
    image: usize,
    rows: Range<usize>,
    row_len: usize,
    dx: &'a mut [f32],
}

impl Band<'_> {
    #[inline(always)]
    fn add<S: Simd>(&mut self, simd: S, row: usize, cell: Range<usize>, term: S::f32s) {
        let dx = &mut self.dx[(row - self.rows.start) * self.row_len..][cell];
        store(simd, load(simd, dx, 0.0) + term, dx);
    }

    #[inline(always)]
    fn share<S: Simd>(&mut self, simd: S, dy: &[f32], (rows, columns): (&PoolSpan, &[PoolSpan])) {
        let channels = dy.len() / columns.len();
        for (columns, dy) in columns.iter().zip(dy.chunks_exact(channels)) {
            for_vectors(
                simd,
                channels,
                #[inline(always)]
                |at| {
                    let share = load(simd, &dy[at.clone()], 0.0) / (rows.cells * columns.cells) as f32;
                    for row in rows.inside.start.max(self.rows.start)..rows.inside.end.min(self.rows.end) {
                        for cell in cells(&columns.inside, channels, &at) {
                            self.add(simd, row, cell, share);
                        }
                    }
                },
            );
        }
    }

    #[inline(always)]
    fn give_to_winners<S: Simd>(
        &mut self,
        simd: S,
        x: Images<'_>,
        y: &[f32],
        dy: &[f32],
        (rows, columns): (&PoolSpan, &[PoolSpan]),
    ) {
        let zero = splat(simd, 0.0);
        for (columns, (y, dy)) in columns.iter().zip(y.chunks_exact(x.channels).zip(dy.chunks_exact(x.channels))) {
            for_vectors(
                simd,
                x.channels,
                #[inline(always)]
                |at| {
                    let (best, mut unclaimed) = (load(simd, &y[at.clone()], 0.0), load(simd, &dy[at.clone()], 0.0));
                    for row in rows.inside.start..rows.inside.end.min(self.rows.end) {
                        for cell in cells(&columns.inside, x.channels, &at) {
                            let value = load(simd, &x.row(self.image, row)[cell.clone()], 0.0);
                            let wins = value.simd_eq(best) | !value.simd_eq(value);
                            if row >= self.rows.start {
                                self.add(simd, row, cell, wins.select(unclaimed, zero));
                            }
                            unclaimed = wins.select(zero, unclaimed);
                        }
                    }
                },
            );
        }
    }
}
