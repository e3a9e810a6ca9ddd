//! Transposed depthwise convolution that doubles the width, as the gradient of a strided one does. Even and odd
//! outputs are summed side by side, so that a row is written once, in order.

use std::ops::Range;

use sinew_ops_core::Result;
use sinew_ops_core::internal::primitives::ConvGeometry;
use smallvec::SmallVec;

use super::epilogue::{Epilogue, Finish, finish_rows};
use crate::kernels::spatial::images::{Images, for_each_row};
use crate::toolkit::gemm::read;
use crate::toolkit::{Buffer, Simd, SimdFloat, for_vectors, splat, store};
use crate::vectorize;

/// How many neighbouring outputs are summed side by side.
const PIXELS: usize = 8;

/// The function for one width and padding of the kernel.
#[derive(Clone, Copy)]
pub(super) struct Kernel(fn(Row<'_>, &mut [f32]));

impl Kernel {
    /// `channels` are the inputs and the outputs of a group.
    pub(super) fn of(geometry: &ConvGeometry, channels: [usize; 2]) -> Option<Self> {
        if geometry.groups == 1 || channels != [1, 1] || geometry.stride[1] != 2 || geometry.dilation != [1, 1] {
            return None;
        }
        Some(Self(match (geometry.kernel[1], geometry.padding[1] % 2) {
            (2, 0) => |row, y| row.write::<2, 0>(y),
            (3, 0) => |row, y| row.write::<3, 0>(y),
            (3, 1) => |row, y| row.write::<3, 1>(y),
            (4, 1) => |row, y| row.write::<4, 1>(y),
            (5, 0) => |row, y| row.write::<5, 0>(y),
            (5, 1) => |row, y| row.write::<5, 1>(y),
            _ => return None,
        }))
    }

    /// The images of an NCHW `shape`. `weights` has a line of channels for each tap.
    pub(super) fn run(
        self,
        geometry: &ConvGeometry,
        x: Images<'_>,
        weights: &[f32],
        epilogue: Epilogue<'_>,
        shape: &[usize],
    ) -> Result<Buffer<f32>> {
        let (height, row_len) = (shape[2], shape[3] * x.channels);
        let mut result = Buffer::new(shape[0] * height * row_len)?;
        for_each_row(&mut result, height, row_len, 1, &|image, row, y| {
            let (reach, stride) = (row + geometry.padding[0], geometry.stride[0]);
            let first = (reach + 1).saturating_sub(geometry.kernel[0]).div_ceil(stride);
            let taps_len = geometry.kernel[1] * x.channels;
            let met = (first..x.size[0].min(reach / stride + 1))
                .map(|row| Met {
                    x: x.row(image, row),
                    weights: &weights[(reach - row * stride) * taps_len..][..taps_len],
                })
                .collect::<SmallVec<[_; 4]>>();
            let start = (image * height + row) * row_len;
            let padding = geometry.padding[1];
            self.0(Row { met: &met, width: x.size[1], channels: x.channels, padding, epilogue, start }, y);
            finish_rows(&epilogue, y);
        });
        Ok(result)
    }
}

/// A row of the image, and the row of the kernel through which it adds to a row of outputs.
struct Met<'a> {
    x: &'a [f32],
    weights: &'a [f32],
}

/// What one row of outputs is made of.
#[derive(Clone, Copy)]
struct Row<'a> {
    met: &'a [Met<'a>],
    /// Of the image.
    width: usize,
    channels: usize,
    padding: usize,
    epilogue: Epilogue<'a>,
    /// Where it lies in the result.
    start: usize,
}

impl Row<'_> {
    /// `ODD` is 1 if the padding is odd.
    fn write<const TAPS: usize, const ODD: usize>(self, y: &mut [f32]) {
        let channels = self.channels;
        assert!(y.len().is_multiple_of(channels));
        vectorize!(simd => for (block, y) in y.chunks_mut(PIXELS * channels).enumerate() {
            let column = (block * PIXELS + self.padding) / 2;
            let is_inside = column >= (TAPS - 1 - ODD) / 2 && column + (PIXELS - 1 + ODD) / 2 < self.width;
            let start = self.start + block * PIXELS * channels;
            match is_inside && y.len() == PIXELS * channels && self.epilogue.is_empty() {
                true => self.write_block::<_, TAPS, ODD, true>(simd, column, start, y),
                false => self.write_block::<_, TAPS, ODD, false>(simd, column, start, y),
            }
        });
    }

    /// `column` is the last of the image that adds to the first output. A `WHOLE` block has all its outputs, meets only
    /// columns that exist, and has no epilogue.
    #[inline(always)]
    fn write_block<S: Simd, const TAPS: usize, const ODD: usize, const WHOLE: bool>(
        self,
        simd: S,
        column: usize,
        start: usize,
        y: &mut [f32],
    ) {
        let channels = self.channels;
        for_vectors(
            simd,
            channels,
            #[inline(always)]
            |at| {
                let sums = self.sums::<S, TAPS, ODD, WHOLE>(simd, column, at.clone());
                let finish = (!WHOLE).then(
                    #[inline(always)]
                    || Finish::new(simd, &self.epilogue, at.clone()),
                );
                for (pixel, &sum) in sums.iter().enumerate() {
                    let to = pixel * channels + at.start..pixel * channels + at.end;
                    if WHOLE || to.start < y.len() {
                        let values = match &finish {
                            Some(finish) => finish.apply(sum, start + to.start..start + to.end),
                            None => sum,
                        };
                        // SAFETY: as `write` asserts, `y` has all the channels of an output that starts in it.
                        store(simd, values, unsafe { y.get_unchecked_mut(to) });
                    }
                }
            },
        );
    }

    #[inline(always)]
    fn sums<S: Simd, const TAPS: usize, const ODD: usize, const WHOLE: bool>(
        self,
        simd: S,
        column: usize,
        at: Range<usize>,
    ) -> [S::f32s; PIXELS] {
        let (channels, len) = (self.channels, at.end - at.start);
        let mut sums = [splat(simd, 0.0); PIXELS];
        for met in self.met {
            let (x, weights) = (met.x.as_ptr().wrapping_add(at.start), met.weights.as_ptr().wrapping_add(at.start));
            for tap in 0..TAPS {
                // SAFETY: `weights` has a line of channels for each tap.
                let factor = unsafe { read(simd, weights.add(tap * channels), 0..len) };
                for pair in 0..PIXELS / 2 {
                    let pixel = 2 * pair + (tap + ODD) % 2;
                    // A column to the left of the image wraps past its width.
                    let source = column.wrapping_add_signed(((pixel + ODD) as isize - tap as isize) / 2);
                    if WHOLE || source < self.width {
                        // SAFETY: the column lies in the image's row.
                        let x = unsafe { read(simd, x.add(source * channels), 0..len) };
                        sums[pixel] = x.mul_add(factor, sums[pixel]);
                    }
                }
            }
        }
        sums
    }
}
