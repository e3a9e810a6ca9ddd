//! Convolution in groups too small to fill a vector, down to one channel each. A vector holds several whole groups,
//! and each input of a group is spread over that group's lanes in turn. The image is read where it lies.

use sinew_ops_core::{Result, Tensor};
use smallvec::SmallVec;

use super::epilogue::Epilogue;
use super::filter::Filter;
use super::sweep::Sweep;
use crate::kernels::spatial::images::{Images, for_each_row};
use crate::toolkit::{Buffer, Bytes, Isa, Simd, SimdBase, SimdFloat, for_vectors, lanes, load, rows_per_task, splat};
use crate::toolkit::{for_each_chunk, store};
use crate::vectorize;

/// How many neighbouring pixels are summed side by side, to hide the latency of each sum.
const PIXELS: usize = 7;

const MAX_GROUP: usize = 8;

/// Whether groups with these inputs and outputs are computed here. The baseline may have no fast shuffle.
pub(super) fn suits([inputs, outputs]: [usize; 2]) -> bool {
    let lanes = Isa::current().lanes();
    inputs == outputs && (inputs == 1 || (inputs.is_power_of_two() && inputs < lanes && lanes > 4))
}

/// A line of channels for each tap and input of a group.
pub(super) fn prepare(sweep: &Sweep, filter: &Filter) -> Result<Buffer<f32>> {
    let (line, size) = (filter.lines()?, sweep.channels[0]);
    let (channels, line_len) = (sweep.groups * size, line(0, 0, sweep.tap(0)).len());
    let mut weights = Buffer::new(sweep.tap_count() * size * channels)?;
    for (nth, weights) in weights.chunks_exact_mut(channels).enumerate() {
        let tap = sweep.tap(nth / size);
        for (group, weights) in weights.chunks_exact_mut(line_len).enumerate() {
            weights.copy_from_slice(line(group, nth % size, tap));
        }
    }
    Ok(weights)
}

/// For each input of a group, the shuffle that gives it to all of the group's lanes.
#[inline(always)]
fn shuffles<S: Simd, const GROUPED: bool>(simd: S, size: usize) -> [S::u8s; MAX_GROUP] {
    let (mut shuffles, reach) = ([S::u8s::splat(simd, 0); MAX_GROUP], if lanes::<S>() == 16 { 64 } else { 16 });
    for (input, shuffle) in shuffles.iter_mut().enumerate().take(if GROUPED { size } else { 0 }) {
        *shuffle = S::u8s::from_fn(simd, |byte| ((byte & !(4 * size - 1) | (4 * input) | (byte % 4)) % reach) as u8);
    }
    shuffles
}

#[inline(always)]
fn spread<S: Simd, const GROUPED: bool>(simd: S, cells: &[f32], shuffle: S::u8s) -> S::f32s {
    let vector = load(simd, cells, 0.0);
    match (GROUPED, lanes::<S>()) {
        (false, _) => vector,
        (true, 16) => vector.bitcast::<S::u8s>().swizzle_dyn(shuffle).bitcast(),
        (true, _) => vector.bitcast::<S::u8s>().swizzle_dyn_within_blocks(shuffle).bitcast(),
    }
}

/// What one tap and one input of each group meet along a row of outputs.
#[derive(Clone, Copy)]
struct Term<'a> {
    /// The row of the image, which is empty for one of padding.
    row: &'a [f32],
    /// Where the first output's pixel starts in the row.
    start: isize,
    input: usize,
}

impl<'a> Term<'a> {
    /// The terms of a row of outputs, in the order of the weight's lines.
    fn list(sweep: &Sweep, x: Images<'a>, image: usize, row: usize) -> SmallVec<[Self; 64]> {
        let ([down, across], mut terms) = (&sweep.axes, SmallVec::new());
        for row in (0..down.taps.count).map(|i| x.row_or_empty(image, down.position(row, i))) {
            for start in (0..across.taps.count).map(|j| across.position(0, j) * x.channels as isize) {
                (0..sweep.channels[0]).for_each(|input| terms.push(Self { row, start, input }));
            }
        }
        terms
    }

    /// The `len` elements that lie `offset` past the first pixel's, unless any is padding.
    #[inline(always)]
    fn cells(&self, offset: usize, len: usize) -> Option<&'a [f32]> {
        // A negative start wraps past every row's end.
        self.row.get((self.start as usize).wrapping_add(offset)..)?.get(..len)
    }
}

pub(super) fn forward(sweep: &Sweep, x: Images<'_>, weights: &[f32], epilogue: Epilogue<'_>, y: &mut [f32]) {
    let ([down, across], size) = (sweep.axes, sweep.channels[0]);
    let row_len = across.outputs * x.channels;
    for_each_row(y, down.outputs, row_len, sweep.tap_count() * size / 4, &|image, row, y| {
        let (terms, start) = (Term::list(sweep, x, image, row), (image * down.outputs + row) * row_len);
        match size {
            1 => vectorize!(simd => convolve::<_, false>(simd, sweep, &terms, weights, epilogue, start, y)),
            _ => vectorize!(simd => convolve::<_, true>(simd, sweep, &terms, weights, epilogue, start, y)),
        }
    });
}

/// Writes the row of outputs that lies at `start` in the result.
#[inline(always)]
fn convolve<S: Simd, const GROUPED: bool>(
    simd: S,
    sweep: &Sweep,
    terms: &[Term<'_>],
    weights: &[f32],
    epilogue: Epilogue<'_>,
    start: usize,
    y: &mut [f32],
) {
    let (across, channels) = (sweep.axes[1], sweep.groups * sweep.channels[0]);
    let (step, shuffles) = (across.stride * channels, shuffles::<S, GROUPED>(simd, sweep.channels[0]));
    for first in (0..across.outputs).step_by(PIXELS) {
        for_vectors(
            simd,
            channels,
            #[inline(always)]
            |at| {
                let (offset, len, mut sums) = (first * step + at.start, at.len(), [splat(simd, 0.0); PIXELS]);
                for (nth, term) in terms.iter().enumerate() {
                    let weight = load(simd, &weights[nth * channels + at.start..][..len], 0.0);
                    let shuffle = shuffles[term.input % MAX_GROUP];
                    if let Some(all) = term.cells(offset, (PIXELS - 1) * step + len) {
                        for (pixel, sum) in sums.iter_mut().enumerate() {
                            // SAFETY: `all` ends with the last pixel's cells.
                            let cells = unsafe { all.get_unchecked(pixel * step..pixel * step + len) };
                            *sum = spread::<S, GROUPED>(simd, cells, shuffle).mul_add(weight, *sum);
                        }
                    } else if !term.row.is_empty() {
                        for (pixel, sum) in sums.iter_mut().enumerate() {
                            if let Some(cells) = term.cells(offset + pixel * step, len) {
                                *sum = spread::<S, GROUPED>(simd, cells, shuffle).mul_add(weight, *sum);
                            }
                        }
                    }
                }
                let finish = epilogue.at(simd, at.clone());
                for (pixel, &sum) in sums.iter().enumerate() {
                    let to = (first + pixel) * channels + at.start;
                    if let Some(cells) = y.get_mut(to..to + len) {
                        store(simd, finish.apply(sum, start + to..start + to + len), cells);
                    }
                }
            },
        );
    }
}

/// The gradient, with a row for each tap and input of a group, and a column for each channel.
pub(super) fn weight_gradient(sweep: &Sweep, x: Images<'_>, dy: Images<'_>) -> Result<Tensor> {
    let (len, rows) = (sweep.tap_count() * sweep.channels[0] * x.channels, dy.count * dy.size[0]);
    let band = rows_per_task(dy.row_len()).max(rows.div_ceil(64)).max(4);
    let mut sums = Buffer::new(rows.div_ceil(band) * len)?;
    for_each_chunk(&mut sums, len, |start, sums| {
        sums.fill(0.0);
        for index in start / len * band..rows.min((start / len + 1) * band) {
            let (image, row) = (index / dy.size[0], index % dy.size[0]);
            let (terms, dy) = (Term::list(sweep, x, image, row), dy.row(image, row));
            match sweep.channels[0] {
                1 => vectorize!(simd => pull::<_, false>(simd, sweep, &terms, dy, sums)),
                _ => vectorize!(simd => pull::<_, true>(simd, sweep, &terms, dy, sums)),
            }
        }
    });
    sums.into_tensor([rows.div_ceil(band), len])?.sum(0)
}

/// Adds to `sums` what a row of `dy` gives.
#[inline(always)]
fn pull<S: Simd, const GROUPED: bool>(simd: S, sweep: &Sweep, terms: &[Term<'_>], dy: &[f32], sums: &mut [f32]) {
    let (across, channels) = (sweep.axes[1], sweep.groups * sweep.channels[0]);
    let (step, shuffles) = (across.stride * channels, shuffles::<S, GROUPED>(simd, sweep.channels[0]));
    for first in (0..across.outputs).step_by(PIXELS) {
        let count = PIXELS.min(across.outputs - first);
        for_vectors(
            simd,
            channels,
            #[inline(always)]
            |at| {
                let (offset, len, mut pulls) = (first * step + at.start, at.len(), [splat(simd, 0.0); PIXELS]);
                for (pixel, pull) in pulls.iter_mut().enumerate() {
                    if pixel < count {
                        *pull = load(simd, &dy[(first + pixel) * channels + at.start..][..len], 0.0);
                    }
                }
                for (nth, term) in terms.iter().enumerate() {
                    let (sums, shuffle) =
                        (&mut sums[nth * channels + at.start..][..len], shuffles[term.input % MAX_GROUP]);
                    let mut sum = splat(simd, 0.0);
                    if let Some(all) = term.cells(offset, (PIXELS - 1) * step + len).filter(|_| count == PIXELS) {
                        for (pixel, &pull) in pulls.iter().enumerate() {
                            // SAFETY: `all` ends with the last pixel's cells.
                            let cells = unsafe { all.get_unchecked(pixel * step..pixel * step + len) };
                            sum = spread::<S, GROUPED>(simd, cells, shuffle).mul_add(pull, sum);
                        }
                    } else if !term.row.is_empty() {
                        for (pixel, &pull) in pulls.iter().enumerate() {
                            if let Some(cells) = term.cells(offset + pixel * step, len).filter(|_| pixel < count) {
                                sum = spread::<S, GROUPED>(simd, cells, shuffle).mul_add(pull, sum);
                            }
                        }
                    }
                    store(simd, load(simd, sums, 0.0) + sum, sums);
                }
            },
        );
    }
}
