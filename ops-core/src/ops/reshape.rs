//! The same elements in another shape.

use super::pull_first;
use crate::axis::resolve_sorted;
use crate::extend::{Call, Derivatives, Meta, Primitive, Recorded, Shape, apply_one, arity, resolve_axis};
use crate::internal::Layout;
use crate::{Axes, Error, Index, Result, Tensor};

/// # Reshaping
impl Tensor {
    /// The same elements, in row-major order, in another shape. One size may be -1, for whatever is left.
    /// The result is a view wherever strides can express it.
    pub fn reshape<I: Index>(&self, shape: impl AsRef<[I]>) -> Result<Self> {
        let sizes = || shape.as_ref().iter().map(|size| size.to_isize());
        let known = sizes().filter(|&size| size >= 0).fold(1usize, |len, size| len.saturating_mul(size as usize));
        let rest = match sizes().filter(|&size| size < 0).count() {
            0 => Some(1),
            1 if sizes().all(|size| size >= -1) => self.len().checked_div(known),
            _ => None,
        };
        let Some(rest) = rest.filter(|&rest| rest.saturating_mul(known) == self.len()) else {
            let expected = format_args!("a shape for the {} elements of {:?}", self.len(), self.shape());
            return Err(Error::argument("reshape", "shape", expected, sizes().collect::<Vec<_>>()));
        };
        let shape: Shape = sizes().map(|size| usize::try_from(size).unwrap_or(rest)).collect();
        if *shape == *self.shape() { Ok(self.clone()) } else { apply_one(&Reshape(shape), &[self]) }
    }

    /// Merges the axes from `start` to `end`, both included, into one. A scalar becomes a vector.
    pub fn flatten(&self, start: impl Index, end: impl Index) -> Result<Self> {
        let shape = if self.rank() == 0 { &[1] } else { self.shape() };
        let (first, last) = (resolve_axis("flatten", start, shape.len())?, resolve_axis("flatten", end, shape.len())?);
        if first > last {
            return Err(Error::argument("flatten", "start", format_args!("an axis up to `end`, {last}"), first));
        }
        self.reshape([&shape[..first], &[shape[first..=last].iter().product()], &shape[last + 1..]].concat())
    }

    /// Removes `axes`, which must have size 1. With `..` it removes every axis of size 1.
    pub fn squeeze(&self, axes: impl Axes) -> Result<Self> {
        let removed = resolve_sorted("squeeze", &axes, self.rank())?;
        if let Some(&axis) = removed.iter().find(|&&axis| axes.list().is_some() && self.shape()[axis] != 1) {
            let got = format_args!("axis {axis} of {:?}", self.shape());
            return Err(Error::argument("squeeze", "axes", "axes of size 1", got));
        }
        let kept = self.shape().iter().enumerate().filter(|&(axis, &size)| size != 1 || !removed.contains(&axis));
        self.reshape(kept.map(|(_, &size)| size).collect::<Shape>())
    }

    /// Inserts an axis of size 1, which becomes `axis` of the result.
    pub fn unsqueeze(&self, axis: impl Index) -> Result<Self> {
        self.reshape(self.meta().shape.insert(resolve_axis("unsqueeze", axis, self.rank() + 1)?, 1))
    }
}

#[derive(Clone, Debug, PartialEq)]
struct Reshape(Shape);

impl Primitive for Reshape {
    fn name(&self) -> &'static str {
        "reshape"
    }

    fn infer(&self, inputs: &[&Meta]) -> Result<Vec<Meta>> {
        let [x] = arity(self, inputs)?;
        Ok(vec![x.with_shape(&self.0)])
    }

    fn kernel(&self, inputs: &[&Tensor], outputs: &[Meta]) -> Result<Option<Vec<Tensor>>> {
        let x = inputs[0];
        let view = match x.stored()?.layout.reshape(x.shape(), &self.0) {
            Some(layout) => x.view_as(&outputs[0], layout)?,
            None => x.contiguous()?.view_as(&outputs[0], Layout::row_major(&self.0))?,
        };
        Ok(Some(vec![view]))
    }

    fn is_linear(&self) -> bool {
        true
    }

    fn vjp(&self, call: &Call<'_>, cotangents: &[Option<Tensor>], _: &[bool]) -> Result<Derivatives> {
        pull_first(1, cotangents, |dy| dy.reshape(call.inputs[0].shape()))
    }

    fn vjp_reads(&self, _: Recorded, _: &[bool]) -> bool {
        false
    }

    fn batch(&self, inputs: &[&Tensor], _: &[bool]) -> Result<Vec<Tensor>> {
        Ok(vec![inputs[0].reshape(self.0.insert(0, inputs[0].shape()[0]))?])
    }
}
