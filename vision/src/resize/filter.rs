//! Which pixels each output reads, along one side.

use super::Interpolation;
use crate::real::Real;
use crate::taps::Samples;

#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) struct Filter {
    pub(super) from: usize,
    pub(super) to: usize,
    /// The factor that was asked for, if one was. It can differ from `to / from`.
    pub(super) factor: Option<f64>,
    pub(super) mode: Interpolation,
    pub(super) align_corners: bool,
    pub(super) antialias: bool,
}

impl Filter {
    /// Lets a signal pass for an image.
    pub(super) const ONE_ROW: Self = Self::keeping(1);

    /// Leaves a side as it is.
    pub(super) const fn keeping(side: usize) -> Self {
        Self {
            from: side,
            to: side,
            factor: None,
            mode: Interpolation::Nearest,
            align_corners: false,
            antialias: false,
        }
    }

    pub(super) fn samples<T: Real>(&self) -> Samples<T> {
        let mut samples = Samples::new();
        for output in (0..self.to).map(|output| output as f64) {
            match self.mode {
                Interpolation::Nearest => samples.add(self.clamp(self.unscale(output)), 1.0),
                _ if self.antialias => self.add_smoothed(self.position(output), &mut samples),
                _ => self.add_neighbours(self.position(output), &mut samples),
            }
            samples.close();
        }
        samples
    }

    /// A length in the output as one in the input. Dividing last keeps whole results exact.
    pub(super) fn unscale(&self, length: f64) -> f64 {
        self.factor.map_or(length * self.from as f64 / self.to as f64, |factor| length / factor)
    }

    /// Where an output lies in the input, whose pixels are at whole numbers.
    pub(super) fn position(&self, output: f64) -> f64 {
        match self.align_corners {
            true => output * (self.from - 1) as f64 / (self.to - 1).max(1) as f64,
            false => self.unscale(output + 0.5) - 0.5,
        }
    }

    fn clamp(&self, position: f64) -> usize {
        (position as usize).min(self.from - 1)
    }

    /// The edge repeats beyond the border.
    fn add_neighbours<T: Real>(&self, position: f64, samples: &mut Samples<T>) {
        for offset in 1 - self.radius()..=self.radius() {
            let pixel = position.floor() + f64::from(offset);
            samples.add(self.clamp(pixel), self.weight(pixel - position));
        }
    }

    /// The filter is stretched, cut at the border, and scaled to sum to 1.
    fn add_smoothed<T: Real>(&self, position: f64, samples: &mut Samples<T>) {
        let stretch = self.unscale(1.0).max(1.0);
        let reach = stretch * f64::from(self.radius());
        let pixels = self.clamp(position - reach)..=self.clamp(position + reach);
        let weight = |pixel: usize| self.weight((pixel as f64 - position) / stretch);
        let total: f64 = pixels.clone().map(weight).sum();
        pixels.for_each(|pixel| samples.add(pixel, weight(pixel) / total));
    }

    pub(super) fn radius(&self) -> i32 {
        if self.mode == Interpolation::Bicubic { 2 } else { 1 }
    }

    fn weight(&self, offset: f64) -> f64 {
        let (d, a) = (offset.abs(), if self.antialias { -0.5 } else { -0.75 });
        match self.mode {
            Interpolation::Bicubic if d < 1.0 => ((a + 2.0) * d - (a + 3.0)) * d * d + 1.0,
            Interpolation::Bicubic if d < 2.0 => a * (d - 1.0) * (d - 2.0) * (d - 2.0),
            _ => (1.0 - d).max(0.0),
        }
    }
}
