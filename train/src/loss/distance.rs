//! Thinc's losses between two matrices.

use sinew_layers::Value;
use sinew_ops_core::{Error, Result, Tensor};

use super::{Loss, mean_if};

impl Loss {
    /// Half the squared distance between each row and its truth: their mean if `normalize`, and otherwise their sum.
    pub fn l2_distance(normalize: bool) -> Self {
        let function = move |guesses: &Value, truths: &Value| {
            let (guesses, truths) = matrices("L2Distance", guesses, truths)?;
            mean_if(normalize, guesses.sub(truths)?.square()?.sum(..)?.mul(0.5)?, guesses.shape()[0])
        };
        Self::from_fn(function).with_sum(!normalize).named("L2Distance")
    }

    /// One minus the cosine between each row and its truth. With `ignore_zeros`, a truth of all zeros costs nothing.
    pub fn cosine_distance(normalize: bool, ignore_zeros: bool) -> Self {
        let function = move |guesses: &Value, truths: &Value| {
            let (guesses, truths) = matrices("CosineDistance", guesses, truths)?;
            // The offset gives a zero vector a direction.
            let (a, b) = (guesses.add(1e-8)?, truths.add(1e-8)?);
            let norm = |x: &Tensor| x.square()?.sum(1)?.sqrt();
            let mut distances = a.mul(&b)?.sum(1)?.div(&norm(&a)?.mul(&norm(&b)?)?)?.neg()?.add(1.0)?;
            if ignore_zeros {
                distances = truths.ne(0.0)?.any(1)?.select(&distances, 0.0)?;
            }
            mean_if(normalize, distances.sum(..)?, guesses.shape()[0])
        };
        Self::from_fn(function).with_sum(!normalize).named(format!("CosineDistance(ignore_zeros = {ignore_zeros})"))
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
