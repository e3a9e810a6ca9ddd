//! Cutting a window out of a tensor, and its transpose: placing a tensor in a larger one.

use std::ops::{Bound, RangeBounds};

use super::pull_first;
use crate::extend::{Call, Derivatives, Meta, Primitive, Recorded, Shape, apply, apply_one, arity, resolve_axis};
use crate::internal::Layout;
use crate::{Error, Index, Result, Scalar, Tensor};

/// # Slicing and padding
impl Tensor {
    /// A view of `range` along `axis`. As in Python, negative bounds count from the end, and bounds are clamped.
    pub fn slice(&self, axis: impl Index, range: impl RangeBounds<isize>) -> Result<Self> {
        self.slice_step(axis, range, 1)
    }

    /// A view of every `step`-th position of `range` along `axis`.
    pub fn slice_step(&self, axis: impl Index, range: impl RangeBounds<isize>, step: usize) -> Result<Self> {
        let axis = resolve_axis("slice", axis, self.rank())?;
        if step == 0 {
            return Err(Error::argument("slice", "step", "at least 1", step));
        }
        let size = self.shape()[axis] as isize;
        let locate = |bound: isize, past: isize| {
            (if bound < 0 { bound + size } else { bound }).saturating_add(past).clamp(0, size) as usize
        };
        let start = match range.start_bound() {
            Bound::Included(&start) => locate(start, 0),
            Bound::Excluded(&start) => locate(start, 1),
            Bound::Unbounded => 0,
        };
        let end = match range.end_bound() {
            Bound::Included(&end) => locate(end, 1),
            Bound::Excluded(&end) => locate(end, 0),
            Bound::Unbounded => size as usize,
        };
        let len = end.saturating_sub(start).div_ceil(step);
        self.cut(axis, start, len, if len > 1 { step } else { 1 })
    }

    /// A view of exactly `len` positions from `start` along `axis`.
    pub fn narrow(&self, axis: impl Index, start: usize, len: usize) -> Result<Self> {
        let axis = resolve_axis("narrow", axis, self.rank())?;
        let (size, end) = (self.shape()[axis], start.saturating_add(len));
        if end > size {
            return Err(Error::argument("narrow", "len", format_args!("a range inside 0..{size}"), start..end));
        }
        self.cut(axis, start, len, 1)
    }

    /// A view of one position along `axis`, without that axis. A negative position counts from the end.
    pub fn at(&self, axis: impl Index, position: impl Index) -> Result<Self> {
        let axis = resolve_axis("at", axis, self.rank())?;
        let size = self.shape()[axis];
        let position = resolve_axis("at", position, size).map_err(|_| {
            Error::argument("at", "position", format_args!("a position in -{size}..{size}"), position.to_isize())
        })?;
        self.cut(axis, position, 1, 1)?.squeeze(axis)
    }

    /// Surrounds the tensor with `value`. `widths` has a `(before, after)` pair for every axis.
    pub fn pad(&self, widths: impl AsRef<[(usize, usize)]>, value: impl Into<Scalar>) -> Result<Self> {
        let widths = widths.as_ref();
        if widths.len() != self.rank() {
            return Err(Error::argument("pad", "widths", format_args!("{} pairs", self.rank()), widths));
        }
        let sizes = widths.iter().zip(self.shape());
        let shape = sizes.map(|(&(before, after), &size)| before.saturating_add(size).saturating_add(after)).collect();
        let window = Window { starts: widths.iter().map(|width| width.0).collect(), ..Window::all(self.shape()) };
        apply_one(&Pad { window, shape, value: value.into() }, &[self])
    }

    fn cut(&self, axis: usize, start: usize, len: usize, step: usize) -> Result<Self> {
        if len == self.shape()[axis] {
            return Ok(self.clone());
        }
        let mut window = Window::all(self.shape());
        (window.starts[axis], window.sizes[axis], window.steps[axis]) = (start, len, step);
        apply_one(&Cut(window), &[self])
    }
}

/// Evenly spaced positions along every axis.
#[derive(Clone, Debug, PartialEq)]
pub struct Window {
    starts: Shape,
    sizes: Shape,
    steps: Shape,
}

impl Window {
    fn all(shape: &[usize]) -> Self {
        Self {
            starts: shape.iter().map(|_| 0).collect(),
            sizes: shape.into(),
            steps: shape.iter().map(|_| 1).collect(),
        }
    }

    /// The layout of the window in a tensor that has `layout`.
    pub fn within(&self, layout: &Layout) -> Layout {
        let offset = layout.offset + self.starts.iter().zip(&*layout.strides).map(|(a, b)| a * b).sum::<usize>();
        Layout { strides: self.steps.iter().zip(&*layout.strides).map(|(a, b)| a * b).collect(), offset }
    }

    fn batched(&self, size: usize) -> Self {
        Self { starts: self.starts.insert(0, 0), sizes: self.sizes.insert(0, size), steps: self.steps.insert(0, 1) }
    }
}

#[derive(Clone, Debug, PartialEq)]
struct Cut(Window);

impl Primitive for Cut {
    fn name(&self) -> &'static str {
        "slice"
    }

    fn infer(&self, inputs: &[&Meta]) -> Result<Vec<Meta>> {
        let [x] = arity(self, inputs)?;
        Ok(vec![x.with_shape(&self.0.sizes)])
    }

    fn kernel(&self, inputs: &[&Tensor], outputs: &[Meta]) -> Result<Option<Vec<Tensor>>> {
        Ok(Some(vec![inputs[0].view_as(&outputs[0], self.0.within(&inputs[0].stored()?.layout))?]))
    }

    fn is_linear(&self) -> bool {
        true
    }

    fn vjp(&self, call: &Call<'_>, cotangents: &[Option<Tensor>], _: &[bool]) -> Result<Derivatives> {
        let pad = Pad { window: self.0.clone(), shape: call.inputs[0].shape().into(), value: 0.into() };
        pull_first(1, cotangents, |dy| apply_one(&pad, &[dy]))
    }

    fn vjp_reads(&self, _: Recorded, _: &[bool]) -> bool {
        false
    }

    fn batch(&self, inputs: &[&Tensor], _: &[bool]) -> Result<Vec<Tensor>> {
        apply(&Self(self.0.batched(inputs[0].shape()[0])), inputs)
    }
}

/// Places its input at a window of a tensor that holds one value elsewhere.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct Pad {
    /// Where the input goes.
    pub window: Window,
    /// The shape of the output.
    pub shape: Shape,
    /// What surrounds the input.
    pub value: Scalar,
}

impl Primitive for Pad {
    fn name(&self) -> &'static str {
        "pad"
    }

    fn infer(&self, inputs: &[&Meta]) -> Result<Vec<Meta>> {
        let [x] = arity(self, inputs)?;
        x.expect_like(self.name(), "x", &x.with_shape(&self.window.sizes))?;
        if !self.value.fits(x.dtype) {
            return Err(Error::argument(
                self.name(),
                "value",
                format_args!("a number that {} holds", x.dtype),
                self.value,
            ));
        }
        Ok(vec![x.with_shape(&self.shape)])
    }

    fn jvp(&self, _: &Call<'_>, tangents: &[Option<Tensor>]) -> Result<Derivatives> {
        pull_first(1, tangents, |dx| apply_one(&Self { value: 0.into(), ..self.clone() }, &[dx]))
    }

    fn vjp(&self, _: &Call<'_>, cotangents: &[Option<Tensor>], _: &[bool]) -> Result<Derivatives> {
        pull_first(1, cotangents, |dy| apply_one(&Cut(self.window.clone()), &[dy]))
    }

    fn vjp_reads(&self, _: Recorded, _: &[bool]) -> bool {
        false
    }

    fn batch(&self, inputs: &[&Tensor], _: &[bool]) -> Result<Vec<Tensor>> {
        let size = inputs[0].shape()[0];
        apply(&Self { window: self.window.batched(size), shape: self.shape.insert(0, size), value: self.value }, inputs)
    }
}
