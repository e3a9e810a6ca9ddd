//! Depthwise convolution with the usual kernels. Each pixel of a row is loaded once, and serves every tap that meets it.

use super::epilogue::{Epilogue, Finish};
use super::sweep::Sweep;
use crate::kernels::spatial::images::Images;
use crate::toolkit::gemm::read;
use crate::toolkit::{CACHE_LINE, Simd, SimdFloat, for_vectors, lanes, prefetch, prefetch_to_write, splat, store};
use crate::vectorize;

/// How many neighbouring outputs are summed side by side. With 7 taps they fill AVX2's registers.
const PIXELS: usize = 7;

/// One row of outputs.
pub(super) struct Row<'a> {
    sweep: &'a Sweep,
    /// A line of channels for each tap.
    weights: &'a [f32],
    epilogue: Epilogue<'a>,
    /// The rows of the image that the kernel meets, and the kernel's row that meets the first.
    met: &'a [f32],
    first_tap: usize,
    width: usize,
    /// Where the outputs lie in the result.
    start: usize,
}

/// The function that writes a row of this sweep, if there is one.
pub(super) fn kernel(sweep: &Sweep) -> Option<fn(&Row<'_>, &mut [f32])> {
    let [down, across] = sweep.axes;
    if sweep.channels != [1, 1] || down.dilation != 1 || across.dilation != 1 {
        return None;
    }
    match (across.taps.count, across.stride) {
        (3, 1) => Some(|row, y| row.write::<3, 1>(y)),
        (3, 2) => Some(|row, y| row.write::<3, 2>(y)),
        (5, 1) => Some(|row, y| row.write::<5, 1>(y)),
        (5, 2) => Some(|row, y| row.write::<5, 2>(y)),
        (7, 1) => Some(|row, y| row.write::<7, 1>(y)),
        _ => None,
    }
}

impl<'a> Row<'a> {
    pub(super) fn new(
        sweep: &'a Sweep,
        x: Images<'a>,
        weights: &'a [f32],
        epilogue: Epilogue<'a>,
        [image, row]: [usize; 2],
    ) -> Self {
        let ([down, across], [height, width]) = (sweep.axes, x.size);
        let top = down.position(row, 0);
        let [first, end] = [top, top + down.taps.count as isize].map(|edge| edge.clamp(0, height as isize) as usize);
        let met = &x.data[(image * height + first) * x.row_len()..][..(end - first) * x.row_len()];
        let first_tap = ((first as isize - top).max(0) as usize).min(down.taps.count);
        let start = (image * down.outputs + row) * across.outputs * x.channels;
        Self { sweep, weights, epilogue, met, first_tap, width, start }
    }

    fn write<const TAPS: usize, const STRIDE: usize>(&self, y: &mut [f32]) {
        let channels = self.sweep.groups;
        let rows = self.met.len() / (self.width * channels);
        let weights = &self.weights[self.first_tap * TAPS * channels..][..rows * TAPS * channels];
        // The rows that no earlier output has met, and so are not in the cache.
        let fresh = rows.saturating_sub(self.sweep.axes[0].stride)..rows;
        vectorize!(simd => for (block, y) in y.chunks_mut(PIXELS * channels).enumerate() {
            let left = self.sweep.axes[1].position(block * PIXELS, 0);
            let is_inside = left >= 0 && left as usize + (PIXELS - 1) * STRIDE + TAPS <= self.width;
            let start = self.start + block * PIXELS * channels;
            let next_column = (left + ((PIXELS - 1) * STRIDE + TAPS) as isize).max(0) as usize;
            for_vectors(simd, channels, #[inline(always)] |at| {
                let (channel, len) = (at.start, at.end - at.start);
                for row in fresh.clone() {
                    let first = (row * self.width + next_column) * channels + channel * PIXELS * STRIDE;
                    for_lines(simd, self.met.as_ptr().wrapping_add(first), PIXELS * STRIDE, prefetch);
                }
                for_lines(simd, y.as_ptr().wrapping_add(PIXELS * (channels + channel)), PIXELS, prefetch_to_write);
                let sums = match is_inside {
                    true => self.sums::<_, TAPS, STRIDE, true>(simd, weights, rows, left, [channel, len]),
                    false => self.sums::<_, TAPS, STRIDE, false>(simd, weights, rows, left, [channel, len]),
                };
                let finish = Finish::new(simd, &self.epilogue, at);
                for (pixel, &sum) in sums.iter().enumerate() {
                    let to = pixel * channels + channel;
                    if to < y.len() {
                        // SAFETY: `y` has whole pixels, and so all the channels of one that starts in it.
                        let cells = unsafe { y.get_unchecked_mut(to..to + len) };
                        store(simd, finish.apply(sum, start + to..start + to + len), cells);
                    }
                }
            });
        });
    }

    /// `len` channels of the outputs whose first tap meets column `left`. `weights` has the taps of the `rows` that are
    /// met. Outputs that are `INSIDE` meet no padding to their sides.
    #[inline(always)]
    fn sums<S: Simd, const TAPS: usize, const STRIDE: usize, const INSIDE: bool>(
        &self,
        simd: S,
        weights: &[f32],
        rows: usize,
        left: isize,
        [channel, len]: [usize; 2],
    ) -> [S::f32s; PIXELS] {
        let channels = self.sweep.groups;
        let mut sums = [splat(simd, 0.0); PIXELS];
        for row in 0..rows {
            let mut factors = [splat(simd, 0.0); TAPS];
            for (tap, factor) in factors.iter_mut().enumerate() {
                let first = (row * TAPS + tap) * channels + channel;
                // SAFETY: `weights` has a line of channels for each tap of these rows.
                *factor = unsafe { read(simd, weights.as_ptr().add(first), 0..len) };
            }
            // A column to the left of the image wraps past its width.
            let corner = (row * self.width).wrapping_add_signed(left).wrapping_mul(channels).wrapping_add(channel);
            // The compiler keeps the sums in registers only if every position is a constant.
            macro_rules! columns {
                ($($column:literal)*) => {$(
                    let is_met = const { $column < (PIXELS - 1) * STRIDE + TAPS };
                    if is_met && (INSIDE || (left as usize).wrapping_add($column) < self.width) {
                        let first = corner.wrapping_add(channels.wrapping_mul($column));
                        // SAFETY: the column lies in the image, and `met` has `rows` whole rows.
                        let x = unsafe { read(simd, self.met.as_ptr().add(first), 0..len) };
                        for (output, sum) in sums.iter_mut().enumerate() {
                            if let Some(&factor) = factors.get(usize::wrapping_sub($column, output * STRIDE)) {
                                *sum = x.mul_add(factor, *sum);
                            }
                        }
                    }
                )*};
            }
            const { assert!((PIXELS - 1) * STRIDE + TAPS <= 17) };
            columns!(0 1 2 3 4 5 6 7 8 9 10 11 12 13 14 15 16);
        }
        sums
    }
}

/// Calls `fetch` with each cache line of `count` vectors from `first`. Over a block's channels, such calls cover the
/// next block in the order of memory.
#[inline(always)]
fn for_lines<S: Simd>(_: S, first: *const f32, count: usize, fetch: impl Fn(*const f32)) {
    for line in 0..(count * lanes::<S>()).div_ceil(CACHE_LINE) {
        fetch(first.wrapping_add(line * CACHE_LINE));
    }
}
