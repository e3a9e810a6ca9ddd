//! What layer norm and batch norm share.

use crate::elementwise::Formula;
use crate::{Keep, Result, Tensor};

impl Tensor {
    /// `(x - mean) / √(variance + eps)` along `axes`, for values of any size and any distance from zero.
    pub(crate) fn standardize(&self, axes: &[usize], eps: f64) -> Result<Self> {
        const OP: &str = "standardize";
        // Between the extremes, the rounded mean of equal values is that value.
        static FRAME: Formula<4, 2> = Formula::new(OP, ["mean", "low", "high", "floor"], |[mean, low, high, floor]| {
            [mean.max(low).min(high), (high - low).max(floor).range_factor()]
        });
        // Shrinking comes before the subtraction and growing after it, so that neither overflows.
        static DISTANCE: Formula<3> = Formula::new(OP, ["x", "origin", "factor"], |[x, origin, factor]| {
            let shrink = factor.min(1.0);
            [(x * shrink - origin * shrink) * factor.max(1.0)]
        });
        static DEVIATION: Formula<3> =
            Formula::new(OP, ["variance", "floor", "factor"], |[variance, floor, factor]| {
                [(variance + (floor * factor) * (floor * factor)).sqrt()]
            });
        if self.is_empty() {
            return Ok(self.clone());
        }
        // The result depends on neither the origin nor the factor, so they need no derivatives.
        let (fixed, axes, floor) = (self.stop_gradient()?, Keep(axes), eps.sqrt());
        let (mean, low, high) = (fixed.mean(axes)?, fixed.min(axes)?, fixed.max(axes)?);
        let [origin, factor] = FRAME.apply_many([(&mean).into(), (&low).into(), (&high).into(), floor.into()])?;
        let distance = DISTANCE.apply([self.into(), (&origin).into(), (&factor).into()])?;
        let centred = distance.sub(&distance.mean(axes)?)?;
        let variance = centred.square()?.mean(axes)?;
        centred / DEVIATION.apply([(&variance).into(), floor.into(), (&factor).into()])
    }
}
