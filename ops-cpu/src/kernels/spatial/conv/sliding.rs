//! Depthwise convolution with the usual kernels. Each pixel of a row is loaded once, and serves every tap that meets it.

use super::epilogue::{Epilogue, Finish};
use super::sweep::Sweep;
use crate::kernels::spatial::images::Images;
use crate::toolkit::gemm::read;
use crate::toolkit::{CACHE_LINE, Simd, SimdFloat, for_vectors, lanes, load, splat, store};
use crate::toolkit::{prefetch, prefetch_to_write};
use crate::vectorize;

/// How many neighbouring outputs are summed side by side. With 7 taps they fill AVX2's registers.
const PIXELS: usize = 7;

/// What the kernel meets for one row of outputs.
pub(super) struct Row<'a> {
    sweep: &'a Sweep,
    /// The rows of the image that the kernel meets, and the kernel's row that meets the first.
    met: &'a [f32],
    rows: usize,
    first_tap: usize,
    width: usize,
}

/// Where a row's outputs go.
pub(super) struct Outputs<'a> {
    pub(super) cells: &'a mut [f32],
    /// Where `cells` lie in the result.
    pub(super) start: usize,
    /// The distance between outputs, which is more than their channels for a phase of a transposed convolution.
    pub(super) pitch: usize,
}

/// The functions for one width and stride of the kernel. Weights and their sums have a line of channels for each tap.
#[derive(Clone, Copy)]
pub(super) struct Kernel {
    /// Takes the weights.
    pub(super) write: fn(&Row<'_>, &[f32], Epilogue<'_>, Outputs<'_>),
    /// Takes the gradient of the row's outputs, and adds to that of the weights.
    pub(super) pull: fn(&Row<'_>, &[f32], &mut [f32]),
}

impl Kernel {
    pub(super) fn of(sweep: &Sweep) -> Option<Self> {
        let [down, across] = sweep.axes;
        if sweep.channels != [1, 1] || down.dilation != 1 || across.dilation != 1 {
            return None;
        }
        match (across.taps.count, across.stride) {
            (1, 1) => Some(Self::new::<1, 1>()),
            (2, 1) => Some(Self::new::<2, 1>()),
            (3, 1) => Some(Self::new::<3, 1>()),
            (3, 2) => Some(Self::new::<3, 2>()),
            (5, 1) => Some(Self::new::<5, 1>()),
            (5, 2) => Some(Self::new::<5, 2>()),
            (7, 1) => Some(Self::new::<7, 1>()),
            _ => None,
        }
    }

    fn new<const TAPS: usize, const STRIDE: usize>() -> Self {
        Self {
            write: |row, weights, epilogue, y| row.write::<TAPS, STRIDE>(weights, epilogue, y),
            pull: |row, dy, sums| row.pull::<TAPS, STRIDE>(dy, sums),
        }
    }
}

impl<'a> Row<'a> {
    pub(super) fn new(sweep: &'a Sweep, x: Images<'a>, image: usize, row: usize) -> Self {
        let (down, [height, width]) = (sweep.axes[0], x.size);
        let top = down.position(row, 0);
        let [first, end] = [top, top + down.taps.count as isize].map(|edge| edge.clamp(0, height as isize) as usize);
        let met = &x.data[(image * height + first) * x.row_len()..][..(end - first) * x.row_len()];
        let first_tap = ((first as isize - top).max(0) as usize).min(down.taps.count);
        assert_eq!(x.channels, sweep.groups);
        Self { sweep, met, rows: end - first, first_tap, width }
    }

    fn write<const TAPS: usize, const STRIDE: usize>(&self, weights: &[f32], epilogue: Epilogue<'_>, y: Outputs<'_>) {
        let (channels, pitch) = (self.sweep.groups, y.pitch);
        let weights = &weights[self.first_tap * TAPS * channels..][..self.rows * TAPS * channels];
        assert!(pitch >= channels && (y.cells.len() - 1) % pitch >= channels - 1);
        vectorize!(simd => for (block, cells) in y.cells.chunks_mut(PIXELS * pitch).enumerate() {
            let left = self.sweep.axes[1].position(block * PIXELS, 0);
            let is_inside = self.is_inside::<TAPS, STRIDE>(left);
            let start = y.start + block * PIXELS * pitch;
            for_vectors(simd, channels, #[inline(always)] |at| {
                let (channel, len) = (at.start, at.end - at.start);
                self.prefetch_next::<_, TAPS, STRIDE>(simd, left, channel);
                if pitch == channels {
                    for_lines(simd, cells.as_ptr().wrapping_add(PIXELS * (channels + channel)), PIXELS, prefetch_to_write);
                }
                let sums = match is_inside {
                    true => self.sums::<_, TAPS, STRIDE, true>(simd, weights, left, [channel, len]),
                    false => self.sums::<_, TAPS, STRIDE, false>(simd, weights, left, [channel, len]),
                };
                let finish = Finish::new(simd, &epilogue, at);
                for (pixel, &sum) in sums.iter().enumerate() {
                    let to = pixel * pitch + channel;
                    if to < cells.len() {
                        // SAFETY: as asserted, the cells have all the channels of an output that starts in them.
                        let cells = unsafe { cells.get_unchecked_mut(to..to + len) };
                        store(simd, finish.apply(sum, start + to..start + to + len), cells);
                    }
                }
            });
        });
    }

    fn pull<const TAPS: usize, const STRIDE: usize>(&self, dy: &[f32], sums: &mut [f32]) {
        let channels = self.sweep.groups;
        let sums = &mut sums[self.first_tap * TAPS * channels..][..self.rows * TAPS * channels];
        assert!(dy.len().is_multiple_of(channels));
        vectorize!(simd => for (block, dy) in dy.chunks(PIXELS * channels).enumerate() {
            let left = self.sweep.axes[1].position(block * PIXELS, 0);
            let is_whole = self.is_inside::<TAPS, STRIDE>(left) && dy.len() == PIXELS * channels;
            for_vectors(simd, channels, #[inline(always)] |at| {
                let (channel, len) = (at.start, at.end - at.start);
                self.prefetch_next::<_, TAPS, STRIDE>(simd, left, channel);
                match is_whole {
                    true => self.add_products::<_, TAPS, STRIDE, true>(simd, dy, left, [channel, len], sums),
                    false => self.add_products::<_, TAPS, STRIDE, false>(simd, dy, left, [channel, len], sums),
                }
            });
        });
    }

    /// Whether the outputs whose first tap meets column `left` meet no padding to their sides.
    #[inline(always)]
    fn is_inside<const TAPS: usize, const STRIDE: usize>(&self, left: isize) -> bool {
        left >= 0 && left as usize + (PIXELS - 1) * STRIDE + TAPS <= self.width
    }

    /// Asks for a part of the next block, in the rows that no earlier output has met.
    #[inline(always)]
    fn prefetch_next<S: Simd, const TAPS: usize, const STRIDE: usize>(&self, simd: S, left: isize, channel: usize) {
        let next_column = (left + ((PIXELS - 1) * STRIDE + TAPS) as isize).max(0) as usize;
        for row in self.rows.saturating_sub(self.sweep.axes[0].stride)..self.rows {
            let first = (row * self.width + next_column) * self.sweep.groups + channel * PIXELS * STRIDE;
            for_lines(simd, self.met.as_ptr().wrapping_add(first), PIXELS * STRIDE, prefetch);
        }
    }

    /// `len` channels of the outputs whose first tap meets column `left`. `weights` has the taps of the rows that are met.
    #[inline(always)]
    fn sums<S: Simd, const TAPS: usize, const STRIDE: usize, const INSIDE: bool>(
        &self,
        simd: S,
        weights: &[f32],
        left: isize,
        [channel, len]: [usize; 2],
    ) -> [S::f32s; PIXELS] {
        let mut sums = [splat(simd, 0.0); PIXELS];
        for row in 0..self.rows {
            let mut factors = [splat(simd, 0.0); TAPS];
            for (tap, factor) in factors.iter_mut().enumerate() {
                let first = (row * TAPS + tap) * self.sweep.groups + channel;
                // SAFETY: `weights` has a line of channels for each tap of these rows.
                *factor = unsafe { read(simd, weights.as_ptr().add(first), 0..len) };
            }
            self.meet::<S, TAPS, STRIDE, INSIDE>(
                simd,
                row,
                left,
                [channel, len],
                #[inline(always)]
                |output, tap, x| sums[output] = x.mul_add(factors[tap], sums[output]),
            );
        }
        sums
    }

    /// Adds what a block of `dy` gives to the `sums` of the rows that are met. A `WHOLE` one has all its outputs, inside.
    #[inline(always)]
    fn add_products<S: Simd, const TAPS: usize, const STRIDE: usize, const WHOLE: bool>(
        &self,
        simd: S,
        dy: &[f32],
        left: isize,
        [channel, len]: [usize; 2],
        sums: &mut [f32],
    ) {
        let channels = self.sweep.groups;
        let is_there = |output: usize| WHOLE || output * channels < dy.len();
        let mut pulls = [splat(simd, 0.0); PIXELS];
        for (output, pull) in pulls.iter_mut().enumerate() {
            if is_there(output) {
                // SAFETY: `dy` has whole pixels, and this one starts in it.
                *pull = unsafe { read(simd, dy.as_ptr().add(output * channels + channel), 0..len) };
            }
        }
        for row in 0..self.rows {
            let mut terms = [splat(simd, 0.0); TAPS];
            self.meet::<S, TAPS, STRIDE, WHOLE>(
                simd,
                row,
                left,
                [channel, len],
                #[inline(always)]
                |output, tap, x| {
                    // Zero times an infinite pixel that no output meets would be NaN.
                    if is_there(output) {
                        terms[tap] = x.mul_add(pulls[output], terms[tap]);
                    }
                },
            );
            for (tap, term) in terms.into_iter().enumerate() {
                let first = (row * TAPS + tap) * channels + channel;
                // SAFETY: `sums` has a line of channels for each tap of these rows.
                let sums = unsafe { sums.get_unchecked_mut(first..first + len) };
                store(simd, load(simd, sums, 0.0) + term, sums);
            }
        }
    }

    /// Calls `visit` with each output of a block, each of its taps in one of the met rows, and the pixel that this meets.
    #[inline(always)]
    fn meet<S: Simd, const TAPS: usize, const STRIDE: usize, const INSIDE: bool>(
        &self,
        simd: S,
        row: usize,
        left: isize,
        [channel, len]: [usize; 2],
        mut visit: impl FnMut(usize, usize, S::f32s),
    ) {
        let channels = self.sweep.groups;
        // A column to the left of the image wraps past its width.
        let corner = (row * self.width).wrapping_add_signed(left).wrapping_mul(channels).wrapping_add(channel);
        // The compiler keeps the sums in registers only if every position is a constant.
        macro_rules! columns {
            ($($column:literal)*) => {$(
                let is_met = const { $column < (PIXELS - 1) * STRIDE + TAPS };
                if is_met && (INSIDE || (left as usize).wrapping_add($column) < self.width) {
                    let first = corner.wrapping_add(channels.wrapping_mul($column));
                    // SAFETY: the column lies in the image, and `met` has this whole row.
                    let x = unsafe { read(simd, self.met.as_ptr().add(first), 0..len) };
                    for output in 0..PIXELS {
                        let tap = usize::wrapping_sub($column, output * STRIDE);
                        if tap < TAPS {
                            visit(output, tap, x);
                        }
                    }
                }
            )*};
        }
        const { assert!((PIXELS - 1) * STRIDE + TAPS <= 17) };
        columns!(0 1 2 3 4 5 6 7 8 9 10 11 12 13 14 15 16);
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
