//! The second pass of layer norm and batch norm, in `f64`, for the rows and channels that `f32` cannot normalize.

/// Whether a mean and a variance that were measured in `f32` can be relied on: no square has left the range, and the
/// rounding of the mean is small beside the deviation.
#[inline(always)]
pub(super) fn are_reliable(mean: f32, variance: f32, eps: f32) -> bool {
    mean * mean <= 256.0 * variance && (1e-24..1e24).contains(&(variance + eps))
}

pub(super) struct Moments {
    pub(super) mean: f64,
    pub(super) variance: f64,
    /// One over the deviation.
    scale: f64,
    count: f64,
}

impl Moments {
    pub(super) fn of(x: impl ExactSizeIterator<Item = f32> + Clone, eps: f64) -> Self {
        let count = x.len() as f64;
        let mean = x.clone().map(f64::from).sum::<f64>() / count;
        let variance = x.map(|x| (f64::from(x) - mean).powi(2)).sum::<f64>() / count;
        Self { mean, variance, scale: (variance + eps).sqrt().recip(), count }
    }

    pub(super) fn normalize(&self, x: f32) -> f64 {
        (f64::from(x) - self.mean) * self.scale
    }

    /// Takes each value with the gradient of its normalized form.
    pub(super) fn pullback(&self, pairs: impl Iterator<Item = (f32, f64)>) -> Pullback<'_> {
        let mut sums = Pullback { moments: self, pull: 0.0, moment: 0.0 };
        for (x, d_normal) in pairs {
            sums.pull += d_normal;
            sums.moment += d_normal * self.normalize(x);
        }
        sums
    }
}

pub(super) struct Pullback<'a> {
    moments: &'a Moments,
    /// The sum of the gradients.
    pull: f64,
    /// The sum of their products with the normalized values.
    pub(super) moment: f64,
}

impl Pullback<'_> {
    /// The gradient of one of the values.
    pub(super) fn gradient(&self, x: f32, d_normal: f64) -> f64 {
        let shared = (self.pull + self.moments.normalize(x) * self.moment) / self.moments.count;
        (d_normal - shared) * self.moments.scale
    }
}
