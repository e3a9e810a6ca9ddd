//! Joining tensors along an axis, and its transpose: splitting one.

use std::borrow::Borrow;

use super::{expect_axis, expect_dtype};
use crate::extend::{Call, Derivatives, Meta, Primitive, Recorded, apply, apply_one, arity, map_all, resolve_axis};
use crate::{Error, Index, Result, Tensor};

/// The most views that an axis is cut into by their number. Each takes memory, however small the tensor is.
const MAX_PARTS: usize = 1 << 24;

/// # Joining and splitting
impl Tensor {
    /// Joins tensors end to end along `axis`. Their other sizes must agree.
    pub fn concat(tensors: &[impl Borrow<Self>], axis: impl Index) -> Result<Self> {
        let tensors: Vec<&Self> = tensors.iter().map(Borrow::borrow).collect();
        let axis = resolve_axis("concat", axis, first("concat", &tensors)?.rank())?;
        if let [only] = tensors[..] { Ok(only.clone()) } else { apply_one(&Concat { axis }, &tensors) }
    }

    /// Joins tensors of one shape along a new axis, which becomes `axis` of the result.
    pub fn stack(tensors: &[impl Borrow<Self>], axis: impl Index) -> Result<Self> {
        let model = first("stack", tensors)?.borrow().meta();
        let axis = resolve_axis("stack", axis, model.rank() + 1)?;
        let lift =
            |tensor: &Self| tensor.meta().expect_like("stack", "tensors", model).and_then(|()| tensor.unsqueeze(axis));
        Self::concat(&tensors.iter().map(Borrow::borrow).map(lift).collect::<Result<Vec<_>>>()?, axis)
    }

    /// Views of consecutive parts along `axis`, with the given sizes, which must add up to the axis.
    pub fn split(&self, sizes: impl AsRef<[usize]>, axis: impl Index) -> Result<Vec<Self>> {
        apply(&Split { axis: resolve_axis("split", axis, self.rank())?, sizes: sizes.as_ref().to_vec() }, &[self])
    }

    /// Views of `count` equal parts along `axis`: NumPy's `split` with a number.
    pub fn split_evenly(&self, count: usize, axis: impl Index) -> Result<Vec<Self>> {
        let size = self.shape()[resolve_axis("split", axis, self.rank())?];
        if size.checked_rem(count) != Some(0) {
            return Err(Error::argument("split", "count", format_args!("a divisor of {size}"), count));
        }
        self.split(equal_parts("split", "count", size / count, count)?, axis)
    }

    /// A view of each position along `axis`, without that axis. It undoes [`stack`](Self::stack).
    pub fn unstack(&self, axis: impl Index) -> Result<Vec<Self>> {
        let axis = resolve_axis("unstack", axis, self.rank())?;
        let sizes = equal_parts("unstack", "axis", 1, self.shape()[axis])?;
        self.split(sizes, axis)?.iter().map(|part| part.squeeze(axis)).collect()
    }
}

fn equal_parts(op: &str, argument: &str, size: usize, count: usize) -> Result<Vec<usize>> {
    if count > MAX_PARTS {
        return Err(Error::argument(op, argument, "at most 2^24 parts", count));
    }
    Ok(vec![size; count])
}

fn first<'a, T>(op: &str, tensors: &'a [T]) -> Result<&'a T> {
    tensors.first().ok_or_else(|| Error::argument(op, "tensors", "at least one tensor", format_args!("none")))
}

/// Joins its inputs end to end.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct Concat {
    /// The axis along which they are joined.
    pub axis: usize,
}

impl Primitive for Concat {
    fn name(&self) -> &'static str {
        "concat"
    }

    fn infer(&self, inputs: &[&Meta]) -> Result<Vec<Meta>> {
        let model = first(self.name(), inputs)?;
        expect_axis(self, self.axis, model)?;
        let mut total = 0usize;
        for (position, x) in inputs.iter().enumerate() {
            expect_dtype(self, "tensors", x, model)?;
            if x.rank() != model.rank() || x.shape.with(self.axis, 0) != model.shape.with(self.axis, 0) {
                let expected = format_args!("shape {:?} apart from axis {}", model.shape, self.axis);
                return Err(Error::argument(self.name(), format_args!("tensors[{position}]"), expected, &x.shape));
            }
            total = total.saturating_add(x.shape[self.axis]);
        }
        Ok(vec![model.with_shape(model.shape.with(self.axis, total))])
    }

    fn is_linear(&self) -> bool {
        true
    }

    fn vjp(&self, call: &Call<'_>, cotangents: &[Option<Tensor>], _: &[bool]) -> Result<Derivatives> {
        let Some(dy) = &cotangents[0] else { return Ok(vec![None; call.inputs.len()]) };
        let sizes: Vec<_> = call.inputs.iter().map(|x| x.shape()[self.axis]).collect();
        Ok(dy.split(sizes, self.axis)?.into_iter().map(Some).collect())
    }

    fn vjp_reads(&self, _: Recorded, _: &[bool]) -> bool {
        false
    }

    fn batch(&self, inputs: &[&Tensor], mapped: &[bool]) -> Result<Vec<Tensor>> {
        Ok(vec![Tensor::concat(&map_all(inputs, mapped)?, self.axis + 1)?])
    }
}

/// One op for all the parts, so that their gradients are joined once instead of each being padded.
#[derive(Clone, Debug, PartialEq)]
struct Split {
    axis: usize,
    sizes: Vec<usize>,
}

impl Primitive for Split {
    fn name(&self) -> &'static str {
        "split"
    }

    fn infer(&self, inputs: &[&Meta]) -> Result<Vec<Meta>> {
        let [x] = arity(self, inputs)?;
        let size = x.shape[self.axis];
        if self.sizes.iter().fold(0usize, |total, &part| total.saturating_add(part)) != size {
            return Err(Error::argument(
                self.name(),
                "sizes",
                format_args!("sizes that add up to {size}"),
                &self.sizes,
            ));
        }
        Ok(self.sizes.iter().map(|&part| x.with_shape(x.shape.with(self.axis, part))).collect())
    }

    fn decompose(&self, inputs: &[&Tensor]) -> Result<Vec<Tensor>> {
        let mut end = 0;
        let cut = |&part: &usize| {
            end += part;
            inputs[0].narrow(self.axis, end - part, part)
        };
        self.sizes.iter().map(cut).collect()
    }

    fn is_linear(&self) -> bool {
        true
    }

    fn vjp(&self, call: &Call<'_>, cotangents: &[Option<Tensor>], _: &[bool]) -> Result<Derivatives> {
        let parts = cotangents.iter().zip(call.outputs).map(|(dy, y)| dy.clone().map_or_else(|| y.zeros_like(), Ok));
        Ok(vec![Some(Tensor::concat(&parts.collect::<Result<Vec<_>>>()?, self.axis)?)])
    }

    fn vjp_reads(&self, _: Recorded, _: &[bool]) -> bool {
        false
    }

    fn batch(&self, inputs: &[&Tensor], _: &[bool]) -> Result<Vec<Tensor>> {
        inputs[0].split(&self.sizes, self.axis + 1)
    }
}
