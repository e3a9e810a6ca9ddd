//! Repeating a tensor along new or unit axes.

use super::pull_first;
use crate::extend::{Call, Derivatives, Meta, Primitive, Recorded, Shape, apply_one, arity, broadcast_shapes};
use crate::{Error, Result, Tensor};

/// # Broadcasting
impl Tensor {
    /// A view with the given shape, which this tensor must broadcast to.
    pub fn broadcast_to(&self, shape: impl AsRef<[usize]>) -> Result<Self> {
        let shape = shape.as_ref();
        if shape == self.shape() { Ok(self.clone()) } else { apply_one(&Broadcast(shape.into()), &[self]) }
    }

    /// Sums down to `shape`, which must broadcast to this tensor's. It is the gradient of a broadcast.
    pub fn sum_to(&self, shape: impl AsRef<[usize]>) -> Result<Self> {
        let shape = shape.as_ref();
        if shape == self.shape() {
            return Ok(self.clone());
        }
        if !reaches(shape, self.shape()) {
            let expected = format!("a shape that broadcasts to {:?}", self.shape());
            return Err(Error::argument("sum_to", "shape", expected, shape));
        }
        let added = self.rank() - shape.len();
        let repeated = |&axis: &usize| axis < added || shape[axis - added] != self.shape()[axis];
        self.sum((0..self.rank()).filter(repeated).collect::<Vec<_>>())?.reshape(shape)
    }
}

fn reaches(from: &[usize], to: &[usize]) -> bool {
    broadcast_shapes(from, to).as_deref() == Some(to)
}

#[derive(Clone, Debug, PartialEq)]
struct Broadcast(Shape);

impl Primitive for Broadcast {
    fn name(&self) -> &'static str {
        "broadcast_to"
    }

    fn infer(&self, inputs: &[&Meta]) -> Result<Vec<Meta>> {
        let [x] = arity(self, inputs)?;
        if !reaches(&x.shape, &self.0) {
            let expected = format_args!("a shape that {:?} broadcasts to", x.shape);
            return Err(Error::argument(self.name(), "shape", expected, &self.0));
        }
        Ok(vec![x.with_shape(&self.0)])
    }

    fn kernel(&self, inputs: &[&Tensor], outputs: &[Meta]) -> Result<Option<Vec<Tensor>>> {
        let x = inputs[0];
        Ok(Some(vec![x.view_as(&outputs[0], x.stored()?.layout.broadcast(x.shape(), &self.0))?]))
    }

    fn is_linear(&self) -> bool {
        true
    }

    fn vjp(&self, call: &Call<'_>, cotangents: &[Option<Tensor>], _: &[bool]) -> Result<Derivatives> {
        pull_first(1, cotangents, |dy| dy.sum_to(call.inputs[0].shape()))
    }

    fn vjp_reads(&self, _: Recorded, _: &[bool]) -> bool {
        false
    }

    fn batch(&self, inputs: &[&Tensor], _: &[bool]) -> Result<Vec<Tensor>> {
        let mut x = inputs[0].clone();
        while x.rank() <= self.0.len() {
            x = x.unsqueeze(1)?;
        }
        Ok(vec![x.broadcast_to(self.0.insert(0, x.shape()[0]))?])
    }
}
