//! The convolution itself, a block of tiles at a time, so that their values at the points stay in the cache.

use std::ops::Range;
use std::sync::OnceLock;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;

use sinew_ops_core::Result;

use super::tiles::{Interleaved, Tiles, points};
use super::transforms::Transform;
use crate::kernels::spatial::conv::epilogue::{Epilogue, Finish};
use crate::kernels::spatial::conv::filter::Filter;
use crate::kernels::spatial::conv::sweep::Sweep;
use crate::kernels::spatial::images::Images;
use crate::toolkit::gemm::{Matrix, PanelStack, Product, TILE_ROWS, panel_width};
use crate::toolkit::{Buffer, CACHE_LINE, Simd, SimdBase, for_vectors, load, splat};
use crate::toolkit::{for_each_chunk, for_each_index, rows_per_task, try_for_each};
use crate::vectorize;

/// A packed `[inputs, outputs]` matrix for each point.
pub(super) fn prepare<const M: usize>(sweep: &Sweep, filter: &Filter) -> Result<Buffer<f32>> {
    let (layout, [inputs, outputs]) = (PanelStack::new(sweep.channels), sweep.channels);
    let mut packed = Buffer::new(points(M) * layout.stride())?;
    let to = Interleaved::new(&mut packed);
    let taps: [_; 9] = std::array::from_fn(|nth| sweep.tap(nth));
    // A task copies the lines of its own inputs, so that they are still in its cache. These fill whole cache lines.
    let per_task = rows_per_task(points(M) * outputs).next_multiple_of(CACHE_LINE);
    try_for_each((0..inputs).step_by(per_task), |first_input| {
        let own = first_input..inputs.min(first_input + per_task);
        let lines = filter.lines(own.clone())?;
        let line = lines.reader()?;
        for panel in (0..outputs).step_by(panel_width()) {
            for input in own.clone() {
                let lines = taps.map(|tap| &line(0, input, tap)[panel..]);
                vectorize!(simd => for_vectors(simd, panel_width().min(outputs - panel), #[inline(always)] |at| {
                    let first = layout.offset(input, panel + at.start);
                    Transform::Kernel.apply::<_, M>(
                        simd,
                        #[inline(always)] |i, j| load(simd, &lines[3 * i + j][at.clone()], 0.0),
                        #[inline(always)] |i, j, vector| {
                            let start = first + (i * (M + 2) + j) * layout.stride();
                            // SAFETY: a task writes the rows of its own inputs, which have room for whole vectors.
                            unsafe { to.write(simd, vector, start, vector.as_slice().len()) };
                        },
                    );
                }));
            }
        }
        Ok(())
    })?;
    Ok(packed)
}

/// Whether every sum was finite.
pub(super) fn run<const M: usize>(
    sweep: &Sweep,
    x: Images<'_>,
    weights: &[f32],
    epilogue: Epilogue<'_>,
    y: &mut [f32],
) -> Result<bool> {
    let (tiles, finite, failure) = (Tiles::<M>::new(sweep), AtomicBool::new(true), OnceLock::new());
    let job = Job { sweep, tiles, x, weights, epilogue, y: Interleaved::new(y), finite };
    // Each block streams all the weights, so larger weights call for larger blocks. A lone block is shared by the
    // threads stage by stage. No sum depends on this choice.
    let (threads, strips) = (crate::threads(), tiles.count.div_ceil(TILE_ROWS));
    let strips_per_block = if weights.len() > 1 << 20 { 10 } else { 4 };
    let blocks = match strips.div_ceil(strips_per_block) {
        blocks if blocks >= threads => (strips / strips_per_block).next_multiple_of(threads).min(strips).max(1),
        _ => 1,
    };
    for_each_index(blocks, |block| {
        let edge = |block: usize| tiles.count.min((strips * block).div_ceil(blocks) * TILE_ROWS);
        job.block(edge(block)..edge(block + 1)).unwrap_or_else(|error| drop(failure.set(error)));
    });
    failure.into_inner().map_or(Ok(job.finite.into_inner()), Err)
}

struct Job<'a, const M: usize> {
    sweep: &'a Sweep,
    tiles: Tiles<M>,
    x: Images<'a>,
    weights: &'a [f32],
    epilogue: Epilogue<'a>,
    y: Interleaved<'a>,
    finite: AtomicBool,
}

impl<const M: usize> Job<'_, M> {
    fn block(&self, tiles: Range<usize>) -> Result<()> {
        let (layout, [inputs, outputs]) = (PanelStack::new(self.sweep.channels), self.sweep.channels);
        let (count, stride) = (tiles.len(), Tiles::<M>::stride(inputs));
        let mut values = Buffer::new(count * stride)?;
        self.tiles.evaluate_inputs(self.x, tiles.start, &mut values);

        let (plane, failure) = (count * outputs + 16, OnceLock::new());
        let mut products = Buffer::new(points(M) * plane)?;
        for_each_chunk(&mut products, plane, |start, products| {
            let point = start / plane;
            self.tiles.prefetch_outputs(self.y.as_ptr(), outputs, tiles.clone(), point);
            self.tiles.prefetch_inputs(self.x, tiles.end..tiles.end + count, point);
            let left = Matrix::new(&values[point * inputs..], [count, inputs], [stride, 1]);
            let done = Product::new(left, layout.matrix(self.weights, point)).run_serial(products, outputs);
            done.unwrap_or_else(|error| drop(failure.set(error)));
        });

        let per_task = rows_per_task(points(M) * outputs);
        for_each_index(count.div_ceil(per_task), |task| {
            for nth in task * per_task..count.min((task + 1) * per_task) {
                vectorize!(simd => self.interpolate(simd, tiles.start + nth, &products[nth * outputs..], plane));
            }
        });
        failure.into_inner().map_or(Ok(()), Err)
    }

    /// Writes the outputs of one tile, whose products at the points lie `plane` apart.
    #[inline(always)]
    fn interpolate<S: Simd>(&self, simd: S, tile: usize, products: &[f32], plane: usize) {
        let ([image, row, column], channels) = (self.tiles.corner(tile), self.sweep.channels[1]);
        let [height, width] = [self.sweep.axes[0].outputs, self.sweep.axes[1].outputs];
        let (corner, mut total) = (((image * height + row) * width + column) * channels, splat(simd, 0.0));
        for_vectors(
            simd,
            channels,
            #[inline(always)]
            |at| {
                let (finish, len) = (Finish::new(simd, &self.epilogue, at.clone()), at.len());
                Transform::Output.apply::<S, M>(
                    simd,
                    #[inline(always)]
                    |i, j| load(simd, &products[(i * (M + 2) + j) * plane + at.start..][..len], 0.0),
                    #[inline(always)]
                    |i, j, sums| {
                        if row + i < height && column + j < width {
                            let start = corner + (i * width + j) * channels + at.start;
                            total += sums;
                            // SAFETY: an output lies in one tile, and a tile belongs to one task.
                            unsafe { self.y.write(simd, finish.apply(sums, start..start + len), start, len) };
                        }
                    },
                );
            },
        );
        if !total.reduce_sum().is_finite() {
            self.finite.store(false, Relaxed);
        }
    }
}
