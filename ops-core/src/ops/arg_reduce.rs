//! The positions of extremes.

use super::expect_axis;
use crate::axis::resolve_sorted;
use crate::extend::{Meta, Primitive, Shape, apply, apply_one, arity};
use crate::{Axes, DType, Error, Result, Tensor};

/// # Positions of extremes
impl Tensor {
    /// The `i64` position of the largest element along `axes`: the first of ties, or the first NaN.
    /// Over several axes, or `..`, positions count in row-major order.
    pub fn argmax(&self, axes: impl Axes) -> Result<Self> {
        self.arg_reduce(true, &axes)
    }

    /// The position of the smallest element, on the terms of [`argmax`](Self::argmax).
    pub fn argmin(&self, axes: impl Axes) -> Result<Self> {
        self.arg_reduce(false, &axes)
    }

    fn arg_reduce(&self, largest: bool, axes: &dyn Axes) -> Result<Self> {
        let op = ArgReduce { largest };
        let reduced = resolve_sorted(op.name(), axes, self.rank())?;
        let others: Shape = (0..self.rank()).filter(|axis| !reduced.contains(axis)).collect();
        let mut shape: Shape = others.iter().map(|&axis| self.shape()[axis]).collect();
        shape.push(reduced.iter().map(|&axis| self.shape()[axis]).product());
        let positions = apply_one(&op, &[&self.permute([&others[..], &reduced].concat())?.reshape(shape)?])?;
        if !axes.keep() {
            return Ok(positions);
        }
        positions.reshape(reduced.iter().fold(self.meta().shape.clone(), |shape, &axis| shape.with(axis, 1)))
    }
}

/// Finds the position of the first extreme, or the first NaN, along the last axis.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct ArgReduce {
    /// Whether the extreme is the largest element.
    pub largest: bool,
}

impl Primitive for ArgReduce {
    fn name(&self) -> &'static str {
        if self.largest { "argmax" } else { "argmin" }
    }

    fn infer(&self, inputs: &[&Meta]) -> Result<Vec<Meta>> {
        let [x] = arity(self, inputs)?;
        expect_axis(self, 0, x)?;
        if x.shape.last() == Some(&0) {
            return Err(Error::argument(self.name(), "x", "at least one element", format_args!("an empty axis")));
        }
        Ok(vec![Meta::new(&x.shape[..x.rank() - 1], DType::I64, x.device)])
    }

    fn batch(&self, inputs: &[&Tensor], _: &[bool]) -> Result<Vec<Tensor>> {
        apply(self, inputs)
    }
}
