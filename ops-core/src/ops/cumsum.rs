//! Running sums.

use super::{expect_axis, pull_first};
use crate::extend::{Call, Derivatives, Meta, Primitive, Recorded, apply, apply_one, arity, resolve_axis};
use crate::{Index, Result, Tensor};

impl Tensor {
    /// The running sum along `axis`. Integers and masks are summed in 64 bits.
    pub fn cumsum(&self, axis: impl Index) -> Result<Self> {
        apply_one(&Cumsum { axis: resolve_axis("cumsum", axis, self.rank())?, reverse: false }, &[&self.summable()?])
    }
}

/// Computes running sums that include the element at each position.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct Cumsum {
    /// The axis along which they run.
    pub axis: usize,
    /// Whether they start at the end.
    pub reverse: bool,
}

impl Primitive for Cumsum {
    fn name(&self) -> &'static str {
        "cumsum"
    }

    fn infer(&self, inputs: &[&Meta]) -> Result<Vec<Meta>> {
        let [x] = arity(self, inputs)?;
        expect_axis(self, self.axis, x)?;
        Ok(vec![x.clone()])
    }

    fn is_linear(&self) -> bool {
        true
    }

    fn vjp(&self, _: &Call<'_>, cotangents: &[Option<Tensor>], _: &[bool]) -> Result<Derivatives> {
        pull_first(1, cotangents, |dy| apply_one(&Self { reverse: !self.reverse, ..*self }, &[dy]))
    }

    fn vjp_reads(&self, _: Recorded, _: &[bool]) -> bool {
        false
    }

    fn batch(&self, inputs: &[&Tensor], _: &[bool]) -> Result<Vec<Tensor>> {
        apply(&Self { axis: self.axis + 1, ..*self }, inputs)
    }
}
