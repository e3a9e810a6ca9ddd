//! Sums, means and extremes along axes.

use super::{expect_axis, pull_first};
use crate::axis::resolve_sorted;
use crate::extend::{Call, Derivatives, Meta, Primitive, Recorded, Shape, apply, apply_one, arity};
use crate::{Axes, DType, Error, Result, Tensor};

/// # Reductions
///
/// `axes` is one axis, a list, or `..` for all; wrap it in [`Keep`](crate::Keep) to keep the axes with size 1.
/// Results don't depend on the number of threads.
impl Tensor {
    /// The sum, which is 0 over an empty axis. As in NumPy, integers and masks are summed in 64 bits.
    pub fn sum(&self, axes: impl Axes) -> Result<Self> {
        self.summable()?.reduce(Reducer::Sum, &axes)
    }

    /// The mean, which is NaN over an empty axis. Integers and masks give `f64`.
    pub fn mean(&self, axes: impl Axes) -> Result<Self> {
        self.as_float()?.reduce(Reducer::Mean, &axes)?.cast(self.float_dtype())
    }

    /// The largest element. NaN wins, ties share the derivative equally, and an empty axis is an error.
    pub fn max(&self, axes: impl Axes) -> Result<Self> {
        self.reduce(Reducer::Max, &axes)
    }

    /// The smallest element, on the terms of [`max`](Self::max).
    pub fn min(&self, axes: impl Axes) -> Result<Self> {
        self.reduce(Reducer::Min, &axes)
    }

    fn reduce(&self, reducer: Reducer, axes: &dyn Axes) -> Result<Self> {
        let op = Reduce::new(reducer.name(), reducer, axes, self.rank())?;
        if op.axes.is_empty() { Ok(self.clone()) } else { apply_one(&op, &[self]) }
    }

    pub(super) fn float_dtype(&self) -> DType {
        if self.dtype().is_float() { self.dtype() } else { DType::F64 }
    }

    pub(super) fn as_float(&self) -> Result<Self> {
        self.cast(self.float_dtype().computed_in())
    }

    pub(super) fn summable(&self) -> Result<Self> {
        self.cast(sum_dtype(self.dtype()))
    }
}

fn sum_dtype(dtype: DType) -> DType {
    match dtype {
        DType::Bool | DType::I8 | DType::I32 => DType::I64,
        DType::U8 | DType::U32 => DType::U64,
        wide => wide,
    }
}

/// How a [`Reduce`] combines elements.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Reducer {
    /// Adds them.
    Sum,
    /// Adds floats and divides by their number. The mean is right even where the sum overflows.
    Mean,
    /// Takes the largest, or NaN if there is one.
    Max,
    /// Takes the smallest, or NaN if there is one.
    Min,
}

impl Reducer {
    fn name(self) -> &'static str {
        match self {
            Self::Sum => "sum",
            Self::Mean => "mean",
            Self::Max => "max",
            Self::Min => "min",
        }
    }

    fn picks(self) -> bool {
        matches!(self, Self::Max | Self::Min)
    }
}

/// Combines the elements along some axes.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct Reduce {
    /// How.
    pub reducer: Reducer,
    /// The axes, in rising order.
    pub axes: Shape,
    /// Whether they stay in the output, with size 1.
    pub keep: bool,
}

impl Reduce {
    pub(super) fn new(op: &str, reducer: Reducer, axes: &dyn Axes, rank: usize) -> Result<Self> {
        Ok(Self { reducer, axes: resolve_sorted(op, axes, rank)?, keep: axes.keep() })
    }

    /// Combines all the elements of an input that has `rank` axes.
    pub fn all(reducer: Reducer, rank: usize) -> Self {
        Self { reducer, axes: (0..rank).collect(), keep: false }
    }

    /// How many elements of an input of this shape each result combines.
    pub fn count(&self, shape: &[usize]) -> usize {
        self.axes.iter().map(|&axis| shape[axis]).product()
    }

    /// The same op for an input that has a further axis in front.
    pub(super) fn batched(&self) -> Self {
        Self { axes: self.axes.iter().map(|axis| axis + 1).collect(), ..self.clone() }
    }

    pub(super) fn output_shape(&self, x: &[usize], keep: bool) -> Shape {
        let size = |(axis, &size)| if self.axes.contains(&axis) { keep.then_some(1) } else { Some(size) };
        x.iter().enumerate().filter_map(size).collect()
    }

    fn total(&self, x: &Tensor) -> Result<Tensor> {
        apply_one(&Self { reducer: Reducer::Sum, ..self.clone() }, &[x])
    }

    /// Where the input equals the extreme, and how many such places each output has.
    fn ties(&self, call: &Call<'_>) -> Result<(Tensor, Tensor)> {
        let x = &call.inputs[0];
        let tied = x.eq(&call.outputs[0].reshape(self.output_shape(x.shape(), true))?)?.logical_or(&x.is_nan()?)?;
        let count = self.total(&tied.cast(x.dtype().computed_in())?)?;
        Ok((tied, count))
    }
}

impl Primitive for Reduce {
    fn name(&self) -> &'static str {
        self.reducer.name()
    }

    fn infer(&self, inputs: &[&Meta]) -> Result<Vec<Meta>> {
        let [x] = arity(self, inputs)?;
        if self.reducer == Reducer::Mean {
            x.expect_float(self.name(), "x")?;
        }
        for &axis in self.axes.iter() {
            expect_axis(self, axis, x)?;
            if self.reducer.picks() && x.shape[axis] == 0 {
                let expected = format_args!("at least one element along axis {axis}");
                return Err(Error::argument(self.name(), "x", expected, format_args!("shape {:?}", x.shape)));
            }
        }
        Ok(vec![x.with_shape(self.output_shape(&x.shape, self.keep))])
    }

    fn jvp(&self, call: &Call<'_>, tangents: &[Option<Tensor>]) -> Result<Derivatives> {
        pull_first(1, tangents, |dx| {
            if !self.reducer.picks() {
                return apply_one(self, &[dx]);
            }
            let (tied, count) = self.ties(call)?;
            self.total(&tied.select(&dx.widen()?, 0)?)?.div(&count)?.cast(dx.dtype())
        })
    }

    fn vjp(&self, call: &Call<'_>, cotangents: &[Option<Tensor>], _: &[bool]) -> Result<Derivatives> {
        let shape = call.inputs[0].shape();
        let kept = self.output_shape(shape, true);
        pull_first(1, cotangents, |dy| {
            if !self.reducer.picks() {
                let share = if self.reducer == Reducer::Mean { &dy.div(self.count(shape))? } else { dy };
                return share.reshape(kept)?.broadcast_to(shape);
            }
            let (tied, count) = self.ties(call)?;
            tied.select(&dy.widen()?.div(&count)?.cast(dy.dtype())?.reshape(kept)?, 0)
        })
    }

    fn vjp_reads(&self, _: Recorded, _: &[bool]) -> bool {
        self.reducer.picks()
    }

    fn batch(&self, inputs: &[&Tensor], _: &[bool]) -> Result<Vec<Tensor>> {
        apply(&self.batched(), inputs)
    }
}
