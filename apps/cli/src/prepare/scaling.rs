//! Shifting and scaling columns to mean 0 and deviation 1.

use serde::{Deserialize, Serialize};

#[derive(Clone, Copy, Debug, Deserialize, Serialize)]
pub(crate) struct Scaling {
    mean: f64,
    deviation: f64,
}

impl Scaling {
    /// The scaling of each of `width` columns over `count` rows, which `append_row` adds to a vector.
    pub(super) fn fit(width: usize, count: usize, append_row: impl Fn(usize, &mut Vec<f32>)) -> Vec<Self> {
        // Welford's method, since a column such as a date has a mean far larger than its spread.
        let (mut columns, mut row) = (vec![(0.0, 0.0); width], Vec::new());
        for index in 0..count {
            row.clear();
            append_row(index, &mut row);
            for ((mean, squares), &value) in columns.iter_mut().zip(&row) {
                let offset = f64::from(value) - *mean;
                *mean += offset / (index + 1) as f64;
                *squares += offset * (f64::from(value) - *mean);
            }
        }
        let deviation = |squares: f64| if squares > 0.0 { (squares / count as f64).sqrt() } else { 1.0 };
        columns.into_iter().map(|(mean, squares)| Self { mean, deviation: deviation(squares) }).collect()
    }

    pub(super) fn apply(self, value: f32) -> f32 {
        ((f64::from(value) - self.mean) / self.deviation) as f32
    }

    pub(super) fn undo(self, value: f32) -> f32 {
        (f64::from(value) * self.deviation + self.mean) as f32
    }
}
