//! Root-mean-square normalization.

use crate::elementwise::Formula;
use crate::extend::{Meta, Primitive, apply, apply_one, arity};
use crate::{Error, Keep, Result, Tensor};

const OP: &str = "rms_norm";

impl Tensor {
    /// `x / √(mean(x²) + eps) * weight` over the last axis. `weight` is a vector of that size.
    pub fn rms_norm(&self, weight: Option<&Self>, eps: f64) -> Result<Self> {
        if !(eps >= 0.0 && eps.is_finite()) {
            return Err(Error::argument(OP, "eps", "a finite number that isn't negative", eps));
        }
        let weight = match weight {
            Some(weight) => weight.clone(),
            None => Self::ones([width(self.meta())?], self.dtype(), self.device())?,
        };
        apply_one(&RmsNorm { eps }, &[self, &weight])
    }
}

fn width(x: &Meta) -> Result<usize> {
    x.shape.last().copied().ok_or_else(|| Error::argument(OP, "x", "at least one axis", format_args!("a scalar")))
}

/// Takes `x` and a weight, and normalizes the last axis.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct RmsNorm {
    /// What is added to the mean square.
    pub eps: f64,
}

impl Primitive for RmsNorm {
    fn name(&self) -> &'static str {
        OP
    }

    fn infer(&self, inputs: &[&Meta]) -> Result<Vec<Meta>> {
        let [x, weight] = arity(self, inputs)?;
        x.expect_float(OP, "x")?;
        weight.expect_like(OP, "weight", &x.with_shape([width(x)?]))?;
        Ok(vec![x.clone()])
    }

    fn decompose(&self, inputs: &[&Tensor]) -> Result<Vec<Tensor>> {
        static FACTOR: Formula<2> =
            Formula::new(OP, ["largest", "floor"], |[largest, floor]| [largest.max(floor).range_factor()]);
        static ROOT: Formula<3> = Formula::new(OP, ["mean", "floor", "factor"], |[mean, floor, factor]| {
            [(mean + (floor * factor) * (floor * factor)).sqrt()]
        });
        let [x, weight] = arity(self, inputs)?;
        if x.is_empty() {
            return Ok(vec![x.clone()]);
        }
        // The factor keeps the squares in range. The result doesn't depend on it, so it needs no derivative.
        let floor = self.eps.sqrt();
        let largest = x.stop_gradient()?.abs()?.max(Keep(-1))?;
        let factor = FACTOR.apply([(&largest).into(), floor.into()])?;
        let scaled = x.mul(&factor)?;
        let mean = scaled.square()?.mean(Keep(-1))?;
        let root = ROOT.apply([(&mean).into(), floor.into(), (&factor).into()])?;
        Ok(vec![(scaled / root * weight)?])
    }

    fn batch(&self, inputs: &[&Tensor], mapped: &[bool]) -> Result<Vec<Tensor>> {
        if mapped[1] { Err(Error::unsupported(OP, "batching rule")) } else { apply(self, inputs) }
    }
}
