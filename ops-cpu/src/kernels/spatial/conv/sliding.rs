//! [Depthwise convolution](super::depthwise) with the usual kernels. Each pixel of a row is loaded once a turn, and
//! serves every tap that meets it.

use std::ops::Range;

use super::depthwise::{self, exchange};
use super::epilogue::{Epilogue, Finish};
use super::sweep::Sweep;
use crate::kernels::spatial::images::Images;
use crate::toolkit::gemm::read;
use crate::toolkit::{CACHE_LINE, Simd, SimdFloat, for_vectors, lanes, load, splat, store};
use crate::toolkit::{prefetch, prefetch_to_write};
use crate::vectorize;

/// The most neighbouring outputs that are summed side by side. With 7 taps they fill AVX2's registers.
const PIXELS: usize = 7;

/// With a stride, the pixels that so many meet would not stay in the nearest cache.
const fn pixels(stride: usize) -> usize {
    PIXELS.div_ceil(stride)
}

/// What the kernel meets for one row of outputs.
#[derive(Clone, Copy)]
pub(super) struct Row<'a> {
    sweep: &'a Sweep,
    /// The rows of the image that the kernel meets, and the kernel's row that meets the first.
    met: &'a [f32],
    rows: usize,
    first_tap: usize,
    width: usize,
    channels: usize,
}

/// The functions for one width and stride of the kernel. Weights and their sums have a line of channels for each tap
/// and turn.
#[derive(Clone, Copy)]
pub(super) struct Kernel {
    /// Takes the weights, and after the epilogue the place of the outputs in the result, and the outputs.
    pub(super) write: fn(Row<'_>, &[f32], Epilogue<'_>, usize, &mut [f32]),
    /// Takes the gradient of the row's outputs, and adds to that of the weights.
    pub(super) pull: fn(Row<'_>, &[f32], &mut [f32]),
}

impl Kernel {
    pub(super) fn of(sweep: &Sweep) -> Option<Self> {
        let [down, across] = sweep.axes;
        if !depthwise::suits(sweep.channels) || down.dilation != 1 || across.dilation != 1 {
            return None;
        }
        match (across.taps.count, across.stride, sweep.channels[0] > 1) {
            (3, 1, false) => Some(Self::new::<3, 1, false>()),
            (3, 2, false) => Some(Self::new::<3, 2, false>()),
            (5, 1, false) => Some(Self::new::<5, 1, false>()),
            (5, 2, false) => Some(Self::new::<5, 2, false>()),
            (7, 1, false) => Some(Self::new::<7, 1, false>()),
            (3, 1, true) => Some(Self::new::<3, 1, true>()),
            (3, 2, true) => Some(Self::new::<3, 2, true>()),
            _ => None,
        }
    }

    /// `GROUPED` is whether a group has several channels, and so several turns.
    fn new<const TAPS: usize, const STRIDE: usize, const GROUPED: bool>() -> Self {
        Self {
            write: |row, weights, epilogue, start, y| row.write::<TAPS, STRIDE, GROUPED>(weights, epilogue, start, y),
            pull: |row, dy, sums| row.pull::<TAPS, STRIDE, GROUPED>(dy, sums),
        }
    }
}

/// One turn of one vector of channels.
#[derive(Clone, Copy)]
struct Turn {
    nth: usize,
    /// How many turns there are.
    count: usize,
    channel: usize,
    len: usize,
}

impl<'a> Row<'a> {
    pub(super) fn new(sweep: &'a Sweep, x: Images<'a>, image: usize, row: usize) -> Self {
        let (down, [height, width]) = (sweep.axes[0], x.size);
        let top = down.position(row, 0);
        let [first, end] = [top, top + down.taps.count as isize].map(|edge| edge.clamp(0, height as isize) as usize);
        let met = &x.data[(image * height + first) * x.row_len()..][..(end - first) * x.row_len()];
        let first_tap = ((first as isize - top).max(0) as usize).min(down.taps.count);
        assert_eq!(x.channels, sweep.groups * sweep.channels[0]);
        Self { sweep, met, rows: end - first, first_tap, width, channels: x.channels }
    }

    fn write<const TAPS: usize, const STRIDE: usize, const GROUPED: bool>(
        self,
        weights: &[f32],
        epilogue: Epilogue<'_>,
        start: usize,
        y: &mut [f32],
    ) {
        let weights = &weights[self.met_taps::<TAPS>()];
        let block_len = pixels(STRIDE) * self.channels;
        assert!(y.len().is_multiple_of(self.channels));
        vectorize!(simd => for (block, y) in y.chunks_mut(block_len).enumerate() {
            let left = self.sweep.axes[1].position(block * pixels(STRIDE), 0);
            let start = start + block * block_len;
            match self.is_inside::<TAPS, STRIDE>(left) && y.len() == block_len && epilogue.residual.is_none() {
                true => self.write_block::<_, TAPS, STRIDE, GROUPED, true>(simd, weights, left, epilogue, start, y),
                false => self.write_block::<_, TAPS, STRIDE, GROUPED, false>(simd, weights, left, epilogue, start, y),
            }
        });
    }

    /// Writes the outputs whose first tap meets column `left`. A `WHOLE` block has all its outputs, inside, and no
    /// residual.
    #[inline(always)]
    fn write_block<S: Simd, const TAPS: usize, const STRIDE: usize, const GROUPED: bool, const WHOLE: bool>(
        self,
        simd: S,
        weights: &[f32],
        left: isize,
        epilogue: Epilogue<'_>,
        start: usize,
        cells: &mut [f32],
    ) {
        let epilogue = if WHOLE { epilogue.residual(None) } else { epilogue };
        let count = if GROUPED { self.sweep.channels[0] } else { 1 };
        for_vectors(
            simd,
            self.channels,
            #[inline(always)]
            |at| {
                let (channel, len) = (at.start, at.end - at.start);
                self.prefetch_next::<_, TAPS, STRIDE>(simd, left, channel);
                let next = cells.as_ptr().wrapping_add(pixels(STRIDE) * (self.channels + channel));
                for_lines(simd, next, pixels(STRIDE), prefetch_to_write);
                let turn = |nth| Turn { nth, count, channel, len };
                let mut totals = self.sums::<_, TAPS, STRIDE, WHOLE>(simd, weights, left, turn(0));
                for nth in 1..count {
                    let sums = self.sums::<_, TAPS, STRIDE, WHOLE>(simd, weights, left, turn(nth));
                    for (total, sum) in totals.iter_mut().zip(sums) {
                        *total += exchange(simd, sum, nth);
                    }
                }
                let finish = Finish::new(simd, &epilogue, at);
                for (pixel, &total) in totals[..pixels(STRIDE)].iter().enumerate() {
                    let to = pixel * self.channels + channel;
                    if WHOLE || to < cells.len() {
                        // SAFETY: as `write` asserts, the cells have all the channels of an output that starts in them.
                        let cells = unsafe { cells.get_unchecked_mut(to..to + len) };
                        store(simd, finish.apply(total, start + to..start + to + len), cells);
                    }
                }
            },
        );
    }

    fn pull<const TAPS: usize, const STRIDE: usize, const GROUPED: bool>(self, dy: &[f32], sums: &mut [f32]) {
        let sums = &mut sums[self.met_taps::<TAPS>()];
        assert!(dy.len().is_multiple_of(self.channels));
        vectorize!(simd => for (block, dy) in dy.chunks(pixels(STRIDE) * self.channels).enumerate() {
            let left = self.sweep.axes[1].position(block * pixels(STRIDE), 0);
            let is_whole = self.is_inside::<TAPS, STRIDE>(left) && dy.len() == pixels(STRIDE) * self.channels;
            let count = if GROUPED { self.sweep.channels[0] } else { 1 };
            for_vectors(simd, self.channels, #[inline(always)] |at| {
                self.prefetch_next::<_, TAPS, STRIDE>(simd, left, at.start);
                for nth in 0..count {
                    let turn = Turn { nth, count, channel: at.start, len: at.end - at.start };
                    match is_whole {
                        true => self.add_products::<_, TAPS, STRIDE, true>(simd, dy, left, turn, sums),
                        false => self.add_products::<_, TAPS, STRIDE, false>(simd, dy, left, turn, sums),
                    }
                }
            });
        });
    }

    /// The part of the weights, or of their sums, for the rows that are met.
    fn met_taps<const TAPS: usize>(self) -> Range<usize> {
        let row_len = TAPS * self.sweep.channels[0] * self.channels;
        self.first_tap * row_len..(self.first_tap + self.rows) * row_len
    }

    /// Where a turn starts in that part, for a tap that is counted from the first row that is met.
    #[inline(always)]
    fn weight_offset(self, tap: usize, turn: Turn) -> usize {
        (tap * turn.count + turn.nth) * self.channels + turn.channel
    }

    /// Whether the outputs whose first tap meets column `left` meet no padding to their sides.
    #[inline(always)]
    fn is_inside<const TAPS: usize, const STRIDE: usize>(self, left: isize) -> bool {
        left >= 0 && left as usize + (pixels(STRIDE) - 1) * STRIDE + TAPS <= self.width
    }

    /// Asks for a part of the next block, in the rows that no earlier output has met.
    #[inline(always)]
    fn prefetch_next<S: Simd, const TAPS: usize, const STRIDE: usize>(self, simd: S, left: isize, channel: usize) {
        // With a stride the processor does better by itself.
        if STRIDE > 1 {
            return;
        }
        let next_column = (left + (PIXELS - 1 + TAPS) as isize).max(0) as usize;
        for row in self.rows.saturating_sub(self.sweep.axes[0].stride)..self.rows {
            let first = (row * self.width + next_column) * self.channels + channel * PIXELS;
            for_lines(simd, self.met.as_ptr().wrapping_add(first), PIXELS, prefetch);
        }
    }

    /// A turn of the outputs whose first tap meets column `left`. `weights` has the taps of the rows that are met.
    #[inline(always)]
    fn sums<S: Simd, const TAPS: usize, const STRIDE: usize, const INSIDE: bool>(
        self,
        simd: S,
        weights: &[f32],
        left: isize,
        turn: Turn,
    ) -> [S::f32s; PIXELS] {
        let mut sums = [splat(simd, 0.0); PIXELS];
        for row in 0..self.rows {
            let mut factors = [splat(simd, 0.0); TAPS];
            for (tap, factor) in factors.iter_mut().enumerate() {
                let first = self.weight_offset(row * TAPS + tap, turn);
                // SAFETY: `weights` has a line of channels for each tap and turn of these rows.
                *factor = unsafe { read(simd, weights.as_ptr().add(first), 0..turn.len) };
            }
            self.meet::<S, TAPS, STRIDE, INSIDE>(
                simd,
                row,
                left,
                turn,
                #[inline(always)]
                |output, tap, x| sums[output] = x.mul_add(factors[tap], sums[output]),
            );
        }
        sums
    }

    /// Adds what a block of `dy` gives to the `sums` of the rows that are met. A `WHOLE` one has all its outputs, inside.
    #[inline(always)]
    fn add_products<S: Simd, const TAPS: usize, const STRIDE: usize, const WHOLE: bool>(
        self,
        simd: S,
        dy: &[f32],
        left: isize,
        turn: Turn,
        sums: &mut [f32],
    ) {
        let channels = self.channels;
        let is_there = |output: usize| WHOLE || output * channels < dy.len();
        let mut pulls = [splat(simd, 0.0); PIXELS];
        for (output, pull) in pulls[..pixels(STRIDE)].iter_mut().enumerate() {
            if is_there(output) {
                // SAFETY: `dy` has whole pixels, and this one starts in it.
                let dy = unsafe { read(simd, dy.as_ptr().add(output * channels + turn.channel), 0..turn.len) };
                *pull = exchange(simd, dy, turn.nth);
            }
        }
        for row in 0..self.rows {
            let mut terms = [splat(simd, 0.0); TAPS];
            self.meet::<S, TAPS, STRIDE, WHOLE>(
                simd,
                row,
                left,
                turn,
                #[inline(always)]
                |output, tap, x| {
                    // Zero times an infinite pixel that no output meets would be NaN.
                    if is_there(output) {
                        terms[tap] = x.mul_add(pulls[output], terms[tap]);
                    }
                },
            );
            for (tap, term) in terms.into_iter().enumerate() {
                let first = self.weight_offset(row * TAPS + tap, turn);
                // SAFETY: `sums` has a line of channels for each tap and turn of these rows.
                let sums = unsafe { sums.get_unchecked_mut(first..first + turn.len) };
                store(simd, load(simd, sums, 0.0) + term, sums);
            }
        }
    }

    /// Calls `visit` with each output of a block, each of its taps in one of the met rows, and the pixel that this meets.
    #[inline(always)]
    fn meet<S: Simd, const TAPS: usize, const STRIDE: usize, const INSIDE: bool>(
        self,
        simd: S,
        row: usize,
        left: isize,
        turn: Turn,
        mut visit: impl FnMut(usize, usize, S::f32s),
    ) {
        let (channels, Turn { channel, len, .. }) = (self.channels, turn);
        // A column to the left of the image wraps past its width.
        let corner = (row * self.width).wrapping_add_signed(left).wrapping_mul(channels).wrapping_add(channel);
        // The compiler keeps the sums in registers only if every position is a constant.
        macro_rules! columns {
            ($($column:literal)*) => {$(
                let is_met = const { $column < (pixels(STRIDE) - 1) * STRIDE + TAPS };
                if is_met && (INSIDE || (left as usize).wrapping_add($column) < self.width) {
                    let first = corner.wrapping_add(channels.wrapping_mul($column));
                    // SAFETY: the column lies in the image, and `met` has this whole row.
                    let x = unsafe { read(simd, self.met.as_ptr().add(first), 0..len) };
                    for output in 0..pixels(STRIDE) {
                        let tap = usize::wrapping_sub($column, output * STRIDE);
                        if tap < TAPS {
                            visit(output, tap, x);
                        }
                    }
                }
            )*};
        }
        const { assert!((pixels(STRIDE) - 1) * STRIDE + TAPS <= 13) };
        columns!(0 1 2 3 4 5 6 7 8 9 10 11 12);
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
