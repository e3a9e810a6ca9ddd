//! Depthwise convolution with the usual kernels. Each pixel of a row is loaded once, and serves every tap that meets it.

use std::ops::Range;
use std::slice;

use super::epilogue::{Epilogue, Finish};
use super::sweep::Sweep;
use crate::kernels::spatial::images::Images;
use crate::toolkit::{Simd, SimdFloat, for_vectors, load, splat, store};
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
        vectorize!(simd => for (block, y) in y.chunks_mut(PIXELS * channels).enumerate() {
            let left = self.sweep.axes[1].position(block * PIXELS, 0);
            let start = self.start + block * PIXELS * channels;
            for_vectors(simd, channels, #[inline(always)] |at| {
                let sums = self.sums::<_, TAPS, STRIDE>(simd, weights, rows, left, at.clone());
                let finish = Finish::new(simd, &self.epilogue, at.clone());
                for (pixel, &sum) in sums.iter().enumerate() {
                    let to = pixel * channels + at.start;
                    if let Some(cells) = y.get_mut(to..to + at.len()) {
                        store(simd, finish.apply(sum, start + to..start + to + at.len()), cells);
                    }
                }
            });
        });
    }

    /// Some channels of the outputs whose first tap meets column `left`. `weights` has the taps of the `rows` that are met.
    #[inline(always)]
    fn sums<S: Simd, const TAPS: usize, const STRIDE: usize>(
        &self,
        simd: S,
        weights: &[f32],
        rows: usize,
        left: isize,
        at: Range<usize>,
    ) -> [S::f32s; PIXELS] {
        let (channels, len) = (self.sweep.groups, at.len());
        let mut sums = [splat(simd, 0.0); PIXELS];
        let mut line = weights.as_ptr().wrapping_add(at.start);
        let mut row = self.met.as_ptr().wrapping_add(at.start).wrapping_offset(left.wrapping_mul(channels as isize));
        for _ in 0..rows {
            let mut factors = [splat(simd, 0.0); TAPS];
            for factor in &mut factors {
                // SAFETY: `weights` has a line of channels for each tap of these rows.
                *factor = load(simd, unsafe { slice::from_raw_parts(line, len) }, 0.0);
                line = line.wrapping_add(channels);
            }
            let mut pixel = row.wrapping_sub(channels);
            // The compiler keeps the sums in registers only if every position is a constant.
            macro_rules! columns {
                ($($column:literal)*) => {$(
                    pixel = pixel.wrapping_add(channels);
                    // A column to the left of the image wraps past its width.
                    if $column < (PIXELS - 1) * STRIDE + TAPS && (left as usize).wrapping_add($column) < self.width {
                        // SAFETY: the column lies in the image, and `met` has `rows` whole rows.
                        let x = load(simd, unsafe { slice::from_raw_parts(pixel, len) }, 0.0);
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
            row = row.wrapping_add(self.width * channels);
        }
        sums
    }
}
