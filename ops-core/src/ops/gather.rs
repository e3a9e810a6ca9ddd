//! Reading and writing single elements at given positions.

use super::{expect_axis, pull_first};
use crate::extend::{Call, Derivatives, Meta, Primitive, Recorded, apply, apply_one, arity, map_all, resolve_axis};
use crate::{DType, Error, Index, Result, Tensor};

/// # Elements by position
///
/// Positions have any integer dtype. One outside `0..size` is an error.
impl Tensor {
    /// Picks an element for each entry of `index`, whose shape the result has. Along axis 1 of a matrix,
    /// `result[i, j] = x[i, index[i, j]]`. On the other axes `index` may be smaller than this tensor.
    pub fn gather(&self, index: &Self, axis: impl Index) -> Result<Self> {
        let axis = resolve_axis("gather", axis, self.rank())?;
        let mut x = self.clone();
        for (other, (&wanted, &size)) in index.shape().iter().zip(self.shape()).enumerate() {
            if other != axis && wanted < size && index.rank() == self.rank() {
                x = x.narrow(other, 0, wanted)?;
            }
        }
        apply_one(&Gather { axis }, &[&x, index])
    }

    /// A copy with `values` written where [`gather`](Self::gather) would read: NumPy's `put_along_axis`.
    /// `values` broadcasts to `index`. If a position repeats, the last value stays.
    pub fn scatter(&self, index: &Self, values: &Self, axis: impl Index) -> Result<Self> {
        self.scatter_as("scatter", false, index, values, axis.to_isize())
    }

    /// Like [`scatter`](Self::scatter), but adds the values.
    pub fn scatter_add(&self, index: &Self, values: &Self, axis: impl Index) -> Result<Self> {
        self.scatter_as("scatter_add", true, index, values, axis.to_isize())
    }

    /// An `i32` tensor with a new last axis of `classes` positions, which is 1 at each class id and 0 elsewhere.
    pub fn one_hot(&self, classes: usize) -> Result<Self> {
        let number = |value| Self::full([], value, DType::I32, self.device());
        let zeros = number(0)?.broadcast_to(self.meta().shape.insert(self.rank(), classes))?;
        if classes == 0 && !self.is_empty() {
            return Err(Error::argument("one_hot", "classes", "at least 1", classes));
        }
        zeros.scatter_as("one_hot", false, &self.unsqueeze(-1)?, &number(1)?, -1)
    }

    pub(crate) fn scatter_as(
        &self,
        name: &'static str,
        add: bool,
        index: &Self,
        values: &Self,
        axis: isize,
    ) -> Result<Self> {
        let values = values.broadcast_to(index.shape()).map_err(|_| {
            let expected = format!("a shape that broadcasts to {:?}", index.shape());
            Error::argument(name, "values", expected, values.shape())
        })?;
        apply_one(&Scatter { name, axis: resolve_axis(name, axis, self.rank())?, add }, &[self, index, &values])
    }
}

fn check_index(op: &dyn Primitive, axis: usize, x: &Meta, index: &Meta) -> Result<()> {
    expect_axis(op, axis, x)?;
    index.expect_integer(op.name(), "index")?;
    if index.rank() != x.rank() || index.shape.with(axis, 0) != x.shape.with(axis, 0) {
        let expected = format_args!("shape {:?} apart from axis {axis}", x.shape);
        return Err(Error::argument(op.name(), "index", expected, &index.shape));
    }
    expect_positions(op, axis, x, index)
}

/// No position lies in an empty axis. Kernels cannot report that when the output is empty too.
pub(super) fn expect_positions(op: &dyn Primitive, axis: usize, x: &Meta, index: &Meta) -> Result<()> {
    if x.shape[axis] == 0 && !index.is_empty() {
        return Err(Error::argument(op.name(), "index", format_args!("no positions, as axis {axis} is empty"), index));
    }
    Ok(())
}

/// Takes `x` and `index`, of equal shapes apart from one axis, and picks elements along that axis.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct Gather {
    /// The axis that `index` holds positions of.
    pub axis: usize,
}

impl Primitive for Gather {
    fn name(&self) -> &'static str {
        "gather"
    }

    fn infer(&self, inputs: &[&Meta]) -> Result<Vec<Meta>> {
        let [x, index] = arity(self, inputs)?;
        check_index(self, self.axis, x, index)?;
        Ok(vec![x.with_shape(&index.shape)])
    }

    fn is_linear(&self) -> bool {
        true
    }

    fn vjp(&self, call: &Call<'_>, cotangents: &[Option<Tensor>], _: &[bool]) -> Result<Derivatives> {
        pull_first(2, cotangents, |dy| call.inputs[0].zeros_like()?.scatter_add(&call.inputs[1], dy, self.axis))
    }

    fn vjp_reads(&self, tensor: Recorded, _: &[bool]) -> bool {
        tensor == Recorded::Input(1)
    }

    fn batch(&self, inputs: &[&Tensor], mapped: &[bool]) -> Result<Vec<Tensor>> {
        apply(&Self { axis: self.axis + 1 }, &map_all(inputs, mapped)?.iter().collect::<Vec<_>>())
    }
}

/// Takes `x`, `index` and `values`, and writes the values into a copy of `x` where a [`Gather`] would read.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct Scatter {
    name: &'static str,
    /// The axis that `index` holds positions of.
    pub axis: usize,
    /// Whether values are added. Otherwise the last one for a position stays.
    pub add: bool,
}

impl Scatter {
    /// Whether each value is the one that stays at its position.
    fn survivors(&self, x: &Tensor, index: &Tensor) -> Result<Tensor> {
        let count = index.shape()[self.axis];
        let line = Tensor::iota(count, x.device())?;
        let order = line.reshape([&[count][..], &vec![1; x.rank() - self.axis - 1]].concat())?;
        let blank = Tensor::zeros([], DType::I64, x.device())?.broadcast_to(x.shape())?;
        blank.scatter(index, &order, self.axis)?.gather(index, self.axis)?.eq(&order)
    }
}

impl Primitive for Scatter {
    fn name(&self) -> &'static str {
        self.name
    }

    fn infer(&self, inputs: &[&Meta]) -> Result<Vec<Meta>> {
        let [x, index, values] = arity(self, inputs)?;
        check_index(self, self.axis, x, index)?;
        values.expect_like(self.name, "values", &x.with_shape(&index.shape))?;
        Ok(vec![x.clone()])
    }

    fn is_linear(&self) -> bool {
        true
    }

    fn vjp(&self, call: &Call<'_>, cotangents: &[Option<Tensor>], wanted: &[bool]) -> Result<Derivatives> {
        let ([x, index, values], [Some(dy)]) = (call.inputs, cotangents) else { return Ok(vec![None; 3]) };
        let d_x = || if self.add { Ok(dy.clone()) } else { dy.scatter(index, &values.zeros_like()?, self.axis) };
        let d_values = || {
            let picked = dy.gather(index, self.axis)?;
            if self.add { Ok(picked) } else { self.survivors(x, index)?.select(&picked, 0) }
        };
        Ok(vec![wanted[0].then(d_x).transpose()?, None, wanted[2].then(d_values).transpose()?])
    }

    fn vjp_reads(&self, tensor: Recorded, _: &[bool]) -> bool {
        tensor == Recorded::Input(1)
    }

    fn batch(&self, inputs: &[&Tensor], mapped: &[bool]) -> Result<Vec<Tensor>> {
        apply(&Self { axis: self.axis + 1, ..*self }, &map_all(inputs, mapped)?.iter().collect::<Vec<_>>())
    }
}
