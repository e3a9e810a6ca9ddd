//! Norms and variances, whose squares may leave the range of the dtype though the result fits.

use super::pull_first;
use super::reduce::{Reduce, Reducer};
use crate::elementwise::Formula;
use crate::extend::{Call, Derivatives, Meta, Primitive, apply, apply_one, arity};
use crate::internal::primitives::MapReduce;
use crate::{Axes, Keep, Result, Tensor};

/// # Sums of squares
///
/// Each is accurate whenever its result fits the dtype, however large or small the squares are.
impl Tensor {
    /// The L2 norm of all elements. Its gradient at zero is zero.
    pub fn norm(&self) -> Result<Self> {
        self.meta().expect_float("norm", "x")?;
        let op = Squares { sum: Reduce::all(Reducer::Sum, self.rank()), finish: Finish::Root };
        apply_one(&op, &[&self.widen()?])?.cast(self.dtype())
    }

    /// The mean of the squares, on the terms of [`mean`](Self::mean).
    pub fn mean_square(&self, axes: impl Axes) -> Result<Self> {
        let sum = Reduce::new("mean_square", Reducer::Sum, &axes, self.rank())?;
        let finish = Finish::DivideBy(sum.count(self.shape()) as f64);
        apply_one(&Squares { sum, finish }, &[&self.as_float()?])?.cast(self.float_dtype())
    }

    /// The sum of squared distances from the mean, divided by their number less `correction`: 0 for the variance of a
    /// population, 1 for the unbiased estimate from a sample.
    pub fn variance(&self, axes: impl Axes, correction: usize) -> Result<Self> {
        // Half of a distance is always finite.
        static HALF_DISTANCE: Formula<2> = Formula::new("variance", ["x", "mean"], |[x, mean]| [x * 0.5 - mean * 0.5]);
        let sum = Reduce::new("variance", Reducer::Sum, &axes, self.rank())?;
        let finish = Finish::DivideBy(sum.count(self.shape()).saturating_sub(correction) as f64 / 4.0);
        let x = self.as_float()?;
        let rough = HALF_DISTANCE.apply([(&x).into(), (&x.stop_gradient()?.mean(Keep(&axes))?).into()])?;
        // What the mean lost to rounding may be as large as the deviation.
        let centred = rough.sub(&rough.mean(Keep(&axes))?)?;
        apply_one(&Squares { sum, finish }, &[&centred])?.cast(self.float_dtype())
    }
}

/// Sums the squares of floats along some axes. A kernel may sum them plainly, and decline if any left the range.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct Squares {
    /// The sum.
    pub sum: Reduce,
    /// What becomes of it.
    pub finish: Finish,
}

/// The last step of [`Squares`].
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Finish {
    /// The square root.
    Root,
    /// A division.
    DivideBy(f64),
}

impl Squares {
    /// The sums of the squares of `x * factor`, in one pass.
    pub fn sums(&self, x: &Tensor, factor: &Tensor) -> Result<Tensor> {
        static SQUARE: Formula<2> =
            Formula::new("square", ["x", "factor"], |[x, factor]| [(x * factor) * (x * factor)]);
        let map = SQUARE.to_map([x.into(), factor.into()])?;
        apply_one(&MapReduce { map, reduce: self.sum.clone() }, &[x, factor])
    }

    /// The result, from what [`sums`](Self::sums) gave.
    pub fn finish(&self, sums: &Tensor, factor: &Tensor) -> Result<Tensor> {
        static ROOT: Formula<2> = Formula::new("norm", ["sums", "factor"], |[sums, factor]| [sums.sqrt() / factor]);
        static QUOTIENT: Formula<3> =
            Formula::new("mean_square", ["sums", "factor", "divisor"], |[sums, factor, divisor]| {
                [sums / divisor / factor / factor]
            });
        match self.finish {
            Finish::Root => ROOT.apply([sums.into(), factor.into()]),
            Finish::DivideBy(divisor) => QUOTIENT.apply([sums.into(), factor.into(), divisor.into()]),
        }
    }

    /// The derivative of each result by each of its elements.
    fn slopes(&self, call: &Call<'_>) -> Result<Tensor> {
        static DIRECTION: Formula<2> = Formula::new("norm", ["x", "norm"], |[x, norm]| {
            let zero = norm.eq(0.0);
            [zero.select(0.0, x / zero.select(1.0, norm))]
        });
        let x = &call.inputs[0];
        match self.finish {
            Finish::Root => {
                let norms = call.outputs[0].reshape(self.sum.output_shape(x.shape(), true))?;
                DIRECTION.apply([x.into(), (&norms).into()])
            }
            Finish::DivideBy(divisor) => x.div(divisor / 2.0),
        }
    }
}

impl Primitive for Squares {
    fn name(&self) -> &'static str {
        if self.finish == Finish::Root { "norm" } else { "mean_square" }
    }

    fn infer(&self, inputs: &[&Meta]) -> Result<Vec<Meta>> {
        let [x] = arity(self, inputs)?;
        x.expect_float(self.name(), "x")?;
        self.sum.infer(inputs)
    }

    fn decompose(&self, inputs: &[&Tensor]) -> Result<Vec<Tensor>> {
        static SIZE: Formula<1> = Formula::new("abs", ["x"], |[x]| [x.abs()]);
        static FACTOR: Formula<1> = Formula::new("range_factor", ["size"], |[size]| [size.range_factor()]);
        let [x] = arity(self, inputs)?;
        let factor = if x.is_empty() {
            Tensor::ones(self.sum.output_shape(x.shape(), true), x.dtype(), x.device())?
        } else {
            let reduce = Reduce { reducer: Reducer::Max, keep: true, ..self.sum.clone() };
            let largest = apply_one(&MapReduce { map: SIZE.to_map([x.into()])?, reduce }, &[x])?;
            FACTOR.apply([(&largest).into()])?
        };
        let sums = self.sums(x, &factor)?;
        Ok(vec![self.finish(&sums, &factor.reshape(sums.shape())?)?])
    }

    fn jvp(&self, call: &Call<'_>, tangents: &[Option<Tensor>]) -> Result<Derivatives> {
        pull_first(1, tangents, |dx| apply_one(&self.sum, &[&self.slopes(call)?.mul(dx)?]))
    }

    fn vjp(&self, call: &Call<'_>, cotangents: &[Option<Tensor>], _: &[bool]) -> Result<Derivatives> {
        let kept = self.sum.output_shape(call.inputs[0].shape(), true);
        pull_first(1, cotangents, |dy| self.slopes(call)? * dy.reshape(kept))
    }

    fn batch(&self, inputs: &[&Tensor], _: &[bool]) -> Result<Vec<Tensor>> {
        apply(&Self { sum: self.sum.batched(), finish: self.finish }, inputs)
    }
}
