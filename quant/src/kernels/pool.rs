//! Pooling, with the channels of a pixel side by side in vectors.

use sinew_ops_core::extend::Meta;
use sinew_ops_core::internal::primitives::{Pool2d, PoolSpan};
use sinew_ops_core::{Result, Tensor};
use sinew_ops_cpu::toolkit::{Simd, SimdBase, for_each_chunk, lanes, rows_per_task, splat};
use sinew_ops_cpu::vectorize;

use super::bytes::{Unsigned, filled, load, store, strided};
use super::finisher::Finisher;
use crate::operations::pool::Pool;

pub(crate) fn pool(op: &Pool, x: &Tensor, output: &Meta) -> Result<Tensor> {
    let ([batch, channels, rows, columns], [height, width]) =
        ([0, 1, 2, 3].map(|axis| output.shape[axis]), [x.shape()[2], x.shape()[3]]);
    let x = x.permute([0, 2, 3, 1])?.contiguous()?;
    let (bytes, down) = (strided(&x)?.0, op.windows.spans(0, height, rows));
    let row = Row {
        across: op.windows.spans(1, width, columns),
        channels,
        line: width * channels,
        unsigned: Unsigned::of(&op.input),
        factor: op.finish.factor(op.input.scales()[0].into()) as f32,
        finisher: Finisher::new(&op.finish),
        size: output.dtype.size(),
    };
    let (row_bytes, per_task) = (columns * channels * row.size, rows_per_task(down[0].inside.len() * row.line / 4));
    let fill = |to: &mut [u8]| {
        for_each_chunk(to, per_task * row_bytes, |start, to| {
            for (to, index) in to.chunks_exact_mut(row_bytes).zip(start / row_bytes..) {
                let (image, down) = (&bytes[index / rows * height * row.line..], &down[index % rows]);
                match op.windows {
                    Pool2d::Max(_) => vectorize!(simd => row.maxima(simd, image, down, to)),
                    _ => vectorize!(simd => row.means(simd, image, down, to)),
                }
            }
        });
    };
    filled(output.dtype, &[batch, rows, columns, channels], fill)?.permute([0, 3, 1, 2])
}

/// What computes one row of the output.
struct Row {
    across: Vec<PoolSpan>,
    channels: usize,
    /// The bytes in a row of the input.
    line: usize,
    unsigned: Unsigned,
    factor: f32,
    finisher: Finisher,
    /// The bytes in an element of the output.
    size: usize,
}

impl Row {
    #[inline(always)]
    fn maxima<S: Simd>(&self, simd: S, image: &[u8], down: &PoolSpan, to: &mut [u8]) {
        for (across, to) in self.across.iter().zip(to.chunks_exact_mut(self.channels)) {
            for (block, to) in to.chunks_mut(S::u8s::LEN).enumerate() {
                let (image, mut largest) = (&image[block * S::u8s::LEN..], S::u8s::splat(simd, 0));
                for y in down.inside.clone() {
                    for x in across.inside.clone() {
                        let cell = load::<S, 4>(simd, &image[y * self.line + x * self.channels..]);
                        largest = largest.max(cell ^ self.unsigned.flip);
                    }
                }
                store::<S, 4>(simd, largest ^ self.unsigned.flip, to);
            }
        }
    }

    #[inline(always)]
    fn means<S: Simd>(&self, simd: S, image: &[u8], down: &PoolSpan, to: &mut [u8]) {
        for (across, to) in self.across.iter().zip(to.chunks_exact_mut(self.channels * self.size)) {
            for (block, to) in to.chunks_mut(S::u8s::LEN * self.size).enumerate() {
                let (image, mut sums) = (&image[block * S::u8s::LEN..], [S::i32s::splat(simd, 0); 4]);
                for y in down.inside.clone() {
                    for x in across.inside.clone() {
                        let cell = self.unsigned.steps::<S, 4>(simd, &image[y * self.line + x * self.channels..]);
                        for (sum, steps) in sums.iter_mut().zip(cell) {
                            *sum += steps;
                        }
                    }
                }
                let (cells, mut steps) = (down.cells as f64 * across.cells as f64, [splat(simd, self.factor); 4]);
                for (steps, sum) in steps.iter_mut().zip(sums) {
                    for lane in 0..lanes::<S>() {
                        steps[lane] *= (f64::from(sum[lane]) / cells) as f32;
                    }
                }
                self.finisher.finish(simd, steps, None, to);
            }
        }
    }
}
