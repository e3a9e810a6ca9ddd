//! Reading and adding to whole slices at given positions.

use super::gather::expect_positions;
use super::{expect_axis, pull_first};
use crate::extend::{Call, Derivatives, Meta, Primitive, Recorded, Shape, apply_one, arity, resolve_axis};
use crate::{Index, Result, Tensor};

/// # Slices by position
///
/// Positions have any integer dtype. One outside `0..size` is an error.
impl Tensor {
    /// The slices at the positions `index` along `axis`, which the axes of `index` replace.
    /// Along axis 0 of a table, this looks up rows.
    pub fn take(&self, index: &Self, axis: impl Index) -> Result<Self> {
        apply_one(&Take { axis: resolve_axis("take", axis, self.rank())? }, &[self, index])
    }

    /// A copy with the slices of `values` added where [`take`](Self::take) would read.
    pub fn index_add(&self, index: &Self, values: &Self, axis: impl Index) -> Result<Self> {
        apply_one(&IndexAdd { axis: resolve_axis("index_add", axis, self.rank())? }, &[self, index, values])
    }

    /// The elements in reverse order along `axis`.
    pub fn flip(&self, axis: impl Index) -> Result<Self> {
        let size = self.shape()[resolve_axis("flip", axis, self.rank())?];
        self.take(&Self::iota(size, self.device())?.neg()?.add(size as i64 - 1)?, axis)
    }
}

fn taken(op: &dyn Primitive, axis: usize, x: &Meta, index: &Meta) -> Result<Meta> {
    expect_axis(op, axis, x)?;
    index.expect_integer(op.name(), "index")?;
    expect_positions(op, axis, x, index)?;
    Ok(x.with_shape(x.shape.splice(axis, &index.shape)))
}

/// For an op whose result is empty, so that no kernel follows `index`.
pub(crate) fn check_positions(op: &dyn Primitive, argument: &'static str, index: &Tensor, size: usize) -> Result<()> {
    if index.is_empty() { Ok(()) } else { index.device().backend().check_positions(op.name(), argument, index, size) }
}

/// `index` with one position for every element of the slices that it names.
fn per_element(axis: usize, x: &Tensor, index: &Tensor) -> Result<Tensor> {
    let line = x.shape().iter().map(|_| 1).collect::<Shape>().with(axis, index.len());
    index.reshape(line)?.broadcast_to(x.meta().shape.with(axis, index.len()))
}

/// Takes `x` and `index`, and copies the slices that `index` names.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct Take {
    /// The axis that `index` holds positions of.
    pub axis: usize,
}

impl Primitive for Take {
    fn name(&self) -> &'static str {
        "take"
    }

    fn infer(&self, inputs: &[&Meta]) -> Result<Vec<Meta>> {
        let [x, index] = arity(self, inputs)?;
        Ok(vec![taken(self, self.axis, x, index)?])
    }

    fn check_values(&self, inputs: &[&Tensor]) -> Result<()> {
        check_positions(self, "index", inputs[1], inputs[0].shape()[self.axis])
    }

    fn decompose(&self, inputs: &[&Tensor]) -> Result<Vec<Tensor>> {
        let [x, index] = arity(self, inputs)?;
        let slices = x.gather(&per_element(self.axis, x, index)?, self.axis)?;
        Ok(vec![slices.reshape(x.meta().shape.splice(self.axis, index.shape()))?])
    }

    fn is_linear(&self) -> bool {
        true
    }

    fn vjp(&self, call: &Call<'_>, cotangents: &[Option<Tensor>], _: &[bool]) -> Result<Derivatives> {
        pull_first(2, cotangents, |dy| call.inputs[0].zeros_like()?.index_add(&call.inputs[1], dy, self.axis))
    }

    fn vjp_reads(&self, tensor: Recorded, _: &[bool]) -> bool {
        tensor == Recorded::Input(1)
    }

    fn batch(&self, inputs: &[&Tensor], mapped: &[bool]) -> Result<Vec<Tensor>> {
        let [x, index] = arity(self, inputs)?;
        match mapped {
            [true, false] => Ok(vec![x.take(index, self.axis + 1)?]),
            [false, true] => Ok(vec![x.take(index, self.axis)?.move_axis(self.axis, 0)?]),
            _ => Err(crate::Error::unsupported(self.name(), "batching rule")),
        }
    }
}

/// Takes `x`, `index` and `values`, and adds the values to a copy of `x` where a [`Take`] would read.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct IndexAdd {
    /// The axis that `index` holds positions of.
    pub axis: usize,
}

impl Primitive for IndexAdd {
    fn name(&self) -> &'static str {
        "index_add"
    }

    fn infer(&self, inputs: &[&Meta]) -> Result<Vec<Meta>> {
        let [x, index, values] = arity(self, inputs)?;
        values.expect_like(self.name(), "values", &taken(self, self.axis, x, index)?)?;
        Ok(vec![x.clone()])
    }

    fn check_values(&self, inputs: &[&Tensor]) -> Result<()> {
        check_positions(self, "index", inputs[1], inputs[0].shape()[self.axis])
    }

    fn decompose(&self, inputs: &[&Tensor]) -> Result<Vec<Tensor>> {
        let [x, index, values] = arity(self, inputs)?;
        let index = per_element(self.axis, x, index)?;
        Ok(vec![x.scatter_add(&index, &values.reshape(index.shape())?, self.axis)?])
    }

    fn is_linear(&self) -> bool {
        true
    }

    fn vjp(&self, call: &Call<'_>, cotangents: &[Option<Tensor>], wanted: &[bool]) -> Result<Derivatives> {
        let d_values = cotangents[0].as_ref().filter(|_| wanted[2]).map(|dy| dy.take(&call.inputs[1], self.axis));
        Ok(vec![cotangents[0].clone(), None, d_values.transpose()?])
    }

    fn vjp_reads(&self, tensor: Recorded, _: &[bool]) -> bool {
        tensor == Recorded::Input(1)
    }
}
