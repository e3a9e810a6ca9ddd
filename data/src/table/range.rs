//! The values that a column has had.

use serde::{Deserialize, Serialize};

/// The least and the greatest.
#[derive(Clone, Copy, Debug, Deserialize, Serialize)]
pub(super) struct Range(pub(super) f64, pub(super) f64);

impl Range {
    pub(super) fn of(values: impl IntoIterator<Item = f64>) -> Option<Self> {
        let widen = |Self(low, high), Self(value, _)| Self(low.min(value), high.max(value));
        values.into_iter().map(|value| Self(value, value)).reduce(widen)
    }

    /// How far `value` lies outside, in units of the width. It is at most 0 inside.
    pub(super) fn distance(self, value: f64) -> f64 {
        let Self(low, high) = self;
        let width = if high > low { high - low } else { 1.0 };
        (low - value).max(value - high) / width
    }
}
