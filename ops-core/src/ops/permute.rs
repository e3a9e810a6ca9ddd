//! Reordering axes.

use super::pull_first;
use crate::axis::resolve_axes;
use crate::extend::{Call, Derivatives, Meta, Primitive, Recorded, Shape, apply_one, arity, resolve_axis};
use crate::internal::Layout;
use crate::{Error, Index, Result, Tensor};

/// # Reordering axes
///
/// These are views.
impl Tensor {
    /// Axis `i` of the result is axis `axes[i]` of this tensor.
    pub fn permute<I: Index>(&self, axes: impl AsRef<[I]>) -> Result<Self> {
        let axes: Vec<isize> = axes.as_ref().iter().map(|axis| axis.to_isize()).collect();
        if axes.len() != self.rank() {
            return Err(Error::argument("permute", "axes", format_args!("all {} axes", self.rank()), axes));
        }
        self.reorder(resolve_axes("permute", &axes, self.rank())?)
    }

    /// Swaps two axes.
    pub fn transpose(&self, a: impl Index, b: impl Index) -> Result<Self> {
        let mut axes: Shape = (0..self.rank()).collect();
        axes.swap(resolve_axis("transpose", a, self.rank())?, resolve_axis("transpose", b, self.rank())?);
        self.reorder(axes)
    }

    /// Swaps the last two axes.
    pub fn t(&self) -> Result<Self> {
        self.transpose(-2, -1)
    }

    /// Moves axis `from` to position `to`. The others keep their order.
    pub fn move_axis(&self, from: impl Index, to: impl Index) -> Result<Self> {
        let (from, to) = (resolve_axis("move_axis", from, self.rank())?, resolve_axis("move_axis", to, self.rank())?);
        self.reorder((0..self.rank()).filter(|&axis| axis != from).collect::<Shape>().insert(to, from))
    }

    fn reorder(&self, axes: Shape) -> Result<Self> {
        if axes.is_sorted() { Ok(self.clone()) } else { apply_one(&Permute(axes), &[self]) }
    }
}

#[derive(Clone, Debug, PartialEq)]
struct Permute(Shape);

impl Permute {
    fn pick(&self, per_axis: &[usize]) -> Shape {
        self.0.iter().map(|&axis| per_axis[axis]).collect()
    }
}

impl Primitive for Permute {
    fn name(&self) -> &'static str {
        "permute"
    }

    fn infer(&self, inputs: &[&Meta]) -> Result<Vec<Meta>> {
        let [x] = arity(self, inputs)?;
        Ok(vec![x.with_shape(self.pick(&x.shape))])
    }

    fn kernel(&self, inputs: &[&Tensor], outputs: &[Meta]) -> Result<Option<Vec<Tensor>>> {
        let Layout { strides, offset } = &inputs[0].stored()?.layout;
        Ok(Some(vec![inputs[0].view_as(&outputs[0], Layout { strides: self.pick(strides), offset: *offset })?]))
    }

    fn is_linear(&self) -> bool {
        true
    }

    fn vjp(&self, _: &Call<'_>, cotangents: &[Option<Tensor>], _: &[bool]) -> Result<Derivatives> {
        let mut inverse = self.0.clone();
        self.0.iter().enumerate().for_each(|(position, &axis)| inverse[axis] = position);
        pull_first(1, cotangents, |dy| dy.reorder(inverse))
    }

    fn vjp_reads(&self, _: Recorded, _: &[bool]) -> bool {
        false
    }

    fn batch(&self, inputs: &[&Tensor], _: &[bool]) -> Result<Vec<Tensor>> {
        Ok(vec![inputs[0].reorder(std::iter::once(0).chain(self.0.iter().map(|axis| axis + 1)).collect())?])
    }
}
