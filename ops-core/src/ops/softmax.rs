//! Softmax and its logarithm.

use super::expect_axis;
use crate::elementwise::Formula;
use crate::extend::{Meta, Primitive, apply, apply_in_place, apply_one, arity, resolve_axis};
use crate::{Index, Keep, Result, Tensor};

/// # Softmax
///
/// The maximum is subtracted first, so large inputs are safe, and `-inf` masks a position out.
impl Tensor {
    /// `eˣ`, scaled to sum to 1 along `axis`.
    pub fn softmax(&self, axis: impl Index) -> Result<Self> {
        Softmax { log: false }.along(self, axis.to_isize())
    }

    /// The logarithm of [`softmax`](Self::softmax), finite even where that underflows.
    pub fn log_softmax(&self, axis: impl Index) -> Result<Self> {
        Softmax { log: true }.along(self, axis.to_isize())
    }

    /// Becomes its own [`softmax`](Self::softmax). Along the last axis the memory is reused, unless it is shared.
    pub fn softmax_in_place(&mut self, axis: impl Index) -> Result<()> {
        if resolve_axis("softmax", axis, self.rank())? + 1 == self.rank() && !self.is_empty() {
            return apply_in_place(&Softmax { log: false }, &mut [self], &[]);
        }
        *self = self.softmax(axis)?;
        Ok(())
    }
}

/// Computes the softmax along the last axis.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct Softmax {
    /// Whether the output is its logarithm.
    pub log: bool,
}

impl Softmax {
    fn along(&self, x: &Tensor, axis: isize) -> Result<Tensor> {
        let axis = resolve_axis(self.name(), axis, x.rank())?;
        x.meta().expect_float(self.name(), "x")?;
        if x.is_empty() { Ok(x.clone()) } else { apply_one(self, &[&x.move_axis(axis, -1)?])?.move_axis(-1, axis) }
    }
}

impl Primitive for Softmax {
    fn name(&self) -> &'static str {
        if self.log { "log_softmax" } else { "softmax" }
    }

    fn infer(&self, inputs: &[&Meta]) -> Result<Vec<Meta>> {
        let [x] = arity(self, inputs)?;
        expect_axis(self, 0, x)?;
        x.expect_float(self.name(), "x")?;
        Ok(vec![x.clone()])
    }

    fn decompose(&self, inputs: &[&Tensor]) -> Result<Vec<Tensor>> {
        // For a largest element this is 0, with the derivative of its power.
        static LESSER: Formula<1> = Formula::new("log_softmax", ["x"], |[x]| [x.exp() - x.eq(0.0).cast(x.dtype())]);
        // Derivatives pass through the maximum. Its own is then minus the sum of the others', in which nothing cancels.
        let shifted = (inputs[0] - inputs[0].max(Keep(-1)))?;
        if !self.log {
            let powers = shifted.exp()?;
            return Ok(vec![(&powers / powers.sum(Keep(-1)))?]);
        }
        // The total without its leading 1, beside which small powers would be lost.
        let ties = shifted.eq(0)?.cast(shifted.dtype())?.sum(Keep(-1))?.sub(1)?;
        let excess = (LESSER.apply([(&shifted).into()])?.sum(Keep(-1))? + ties)?;
        Ok(vec![(shifted - excess.log1p())?])
    }

    fn batch(&self, inputs: &[&Tensor], _: &[bool]) -> Result<Vec<Tensor>> {
        apply(self, inputs)
    }
}
