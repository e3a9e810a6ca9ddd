//! The direct method for small weights, as in mobile networks. A tile then takes so few steps that the general matmul
//! would spend as long on finding it. Here one loop runs down a column of tiles.

use super::epilogue::{Epilogue, Finish, finish_rows};
use super::sweep::Sweep;
use crate::kernels::spatial::images::Images;
use crate::toolkit::gemm::{PanelStack, panel_width, read};
use crate::toolkit::{CACHE_LINE, Isa, Simd, SimdFloat, for_each_chunk, lanes, splat, store};
use crate::toolkit::{prefetch_near, prefetch_to_write, rows_per_task};
use crate::vectorize;

/// The rows of every tile divide this.
const STRIP: usize = 24;

pub(super) fn suits(sweep: &Sweep) -> bool {
    let ([inputs, outputs], across, lanes) = (sweep.channels, sweep.axes[1], Isa::current().lanes());
    let inner = sweep.tap_count() * inputs;
    let most_weights = match is_pointwise(sweep) {
        // The general matmul finds evenly spaced tiles quickly too.
        true => 1 << 12,
        // Larger weights come from further away, which only many pixels make up for.
        false => sweep.pixels().saturating_mul(256).clamp(1 << 16, 1 << 18),
    };
    // A few long sums are better made as dot products.
    let is_small = inner <= 1024 && inner * outputs <= most_weights && (outputs >= lanes || inner <= 64);
    let has_long_lines = is_pointwise(sweep) || across.outputs >= STRIP;
    // These tiles read panels of two vectors. AVX-512 and NEON have wider ones, if there are the outputs for them.
    is_small
        && panel_width().min(outputs) <= 2 * lanes
        && sweep.groups == 1
        && across.dilation == 1
        && has_long_lines
        && sweep.pixels() >= 4 * STRIP
}

/// Whether each output reads one pixel, and all are evenly spaced.
fn is_pointwise(sweep: &Sweep) -> bool {
    sweep.axes.iter().all(|axis| axis.taps.count == 1 && axis.stride == 1)
}

/// Outputs that lie side by side, and whose patches are evenly spaced.
struct Line<'a> {
    /// From the first patch on.
    x: &'a [f32],
    /// The distance between patches.
    step: usize,
    /// A patch is `runs` stretches of `run` elements, `run_step` apart.
    runs: usize,
    run: usize,
    run_step: usize,
    outputs: usize,
    /// Where the line starts in the result.
    start: usize,
    layout: PanelStack,
    weights: &'a [f32],
    epilogue: Epilogue<'a>,
}

pub(super) fn forward(
    sweep: &Sweep,
    padded: Images<'_>,
    layout: PanelStack,
    weights: &[f32],
    epilogue: Epilogue<'_>,
    y: &mut [f32],
) {
    let ([down, across], [inputs, outputs]) = (sweep.axes, sweep.channels);
    let is_one_line = is_pointwise(sweep) && padded.size == [down.outputs, across.outputs];
    let line_len = if is_one_line { sweep.pixels() } else { across.outputs };
    let cost = outputs * (sweep.tap_count() * inputs).div_ceil(16).max(2);
    let pixels = rows_per_task(cost).next_multiple_of(STRIP).max(2 * STRIP);
    for_each_chunk(y, pixels * outputs, |start, y| {
        let (mut pixel, mut rest) = (start / outputs, &mut *y);
        while !rest.is_empty() {
            let (row, column) = (pixel / line_len, pixel % line_len);
            let first_row = row / down.outputs * padded.size[0] + row % down.outputs * down.stride;
            let count = (rest.len() / outputs).min(line_len - column);
            let (part, later) = rest.split_at_mut(count * outputs);
            let line = Line {
                x: &padded.data[first_row * padded.row_len() + column * across.stride * inputs..],
                step: across.stride * inputs,
                runs: down.taps.count,
                run: across.taps.count * inputs,
                run_step: down.dilation * padded.row_len(),
                outputs,
                start: pixel * outputs,
                layout,
                weights,
                epilogue,
            };
            line.write(part);
            (pixel, rest) = (pixel + count, later);
        }
        finish_rows(&epilogue, y);
    });
}

impl Line<'_> {
    fn write(&self, y: &mut [f32]) {
        let last_patch = (y.len() / self.outputs - 1) * self.step;
        assert!(
            last_patch + (self.runs - 1) * self.run_step + self.run <= self.x.len(),
            "the patches lie in the image"
        );
        assert!(self.weights.len() >= self.layout.stride(), "the weights have whole panels");
        let lanes = Isa::current().lanes();
        let mut channel = 0;
        while channel < self.outputs {
            channel += match (self.outputs - channel).div_ceil(lanes) {
                1 => self.column::<8, 1>(channel, y),
                3 => self.column::<3, 3>(channel, y),
                _ => self.column::<6, 2>(channel, y),
            };
        }
    }

    /// Writes some channels of every pixel, from `channel` on, and gives their number. Each size of tile has a
    /// function of its own, or the compiler would run out of registers.
    #[inline(never)]
    fn column<const ROWS: usize, const VECTORS: usize>(&self, channel: usize, y: &mut [f32]) -> usize {
        vectorize!(simd => self.tiles::<_, ROWS, VECTORS>(simd, channel, y))
    }

    #[inline(always)]
    fn tiles<S: Simd, const ROWS: usize, const VECTORS: usize>(&self, simd: S, channel: usize, y: &mut [f32]) -> usize {
        let count = y.len() / self.outputs;
        // The last tile overlaps the one before it. With too few pixels for that, all rows of a tile are one pixel.
        let (height, spread) = if count >= ROWS { (ROWS, 1) } else { (1, 0) };
        let (step, stride) = (spread * self.step, spread * self.outputs);
        let width = (VECTORS * lanes::<S>()).min(self.outputs - channel);
        let panels = [channel, channel + VECTORS / 2 * 2 * lanes::<S>()].map(|first| self.layout.offset(0, first));
        for first in (0..count).step_by(height).map(|first| first.min(count - height)) {
            let corner = first * self.outputs + channel;
            self.prefetch::<ROWS>(y, corner + ROWS * stride, width);
            // SAFETY: `write` has checked the patches and the weights, and the tile's pixels lie in the line.
            let sums = unsafe { self.sums::<S, ROWS, VECTORS>(simd, first * self.step, step, panels) };
            for vector in 0..VECTORS {
                let offset = vector * lanes::<S>();
                let mut finish = {
                    #[inline(always)]
                    |len: usize| {
                        let finish = Finish::new(simd, &self.epilogue, channel + offset..channel + offset + len);
                        for (row, sums) in sums.iter().enumerate() {
                            let to = corner + row * stride + offset;
                            let values = finish.apply(sums[vector], self.start + to..self.start + to + len);
                            // SAFETY: the row is a pixel of `y`, and `width` ends with its channels.
                            store(simd, values, unsafe { y.get_unchecked_mut(to..to + len) });
                        }
                    }
                };
                if vector + 1 < VECTORS || width == VECTORS * lanes::<S>() {
                    finish(lanes::<S>())
                } else {
                    finish(width - offset)
                }
            }
        }
        VECTORS * lanes::<S>()
    }

    /// Asks for the output and the residual of the tile at `corner`, which may lie past the end.
    #[inline(always)]
    fn prefetch<const ROWS: usize>(&self, y: &[f32], corner: usize, width: usize) {
        for row in 0..ROWS {
            let last = corner + row * self.outputs + width - 1;
            prefetch_to_write(y.as_ptr().wrapping_add(last));
            if width > CACHE_LINE {
                prefetch_to_write(y.as_ptr().wrapping_add(last - CACHE_LINE));
            }
            if let Some(residual) = self.epilogue.residual {
                prefetch_near(residual.as_ptr().wrapping_add(self.start + last));
            }
        }
    }

    /// `panels` is where the weights of a pair of vectors start, and those of a last single one.
    ///
    /// # Safety
    /// `x` has `ROWS` patches from `first` on, `step` apart, and the panels lie in the weights.
    #[inline(always)]
    unsafe fn sums<S: Simd, const ROWS: usize, const VECTORS: usize>(
        &self,
        simd: S,
        first: usize,
        step: usize,
        panels: [usize; 2],
    ) -> [[S::f32s; VECTORS]; ROWS] {
        let [mut pair, mut single] = panels.map(|offset| self.weights.as_ptr().wrapping_add(offset));
        let mut sums = [[splat(simd, 0.0); VECTORS]; ROWS];
        for run in 0..self.runs {
            let mut at = self.x.as_ptr().wrapping_add(first + run * self.run_step);
            for _ in 0..self.run {
                let mut line = [splat(simd, 0.0); VECTORS];
                for (nth, vector) in line.iter_mut().enumerate() {
                    let from = if nth < VECTORS / 2 * 2 { pair.wrapping_add(nth * lanes::<S>()) } else { single };
                    // SAFETY: the panels have a line of whole vectors for each element of a patch.
                    *vector = unsafe { read(simd, from, 0..lanes::<S>()) };
                }
                for (row, sums) in sums.iter_mut().enumerate() {
                    // SAFETY: the caller's promise.
                    let factor = splat(simd, unsafe { at.add(row * step).read() });
                    for (sum, &vector) in sums.iter_mut().zip(&line) {
                        *sum = factor.mul_add(vector, *sum);
                    }
                }
                pair = pair.wrapping_add(2 * lanes::<S>());
                single = single.wrapping_add(lanes::<S>());
                at = at.wrapping_add(1);
            }
        }
        sums
    }
}
