//! The gradient of the weight: inputs and output gradients meet at the points, summed over all tiles.

use std::ops::Range;
use std::sync::OnceLock;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;

use sinew_ops_core::{Result, Tensor};

use super::tiles::{Interleaved, Square, Tiles, points};
use super::transforms::Transform;
use crate::kernels::spatial::conv::sweep::Sweep;
use crate::kernels::spatial::images::Images;
use crate::toolkit::gemm::{Matrix, PanelStack, Product};
use crate::toolkit::{Buffer, SimdBase, for_each_chunk, for_each_index, for_vectors, load, rows_per_task, splat};
use crate::vectorize;

/// How many tiles are summed at a time.
const BLOCK: usize = 192;

pub(super) fn run<const M: usize>(sweep: &Sweep, x: Images<'_>, dy: Images<'_>) -> Result<Option<Tensor>> {
    let (tiles, [inputs, outputs]) = (Tiles::<M>::new(sweep), sweep.channels);
    let (stride, plane, failure) = (Tiles::<M>::stride(inputs), inputs * outputs + 16, OnceLock::new());
    let (block, mut sums) = (tiles.count.div_ceil(tiles.count.div_ceil(BLOCK)), Buffer::new(points(M) * plane)?);
    for first in (0..tiles.count).step_by(block) {
        let count = block.min(tiles.count - first);
        let (layout, mut values) = (PanelStack::new([count, outputs]), Buffer::new(count * stride)?);
        tiles.evaluate_inputs(x, first, &mut values);
        let pulls = evaluate_gradients(tiles, dy, first..first + count, layout)?;
        for_each_chunk(&mut sums, plane, |start, sums| {
            let (point, next) = (start / plane, first + count..first + count + block);
            tiles.prefetch_inputs(x, next.clone(), point);
            tiles.prefetch_outputs(dy.data.as_ptr(), outputs, next, point);
            let left = Matrix::new(&values[point * inputs..], [inputs, count], [1, stride]);
            let product = Product::new(left, layout.matrix(&pulls, point)).accumulate(first > 0);
            product.run_serial(sums, outputs).unwrap_or_else(|error| drop(failure.set(error)));
        });
    }
    let taps = failure.into_inner().map_or_else(|| interpolate::<M>(&sums, plane, inputs * outputs), Err)?;
    taps.map(|taps| taps.into_tensor([9, inputs, outputs])).transpose()
}

/// A packed `[tiles, outputs]` matrix for each point.
fn evaluate_gradients<const M: usize>(
    tiles: Tiles<M>,
    dy: Images<'_>,
    block: Range<usize>,
    layout: PanelStack,
) -> Result<Buffer<f32>> {
    let mut pulls = Buffer::new(points(M) * layout.stride())?;
    let (to, per_task) = (Interleaved::new(&mut pulls), rows_per_task(points(M) * dy.channels));
    for_each_index(block.len().div_ceil(per_task), |task| {
        for nth in task * per_task..block.len().min((task + 1) * per_task) {
            let [image, row, column] = tiles.corner(block.start + nth);
            let square = Square::new(dy, image, [row as isize, column as isize]);
            vectorize!(simd => for_vectors(simd, dy.channels, #[inline(always)] |at| {
                let first = layout.offset(nth, at.start);
                Transform::OutputGradient.apply::<_, M>(
                    simd,
                    #[inline(always)] |i, j| square.read(simd, i, j, at.clone()),
                    #[inline(always)] |i, j, vector| {
                        let start = first + (i * (M + 2) + j) * layout.stride();
                        // SAFETY: a task writes the rows of its own tiles, which have room for whole vectors.
                        unsafe { to.write(simd, vector, start, vector.as_slice().len()) };
                    },
                );
            }));
        }
    });
    Ok(pulls)
}

/// `len` gradients for each tap, if all are finite, from sums at the points that lie `plane` apart.
fn interpolate<const M: usize>(sums: &[f32], plane: usize, len: usize) -> Result<Option<Buffer<f32>>> {
    const CHUNK: usize = 512;
    let (mut taps, finite) = (Buffer::new(9 * len)?, AtomicBool::new(true));
    let to = Interleaved::new(&mut taps);
    for_each_index(len.div_ceil(CHUNK), |task| {
        let total = vectorize!(simd => {
            let mut total = splat(simd, 0.0);
            for_vectors(simd, CHUNK.min(len - task * CHUNK), #[inline(always)] |at| {
                let first = task * CHUNK + at.start;
                Transform::KernelGradient.apply::<_, M>(
                    simd,
                    #[inline(always)] |i, j| load(simd, &sums[(i * (M + 2) + j) * plane + first..][..at.len()], 0.0),
                    #[inline(always)] |i, j, vector| {
                        total += vector;
                        // SAFETY: a task writes its own chunk of each tap.
                        unsafe { to.write(simd, vector, (3 * i + j) * len + first, at.len()) };
                    },
                );
            });
            total.reduce_sum()
        });
        finite.fetch_and(total.is_finite(), Relaxed);
    });
    Ok(finite.into_inner().then_some(taps))
}
