//! Sorting.

use super::expect_axis;
use crate::extend::{Meta, Primitive, apply, apply_one, arity, resolve_axis};
use crate::{DType, Error, Index, Result, Tensor};

/// # Sorting
///
/// Equal elements keep their order, and NaN counts as largest.
impl Tensor {
    /// The elements in rising order along `axis`.
    pub fn sort(&self, axis: impl Index) -> Result<Self> {
        self.gather(&self.argsort(axis)?, axis)
    }

    /// The `i64` positions that [`sort`](Self::sort) takes its elements from.
    pub fn argsort(&self, axis: impl Index) -> Result<Self> {
        let axis = resolve_axis("sort", axis, self.rank())?;
        self.order(axis, ArgSort { descending: false, count: self.shape()[axis] })
    }

    /// The `k` largest elements along `axis` in falling order, and their `i64` positions.
    pub fn top_k(&self, k: usize, axis: impl Index) -> Result<(Self, Self)> {
        let positions =
            self.order(resolve_axis("top_k", axis, self.rank())?, ArgSort { descending: true, count: k })?;
        Ok((self.gather(&positions, axis)?, positions))
    }

    fn order(&self, axis: usize, op: ArgSort) -> Result<Self> {
        apply_one(&op, &[&self.move_axis(axis, -1)?])?.move_axis(-1, axis)
    }
}

/// Finds the positions of the first elements in a stable sort of the last axis, with NaN largest.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct ArgSort {
    /// Whether the largest comes first.
    pub descending: bool,
    /// How many positions are wanted.
    pub count: usize,
}

impl Primitive for ArgSort {
    fn name(&self) -> &'static str {
        if self.descending { "top_k" } else { "sort" }
    }

    fn infer(&self, inputs: &[&Meta]) -> Result<Vec<Meta>> {
        let [x] = arity(self, inputs)?;
        expect_axis(self, 0, x)?;
        let last = x.rank() - 1;
        if self.count > x.shape[last] {
            return Err(Error::argument(self.name(), "k", format_args!("at most {}", x.shape[last]), self.count));
        }
        Ok(vec![Meta::new(x.shape.with(last, self.count), DType::I64, x.device)])
    }

    fn batch(&self, inputs: &[&Tensor], _: &[bool]) -> Result<Vec<Tensor>> {
        apply(self, inputs)
    }
}
