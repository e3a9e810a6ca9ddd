//! Thinc's losses between two matrices.

use sinew_layers::Value;
use sinew_ops_core::elementwise::Formula;
use sinew_ops_core::{Error, Keep, Result, Tensor};

use super::count::rows;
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
        // Weighted before it is squared, no term is larger than the result.
        static TERM: Formula<3> =
            Formula::new("L2Distance", ["guesses", "truths", "weight"], |[guess, truth, weight]| {
                [(guess - truth) * weight * (guess - truth)]
            });
        let function = move |guesses: &Value, truths: &Value| {
            let (guesses, truths) = matrices("L2Distance", guesses, truths)?;
            let weight = if is_sum { 0.5 } else { 0.5 / guesses.shape()[0].max(1) as f64 };
            TERM.apply([guesses.into(), truths.into(), weight.into()])?.sum(..)
        };
        Self::from_fn(function).with_sum(is_sum).with_count(rows).named("L2Distance")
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
            // This is one minus the cosine, without cancelling where that is near one.
            let mut distances = directions(guesses)?.sub(&directions(truths)?)?.square()?.sum(1)?.mul(0.5)?;
            if ignore_zeros {
                distances = truths.ne(0.0)?.any(1)?.select(&distances, 0.0)?;
            }
            mean_if(!is_sum, distances.sum(..)?, guesses.shape()[0])
        };
        Self::from_fn(function)
            .with_sum(is_sum)
            .with_count(rows)
            .named(format!("CosineDistance(ignore_zeros = {ignore_zeros})"))
    }
}

/// Each row divided by its norm.
fn directions(x: &Tensor) -> Result<Tensor> {
    // As in Thinc, this offset gives a row of zeros a direction.
    static SCALED: Formula<2> = Formula::new("CosineDistance", ["x", "largest"], |[x, largest]| {
        let offset = largest.eq(0.0).select(x.constant(1e-8), 0.0);
        [(x + offset) / (largest + offset)]
    });
    // In units of a row's largest element, its squares neither overflow nor all vanish.
    let largest = x.stop_gradient()?.abs()?.max(Keep(1))?;
    let scaled = SCALED.apply([x.into(), (&largest).into()])?;
    scaled.div(&scaled.square()?.sum(Keep(1))?.sqrt()?)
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
