//! Sinusoidal position encodings.

use crate::extend::Meta;
use crate::{DType, Device, Error, Result, Tensor};

impl Tensor {
    /// Thinc's `f32` position encodings. For even `j`, columns `j` and `j + 1` of row `p` are the sine and cosine of
    /// `p / period^(2j / width)`. An odd last column repeats the sine before it.
    pub fn position_encode(length: usize, width: usize, period: f64, device: Device) -> Result<Self> {
        if !(period > 0.0 && period.is_finite()) {
            return Err(Error::argument("position_encode", "period", "a positive number", period));
        }
        Meta::new([length, width], DType::F32, device).check_size("position_encode")?;
        let last_pair = (width / 2).saturating_sub(1);
        let rates = (0..width).map(|column| period.powf(-4.0 * (column / 2).min(last_pair) as f64 / width as f64));
        let rates = super::host_vector(width, rates, device)?;
        let angles = (Self::iota(length, device)?.cast(DType::F64)?.unsqueeze(1)? * rates)?;
        Self::iota(width, device)?.remainder(2)?.eq(0)?.select(&angles.sin()?, &angles.cos()?)?.cast(DType::F32)
    }
}
