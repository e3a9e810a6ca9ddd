//! Shifting and scaling columns to mean 0 and deviation 1.

use serde::{Deserialize, Serialize};

/// A deviation below this share of the mean is only the rounding of a constant column.
const ROUNDING: f64 = 8.0 * f64::EPSILON;

/// The mean and deviation of a column. It works in `f64`, so that a date keeps its seconds.
#[derive(Clone, Copy, Debug, Deserialize, PartialEq, Serialize)]
pub struct Scaling {
    mean: f64,
    deviation: f64,
}

impl Scaling {
    /// The scaling of each column of these rows. A constant column is only shifted.
    pub fn fit<R: AsRef<[f64]>>(rows: impl IntoIterator<Item = R>) -> Vec<Self> {
        // Welford's method, since a column such as a date has a mean far larger than its spread.
        let mut columns = Vec::new();
        let mut count = 0.0;
        for row in rows {
            count += 1.0;
            columns.resize(row.as_ref().len(), (0.0, 0.0));
            for ((mean, squares), &value) in columns.iter_mut().zip(row.as_ref()) {
                let offset = value - *mean;
                *mean += offset / count;
                *squares += offset * (value - *mean);
            }
        }
        let scaling = |(mean, squares): (f64, f64)| {
            let deviation = (squares / count).sqrt();
            Self { mean, deviation: if deviation > ROUNDING * mean.abs() { deviation } else { 1.0 } }
        };
        columns.into_iter().map(scaling).collect()
    }

    /// One that only divides.
    pub fn dividing_by(divisor: f64) -> Self {
        Self { mean: 0.0, deviation: divisor }
    }

    /// From the data's units to the model's.
    pub fn apply(self, value: f64) -> f32 {
        ((value - self.mean) / self.deviation) as f32
    }

    /// From the model's units to the data's.
    pub fn undo(self, value: f32) -> f64 {
        f64::from(value) * self.deviation + self.mean
    }

    /// What one of the model's units is in the data's.
    pub fn deviation(self) -> f64 {
        self.deviation
    }
}
