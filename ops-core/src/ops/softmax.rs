//! Softmax and its logarithm.

use super::expect_axis;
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
        let shifted = (inputs[0] - inputs[0].stop_gradient()?.max(Keep(-1)))?;
        let exp = shifted.exp()?;
        let total = exp.sum(Keep(-1))?;
        Ok(vec![if self.log { shifted - total.log() } else { exp / total }?])
    }

    fn batch(&self, inputs: &[&Tensor], _: &[bool]) -> Result<Vec<Tensor>> {
        apply(self, inputs)
    }
}
