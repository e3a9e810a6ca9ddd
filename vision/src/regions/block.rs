//! The work on `N` channels of one image, held with the channels last so that each pixel is a vector.

use std::ops::Range;

use sinew_ops_core::Result;
use sinew_ops_cpu::toolkit::Buffer;
use sinew_ops_cpu::vectorize;

use super::plan::Plan;
use crate::real::{Real, add_scaled};
use crate::taps::Tap;

/// The pixels in a window of the image. A roi's values are `[bin][channel]`, and its choices `[channel][bin]`.
pub(super) struct Block<'a, T, const N: usize> {
    plan: &'a Plan<T>,
    rows: Range<usize>,
    columns: Range<usize>,
    pixels: Buffer<T>,
}

impl<'a, T: Real, const N: usize> Block<'a, T, N> {
    pub(super) fn zeros(plan: &'a Plan<T>, window: [Range<usize>; 2]) -> Result<Self> {
        let [rows, columns] = window;
        Ok(Self { pixels: Buffer::zeroed(rows.len() * columns.len() * N)?, plan, rows, columns })
    }

    /// Copies in the first `channels` of `image`, whose channels, rows and columns have these strides.
    pub(super) fn load(&mut self, image: &[T], strides: [usize; 3], channels: usize) {
        let ([by_channel, by_row, by_column], width) = (strides, self.columns.len());
        for (row, to) in self.rows.clone().zip(self.pixels.chunks_mut((width * N).max(1))) {
            let from = &image[row * by_row + self.columns.start * by_column..];
            let pixels = to.as_chunks_mut::<N>().0.iter_mut().enumerate();
            if by_channel == 1 && channels == N {
                pixels.for_each(|(column, to)| to.copy_from_slice(&from[column * by_column..][..N]));
            } else if by_column == 1 {
                T::transpose(from, by_channel, to, N, [channels, width]);
            } else {
                for (column, to) in pixels {
                    (0..channels).for_each(|channel| to[channel] = from[column * by_column + channel * by_channel]);
                }
            }
        }
    }

    /// Copies the window out into whole planes of `height × width`, which are zero elsewhere.
    pub(super) fn store(&self, planes: &mut [T], height: usize, width: usize) {
        planes.fill(T::default());
        let (channels, len) = (planes.len() / (height * width), self.columns.len());
        for (row, from) in self.rows.clone().zip(self.pixels.chunks((len * N).max(1))) {
            T::transpose(from, N, &mut planes[row * width + self.columns.start..], height * width, [len, channels]);
        }
    }

    /// Gives each bin its only sample.
    pub(super) fn read(&self, roi: usize, values: &mut [[T; N]]) {
        let pixels = self.pixels.as_chunks().0;
        vectorize!(_ => for (bin, [row, column]) in bins(self.plan, roi) {
            values[bin] = self.sample(pixels, row.start, column.start);
        });
    }

    /// Gives each bin its largest sample, and notes which that is.
    pub(super) fn choose(&self, roi: usize, values: &mut [[T; N]], choices: &mut [u32]) {
        let pixels = self.pixels.as_chunks().0;
        vectorize!(_ => for (bin, [rows, columns]) in bins(self.plan, roi) {
            let start = if rows.is_empty() || columns.is_empty() { 0.0 } else { f64::NEG_INFINITY };
            let (mut best, mut chosen, mut number) = ([T::of(start); N], [0; N], 0);
            for row in rows {
                for column in columns.clone() {
                    let sample = self.sample(pixels, row, column);
                    for lane in 0..N {
                        let wins = (sample[lane] > best[lane]) | (sample[lane].is_nan() & !best[lane].is_nan());
                        best[lane] = if wins { sample[lane] } else { best[lane] };
                        chosen[lane] = if wins { number } else { chosen[lane] };
                    }
                    number += 1;
                }
            }
            values[bin] = best;
            choices[bin..].iter_mut().step_by(values.len()).zip(chosen).for_each(|(to, chosen)| *to = chosen);
        });
    }

    /// Gives each bin the sample that was chosen before.
    pub(super) fn read_chosen(&self, roi: usize, values: &mut [[T; N]], choices: &[u32]) {
        values.fill([T::default(); N]);
        let (pixels, position) = (self.pixels.as_chunks::<N>().0, self.locator());
        chosen_taps(self.plan, roi, choices, |bin, channel, row, column| {
            values[bin][channel] += row.weight * (column.weight * pixels[position(row, column)][channel]);
        });
    }

    /// The transpose of [`read`](Self::read).
    pub(super) fn spread(&mut self, roi: usize, values: &[[T; N]]) {
        let (plan, position) = (self.plan, self.locator());
        let pixels = self.pixels.as_chunks_mut().0;
        vectorize!(_ => for (bin, [rows, columns]) in bins(plan, roi) {
            let value = values[bin];
            for row in plan.rows.samples.taps(rows.start) {
                for column in plan.columns.samples.taps(columns.start) {
                    add_scaled(&mut pixels[position(row, column)], row.weight * column.weight, &value);
                }
            }
        });
    }

    /// The transpose of [`read_chosen`](Self::read_chosen).
    pub(super) fn spread_chosen(&mut self, roi: usize, values: &[[T; N]], choices: &[u32]) {
        let position = self.locator();
        let pixels: &mut [[T; N]] = self.pixels.as_chunks_mut().0;
        chosen_taps(self.plan, roi, choices, |bin, channel, row, column| {
            pixels[position(row, column)][channel] += row.weight * column.weight * values[bin][channel];
        });
    }

    #[inline(always)]
    fn sample(&self, pixels: &[[T; N]], row: usize, column: usize) -> [T; N] {
        let (mut total, position) = ([T::default(); N], self.locator());
        let columns = self.plan.columns.samples.taps(column);
        for row in self.plan.rows.samples.taps(row) {
            let mut line = [T::default(); N];
            for column in columns {
                add_scaled(&mut line, column.weight, &pixels[position(row, column)]);
            }
            add_scaled(&mut total, row.weight, &line);
        }
        total
    }

    /// Finds a pixel of the image in the window, without borrowing the block.
    #[inline(always)]
    fn locator(&self) -> impl Fn(&Tap<T>, &Tap<T>) -> usize + use<T, N> {
        let (top, left, width) = (self.rows.start, self.columns.start, self.columns.len());
        move |row, column| (row.pixel - top) * width + column.pixel - left
    }
}

/// The number of each bin of a roi, with its samples along the rows and along the columns.
#[inline(always)]
fn bins<T: Real>(plan: &Plan<T>, roi: usize) -> impl Iterator<Item = (usize, [Range<usize>; 2])> {
    let (width, mut row, mut column) = (plan.columns.per_box(), 0, 0);
    (0..plan.rows.per_box() * width).map(move |bin| {
        let samples = [plan.rows.of(roi, row), plan.columns.of(roi, column)];
        (row, column) = if column + 1 == width { (row + 1, 0) } else { (row, column + 1) };
        (bin, samples)
    })
}

/// Visits the bin, channel, row and column of every pixel in a chosen sample. Channels differ here, so it is scalar.
#[inline(always)]
fn chosen_taps<T: Real>(
    plan: &Plan<T>,
    roi: usize,
    choices: &[u32],
    mut visit: impl FnMut(usize, usize, &Tap<T>, &Tap<T>),
) {
    let count = plan.rows.per_box() * plan.columns.per_box();
    for (bin, [rows, columns]) in bins(plan, roi).filter(|(_, samples)| !samples.iter().any(Range::is_empty)) {
        let width = columns.len() as u32;
        for (channel, choice) in choices[bin..].iter().step_by(count).enumerate() {
            for row in plan.rows.samples.taps(rows.start + (choice / width) as usize) {
                for column in plan.columns.samples.taps(columns.start + (choice % width) as usize) {
                    visit(bin, channel, row, column);
                }
            }
        }
    }
}
