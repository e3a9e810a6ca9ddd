//! Convolution in groups too small to fill a vector, down to one channel each. It reads the image where it lies.
//!
//! A vector holds several whole groups. In turn `t`, each input channel `c` serves the output `c ^ t` of its group, so
//! a turn is a depthwise convolution whose sums change lanes once, at the end.

use sinew_ops_core::{Result, Tensor};
use smallvec::SmallVec;

use super::epilogue::{Epilogue, Finish, finish_rows};
use super::filter::Filter;
use super::sliding::{Kernel, Row};
use super::sweep::Sweep;
use crate::kernels::spatial::images::{Images, for_each_row};
use crate::toolkit::{Buffer, Bytes, Isa, Simd, SimdBase, SimdFloat, for_each_chunk, for_vectors, lanes, load};
use crate::toolkit::{rows_per_task, splat, store};
use crate::vectorize;

/// How many neighbouring pixels are summed side by side, to hide the latency of each sum.
const PIXELS: usize = 7;

/// Whether groups with these inputs and outputs are computed here. The baseline may have no fast shuffle.
pub(super) fn suits([inputs, outputs]: [usize; 2]) -> bool {
    let lanes = Isa::current().lanes();
    inputs == outputs && (inputs == 1 || (inputs.is_power_of_two() && inputs < lanes && lanes > 4))
}

/// A line of input channels for each tap and turn.
pub(super) fn prepare(sweep: &Sweep, filter: &Filter) -> Result<Buffer<f32>> {
    let size = sweep.channels[0];
    let lines = filter.lines(0..size)?;
    let line = lines.reader()?;
    let channels = sweep.groups * size;
    let mut weights = Buffer::new(sweep.tap_count() * size * channels)?;
    for (nth, turns) in weights.chunks_exact_mut(size * channels).enumerate() {
        let tap = sweep.tap(nth);
        if size == 1 {
            turns.copy_from_slice(line(0, 0, tap));
            continue;
        }
        for (group, input) in (0..sweep.groups).flat_map(|group| (0..size).map(move |input| (group, input))) {
            for (output, &weight) in line(group, input, tap).iter().enumerate() {
                turns[(input ^ output) * channels + group * size + input] = weight;
            }
        }
    }
    Ok(weights)
}

/// Moves each lane `c` to `c ^ turn`. Only AVX-512 has groups of more than 16 bytes.
#[inline(always)]
pub(super) fn exchange<S: Simd>(simd: S, vector: S::f32s, turn: usize) -> S::f32s {
    let (bytes, reach) = (vector.bitcast::<S::u8s>(), if lanes::<S>() == 16 { 64 } else { 16 });
    let order = S::u8s::from_fn(simd, |byte| (byte % reach) as u8) ^ (4 * turn as u8);
    match turn {
        0 => vector,
        _ if reach == 64 => bytes.swizzle_dyn(order).bitcast(),
        _ => bytes.swizzle_dyn_within_blocks(order).bitcast(),
    }
}

/// What one tap meets along a row of outputs.
struct Tap<'a> {
    /// The row of the image, which is empty for one of padding.
    row: &'a [f32],
    /// Where the first output's pixel starts in the row.
    start: isize,
}

impl<'a> Tap<'a> {
    fn list(sweep: &Sweep, x: Images<'a>, image: usize, row: usize) -> SmallVec<[Self; 49]> {
        let ([down, across], mut taps) = (&sweep.axes, SmallVec::new());
        for row in (0..down.taps.count).map(|i| x.row_or_empty(image, down.position(row, i))) {
            taps.extend(
                (0..across.taps.count).map(|j| Self { row, start: across.position(0, j) * x.channels as isize }),
            );
        }
        taps
    }

    /// Calls `visit` with each of `count` pixels that isn't padding, and with `len` of its channels. They lie `step`
    /// apart, from `offset` past the first output's pixel.
    #[inline(always)]
    fn meet<S: Simd>(&self, simd: S, [offset, step, len, count]: [usize; 4], mut visit: impl FnMut(usize, S::f32s)) {
        // A negative start wraps past every row's end.
        let cells = |offset: usize, len: usize| self.row.get((self.start as usize).wrapping_add(offset)..)?.get(..len);
        if let Some(all) = cells(offset, (PIXELS - 1) * step + len).filter(|_| count == PIXELS) {
            for pixel in 0..PIXELS {
                // SAFETY: `all` ends with the last pixel's channels.
                visit(pixel, load(simd, unsafe { all.get_unchecked(pixel * step..pixel * step + len) }, 0.0));
            }
        } else if !self.row.is_empty() {
            for pixel in 0..PIXELS {
                if let Some(cells) = cells(offset + pixel * step, len).filter(|_| pixel < count) {
                    visit(pixel, load(simd, cells, 0.0));
                }
            }
        }
    }
}

pub(super) fn forward(sweep: &Sweep, x: Images<'_>, weights: &[f32], epilogue: Epilogue<'_>, y: &mut [f32]) {
    let [down, across] = sweep.axes;
    let row_len = across.outputs * x.channels;
    let sliding = Kernel::of(sweep);
    for_each_row(y, down.outputs, row_len, sweep.tap_count() * sweep.channels[0] / 4, &|image, row, y| {
        let start = (image * down.outputs + row) * row_len;
        if let Some(Kernel { write, .. }) = sliding {
            write(Row::new(sweep, x, image, row), weights, epilogue, start, y);
            return finish_rows(&epilogue, y);
        }
        let taps = Tap::list(sweep, x, image, row);
        vectorize!(simd => convolve(simd, sweep, &taps, weights, epilogue, start, y));
        finish_rows(&epilogue, y);
    });
}

/// Writes the row of outputs that lies at `start` in the result.
#[inline(always)]
fn convolve<S: Simd>(
    simd: S,
    sweep: &Sweep,
    taps: &[Tap<'_>],
    weights: &[f32],
    epilogue: Epilogue<'_>,
    start: usize,
    y: &mut [f32],
) {
    let (across, size, zero) = (sweep.axes[1], sweep.channels[0], splat(simd, 0.0));
    let (channels, step) = (sweep.groups * size, across.stride * sweep.groups * size);
    for first in (0..across.outputs).step_by(PIXELS) {
        for_vectors(
            simd,
            channels,
            #[inline(always)]
            |at| {
                let (len, mut totals) = (at.len(), [zero; PIXELS]);
                for turn in 0..size {
                    let mut sums = [zero; PIXELS];
                    for (nth, tap) in taps.iter().enumerate() {
                        let factor = load(simd, &weights[(nth * size + turn) * channels + at.start..][..len], 0.0);
                        tap.meet(
                            simd,
                            [first * step + at.start, step, len, PIXELS],
                            #[inline(always)]
                            |pixel, x| sums[pixel] = x.mul_add(factor, sums[pixel]),
                        );
                    }
                    for (total, sum) in totals.iter_mut().zip(sums) {
                        *total += exchange(simd, sum, turn);
                    }
                }
                let finish = Finish::new(simd, &epilogue, at.clone());
                for (pixel, &total) in totals.iter().enumerate() {
                    let to = (first + pixel) * channels + at.start;
                    if let Some(cells) = y.get_mut(to..to + len) {
                        store(simd, finish.apply(total, start + to..start + to + len), cells);
                    }
                }
            },
        );
    }
}

/// The gradient, with a row for each tap and input of a group, and a column for each output channel.
pub(super) fn weight_gradient(sweep: &Sweep, x: Images<'_>, dy: Images<'_>) -> Result<Tensor> {
    let (size, channels, rows) = (sweep.channels[0], x.channels, dy.count * dy.size[0]);
    let (len, band) = (sweep.tap_count() * size * channels, rows_per_task(dy.row_len()).max(rows.div_ceil(64)).max(4));
    let mut sums = Buffer::new(rows.div_ceil(band) * len)?;
    for_each_chunk(&mut sums, len, |start, sums| {
        sums.fill(0.0);
        for index in start / len * band..rows.min((start / len + 1) * band) {
            let (image, row) = (index / dy.size[0], index % dy.size[0]);
            let dy = dy.row(image, row);
            if let Some(Kernel { pull, .. }) = Kernel::of(sweep) {
                pull(Row::new(sweep, x, image, row), dy, sums);
                continue;
            }
            let taps = Tap::list(sweep, x, image, row);
            vectorize!(simd => pull(simd, sweep, &taps, dy, sums));
        }
    });
    let by_turn = sums.into_tensor([rows.div_ceil(band), len])?.sum(0)?;
    if size == 1 {
        return Ok(by_turn);
    }
    let mut gradient = Buffer::new(len)?;
    for (turns, inputs) in
        by_turn.as_slice::<f32>()?.chunks_exact(size * channels).zip(gradient.chunks_exact_mut(size * channels))
    {
        for (turn, line) in turns.chunks_exact(channels).enumerate() {
            for (channel, &sum) in line.iter().enumerate() {
                inputs[(channel & (size - 1)) * channels + (channel ^ turn)] = sum;
            }
        }
    }
    gradient.into_tensor([len])
}

/// Adds what a row of `dy` gives to `sums`, which has a line of input channels for each tap and turn.
#[inline(always)]
fn pull<S: Simd>(simd: S, sweep: &Sweep, taps: &[Tap<'_>], dy: &[f32], sums: &mut [f32]) {
    let (across, size, zero) = (sweep.axes[1], sweep.channels[0], splat(simd, 0.0));
    let (channels, step) = (sweep.groups * size, across.stride * sweep.groups * size);
    for first in (0..across.outputs).step_by(PIXELS) {
        let count = PIXELS.min(across.outputs - first);
        for_vectors(
            simd,
            channels,
            #[inline(always)]
            |at| {
                let len = at.len();
                for turn in 0..size {
                    let mut pulls = [zero; PIXELS];
                    for (pixel, pull) in pulls.iter_mut().enumerate() {
                        let from = (first + pixel.min(count - 1)) * channels + at.start;
                        *pull = exchange(simd, load(simd, &dy[from..][..len], 0.0), turn);
                    }
                    for (nth, tap) in taps.iter().enumerate() {
                        let mut term = zero;
                        tap.meet(
                            simd,
                            [first * step + at.start, step, len, count],
                            #[inline(always)]
                            |pixel, x| term = x.mul_add(pulls[pixel], term),
                        );
                        let sums = &mut sums[(nth * size + turn) * channels + at.start..][..len];
                        store(simd, load(simd, sums, 0.0) + term, sums);
                    }
                }
            },
        );
    }
}
