//! Samples along one axis, each a weighted sum of pixels.

use std::ops::Range;

use crate::real::Real;

/// One pixel's part in a sample.
#[derive(Clone, Copy, Default)]
pub(crate) struct Tap<T> {
    pub(crate) pixel: usize,
    pub(crate) weight: T,
}

/// A sparse matrix with a row for each sample. It holds no zeros, so a NaN reaches only the samples that read it.
pub(crate) struct Samples<T> {
    taps: Vec<Tap<T>>,
    /// Where each sample's taps start, and where those of the sample being built do.
    bounds: Vec<usize>,
}

impl<T: Real> Samples<T> {
    pub(crate) fn new() -> Self {
        Self { taps: Vec::new(), bounds: vec![0] }
    }

    pub(crate) fn len(&self) -> usize {
        self.bounds.len() - 1
    }

    /// Adds a pixel to the sample being built. Callers move along the axis, so a repeated pixel is a recent one.
    pub(crate) fn add(&mut self, pixel: usize, weight: f64) {
        let first = self.bounds[self.len()];
        match self.taps[first..].iter_mut().rev().take(3).find(|tap| tap.pixel == pixel) {
            Some(tap) => tap.weight += T::of(weight),
            None if weight != 0.0 => self.taps.push(Tap { pixel, weight: T::of(weight) }),
            None => {}
        }
    }

    /// Ends the sample being built. One without pixels is zero.
    pub(crate) fn close(&mut self) {
        self.bounds.push(self.taps.len());
    }

    #[inline(always)]
    pub(crate) fn taps(&self, sample: usize) -> &[Tap<T>] {
        &self.taps[self.bounds[sample]..self.bounds[sample + 1]]
    }

    /// The pixels that these samples read lie in this range, unless they read none.
    pub(crate) fn reach(&self, samples: Range<usize>) -> Option<Range<usize>> {
        let taps = &self.taps[self.bounds[samples.start]..self.bounds[samples.end]];
        taps.iter().map(|tap| tap.pixel..tap.pixel + 1).reduce(hull)
    }

    /// The matrix of the gradient: a sample for each of `pixels`, which collects from the samples that read it.
    pub(crate) fn transposed(&self, pixels: usize) -> Self {
        let mut bounds = vec![0; pixels + 1];
        self.taps.iter().for_each(|tap| bounds[tap.pixel + 1] += 1);
        (0..pixels).for_each(|pixel| bounds[pixel + 1] += bounds[pixel]);
        let (mut taps, mut free) = (vec![Tap::default(); self.taps.len()], bounds.clone());
        for sample in 0..self.len() {
            for &Tap { pixel, weight } in self.taps(sample) {
                taps[free[pixel]] = Tap { pixel: sample, weight };
                free[pixel] += 1;
            }
        }
        Self { taps, bounds }
    }
}

/// The smallest range that covers both.
pub(crate) fn hull(a: Range<usize>, b: Range<usize>) -> Range<usize> {
    a.start.min(b.start)..a.end.max(b.end)
}
