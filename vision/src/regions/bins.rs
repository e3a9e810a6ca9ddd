//! The bins of boxes along one side, and the samples in each.

use std::ops::Range;

use super::{Grid, Pooling, Sampling};
use crate::real::Real;
use crate::taps::Samples;

/// A bin's value is the largest of its samples, or 0 if it has none. To average, all are merged into one.
pub(super) struct Bins<T> {
    pub(super) samples: Samples<T>,
    /// Where each bin's samples start.
    bounds: Vec<usize>,
    grid: Grid,
    /// 0 for rows, 1 for columns.
    side: usize,
    pixels: usize,
}

impl<T: Real> Bins<T> {
    pub(super) fn new(grid: Grid, side: usize, pixels: usize) -> Self {
        Self { samples: Samples::new(), bounds: vec![0], grid, side, pixels }
    }

    #[inline(always)]
    pub(super) fn per_box(&self) -> usize {
        self.grid.output_shape[self.side]
    }

    /// The numbers of the samples in one bin of a box.
    #[inline(always)]
    pub(super) fn of(&self, roi: usize, bin: usize) -> Range<usize> {
        let bin = roi * self.per_box() + bin;
        self.bounds[bin]..self.bounds[bin + 1]
    }

    /// The pixels that a box reads.
    pub(super) fn reach(&self, roi: usize) -> Option<Range<usize>> {
        self.samples.reach(self.of(roi, 0).start..self.of(roi, self.per_box() - 1).end)
    }

    /// Appends the bins of a box, given its scaled corners.
    pub(super) fn push(&mut self, first: f64, last: f64) {
        for bin in 0..self.per_box() {
            match self.grid.sampling {
                Sampling::Pixels => self.add_pixels(first, last, bin),
                Sampling::Bilinear { sample_points, aligned } => {
                    let (start, extent) =
                        if aligned { (first - 0.5, last - first) } else { (first, (last - first).max(1.0)) };
                    let length = extent / self.per_box() as f64;
                    self.add_points(start + bin as f64 * length, length, sample_points[self.side]);
                }
            }
            if self.grid.mode == Pooling::Average {
                self.samples.close();
            }
            self.bounds.push(self.samples.len());
        }
    }

    /// Adds a sample that is one of `count` in its bin.
    fn add(&mut self, taps: &[(usize, f64)], count: f64) {
        let share = if self.grid.mode == Pooling::Average { count.recip() } else { 1.0 };
        taps.iter().for_each(|&(pixel, weight)| self.samples.add(pixel, weight * share));
        if self.grid.mode == Pooling::Max {
            self.samples.close();
        }
    }

    /// The edges are found in integers, where a last bin cannot pass the box.
    fn add_pixels(&mut self, first: f64, last: f64, bin: usize) {
        let [first, last] = [first, last].map(|corner| i128::from(corner.round() as i64));
        let (extent, bins, bin) = ((last - first + 1).max(1), self.per_box() as i128, bin as i128);
        let edges = [bin * extent / bins, ((bin + 1) * extent + bins - 1) / bins];
        let [start, end] = edges.map(|edge| (first + edge).clamp(0, self.pixels as i128) as usize);
        (start..end).for_each(|pixel| self.add(&[(pixel, 1.0)], (end - start) as f64));
    }

    fn add_points(&mut self, start: f64, length: f64, asked: usize) {
        let count = if asked == 0 { length.ceil() } else { asked as f64 };
        let (step, side) = (length / count, self.pixels as f64);
        // A huge bin has a huge count, at steps above half a pixel. Only those near the image are visited, with one
        // on either side of it to stand for all the zeros.
        let (skipped, visited) = match asked {
            0 => (((-1.0 - start) / step - 2.0).floor().min(count - 1.0).max(0.0), 2 * self.pixels + 8),
            _ => (0.0, asked),
        };
        for point in (0..visited).map(|point| skipped + point as f64).take_while(|&point| point < count) {
            let position = start + (point + 0.5) * step;
            if (-1.0..=side).contains(&position) {
                let position = position.clamp(0.0, side - 1.0);
                let (pixel, fraction) = (position as usize, position.fract());
                self.add(&[(pixel, 1.0 - fraction), (pixel + 1, fraction)], count);
            } else {
                self.add(&[], count);
            }
        }
    }
}
