//! Thinc's losses between two matrices.

use sinew_layers::Value;
use sinew_ops_core::{Error, Result, Tensor};

use super::{Loss, mean_if};

/// The settings of a [`Loss`], which it converts into: half the squared distance between each row and its truth.
#[derive(Clone, Debug, Default)]
pub struct L2Distance {
    is_sum: bool,
}

impl L2Distance {
    /// The mean over rows.
    pub fn new() -> Self {
        Self::default()
    }

    /// Whether to take the mean. If not, the loss is the sum.
    #[must_use]
    pub fn with_normalize(self, normalize: bool) -> Self {
        Self { is_sum: !normalize }
    }
}

impl From<L2Distance> for Loss {
    fn from(L2Distance { is_sum }: L2Distance) -> Self {
        let function = move |guesses: &Value, truths: &Value| {
            let (guesses, truths) = matrices("L2Distance", guesses, truths)?;
            mean_if(!is_sum, guesses.sub(truths)?.square()?.sum(..)?.mul(0.5)?, guesses.shape()[0])
        };
        Self::from_fn(function).with_sum(is_sum).named("L2Distance")
    }
}

/// The settings of a [`Loss`], which it converts into: one minus the cosine between each row and its truth.
#[derive(Clone, Debug, Default)]
pub struct CosineDistance {
    is_sum: bool,
    ignore_zeros: bool,
}

impl CosineDistance {
    /// The mean over rows.
    pub fn new() -> Self {
        Self::default()
    }

    /// Whether to take the mean. If not, the loss is the sum.
    #[must_use]
    pub fn with_normalize(self, normalize: bool) -> Self {
        Self { is_sum: !normalize, ..self }
    }

    /// Whether a truth of all zeros costs nothing. By default it counts like any other.
    #[must_use]
    pub fn with_ignore_zeros(self, ignore_zeros: bool) -> Self {
        Self { ignore_zeros, ..self }
    }
}

impl From<CosineDistance> for Loss {
    fn from(CosineDistance { is_sum, ignore_zeros }: CosineDistance) -> Self {
        let function = move |guesses: &Value, truths: &Value| {
            let (guesses, truths) = matrices("CosineDistance", guesses, truths)?;
            // The offset gives a zero vector a direction.
            let (a, b) = (guesses.add(1e-8)?, truths.add(1e-8)?);
            let norm = |x: &Tensor| x.square()?.sum(1)?.sqrt();
            let mut distances = a.mul(&b)?.sum(1)?.div(&norm(&a)?.mul(&norm(&b)?)?)?.neg()?.add(1.0)?;
            if ignore_zeros {
                distances = truths.ne(0.0)?.any(1)?.select(&distances, 0.0)?;
            }
            mean_if(!is_sum, distances.sum(..)?, guesses.shape()[0])
        };
        Self::from_fn(function).with_sum(is_sum).named(format!("CosineDistance(ignore_zeros = {ignore_zeros})"))
    }
}

fn matrices<'a>(name: &str, guesses: &'a Value, truths: &'a Value) -> Result<(&'a Tensor, &'a Tensor)> {
    let array = |argument: &str, value: &'a Value| match value {
        Value::Array(x) if x.rank() == 2 => Ok(x),
        _ => Err(Error::argument(name, argument, "an array of shape [rows, width]", format_args!("{value}"))),
    };
    let (guesses, truths) = (array("guesses", guesses)?, array("truths", truths)?);
    truths.meta().expect_like(name, "truths", guesses.meta())?;
    Ok((guesses, truths))
}
