//! Dropout.

use crate::elementwise::Formula;
use crate::{DType, Error, Key, Result, Tensor};

/// # Dropout
impl Tensor {
    /// Zeroes each element with probability `rate`, and divides the others by `1 - rate`. One key gives one mask.
    pub fn dropout(&self, rate: f64, key: &Key) -> Result<Self> {
        static DROPOUT: Formula<3> =
            Formula::new("dropout", ["x", "keep", "scale"], |[x, keep, scale]| [keep.select(x * scale, 0.0)]);
        self.meta().expect_float("dropout", "x")?;
        if !(0.0..=1.0).contains(&rate) {
            return Err(Error::argument("dropout", "rate", "a probability", rate));
        }
        if rate == 0.0 {
            return Ok(self.clone());
        }
        let scale = if rate < 1.0 { 1.0 / (1.0 - rate) } else { 0.0 };
        DROPOUT.apply([self.into(), (&key.bernoulli(1.0 - rate, self.shape())?).into(), scale.into()])
    }
}

impl Key {
    /// The factors that [`Tensor::dropout`] multiplies by with this key, or `None` if `rate` is 0.
    pub fn dropout_mask(&self, shape: impl AsRef<[usize]>, rate: f64, dtype: DType) -> Result<Option<Tensor>> {
        let mask = Tensor::ones([], dtype, self.as_tensor().device())?.broadcast_to(shape)?.dropout(rate, self)?;
        Ok((rate > 0.0).then_some(mask))
    }
}
