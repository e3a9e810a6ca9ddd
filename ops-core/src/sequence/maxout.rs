//! The largest of several pieces, alone and fused with the product that makes them.

use super::Ragged;
use super::seq2col::{Seq2Col, Windows};
use crate::extend::{Meta, Primitive, apply, apply_one, arity};
use crate::{DType, Error, Result, Tensor};

/// # Maxout
///
/// The first of tied pieces wins, and gets the whole derivative. So does the first NaN.
impl Tensor {
    /// The largest piece along the last axis, and its `i64` position.
    pub fn maxout(&self) -> Result<(Self, Self)> {
        if self.shape().last().is_none_or(|&pieces| pieces == 0) {
            return Err(Error::argument("maxout", "x", "a last axis with at least one piece", self.meta()));
        }
        let which = self.argmax(-1)?;
        Ok((self.take_which(&which)?, which))
    }

    /// The pieces at the positions `which` along the last axis.
    pub fn take_which(&self, which: &Self) -> Result<Self> {
        if self.shape().split_last().is_none_or(|(_, leading)| leading != which.shape()) {
            let expected = format!("shape {:?} without its last axis", self.shape());
            return Err(Error::argument("take_which", "which", expected, which.shape()));
        }
        self.gather(&which.unsqueeze(-1)?, -1).map_err(|error| error.within("take_which"))?.squeeze(-1)
    }

    /// The gradient of the input of [`maxout`](Self::maxout), given this gradient of the maxima.
    pub fn backprop_maxout(&self, which: &Self, pieces: usize) -> Result<Self> {
        which.meta().expect_like("backprop_maxout", "which", &self.meta().with_dtype(which.dtype()))?;
        let zeros = Self::zeros(self.meta().shape.insert(self.rank(), pieces), self.dtype(), self.device())?;
        zeros.scatter(&which.unsqueeze(-1)?, &self.unsqueeze(-1)?, -1).map_err(|error| error.within("backprop_maxout"))
    }

    /// The [`maxout`](Self::maxout) of `x · weightᵀ + bias` as one op, which keeps no pieces for its gradient.
    /// `x` is `[rows, inputs]`, `weight` is `[outputs, pieces, inputs]` and `bias` is `[outputs, pieces]`.
    pub fn linear_maxout(&self, weight: &Self, bias: &Self) -> Result<Self> {
        self.window_maxout(0, weight, bias)
    }

    /// The [`linear_maxout`](Self::linear_maxout) of [`seq2col`](Self::seq2col), which is not kept either.
    pub fn window_maxout(&self, window: usize, weight: &Self, bias: &Self) -> Result<Self> {
        Maxout { windows: Windows::over("maxout", self, window)? }.maxima([self, weight, bias])
    }
}

impl Ragged {
    /// [`Tensor::window_maxout`] of each sequence alone.
    pub fn window_maxout(&self, window: usize, weight: &Tensor, bias: &Tensor) -> Result<Self> {
        self.with_data(Maxout { windows: self.windows(window) }.maxima([self.data(), weight, bias])?)
    }
}

/// Takes `x`, a weight and a bias. Gives the largest piece of each output for each window, and its `i32` position.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct Maxout {
    /// The rows of `x` that each row of the result sees.
    pub windows: Windows,
}

impl Maxout {
    fn maxima(&self, inputs: [&Tensor; 3]) -> Result<Tensor> {
        Ok(apply(self, &inputs)?.swap_remove(0))
    }
}

impl Primitive for Maxout {
    fn name(&self) -> &'static str {
        "maxout"
    }

    fn infer(&self, inputs: &[&Meta]) -> Result<Vec<Meta>> {
        let [x, weight, bias] = arity(self, inputs)?;
        x.expect_float(self.name(), "x")?;
        let [rows, width] = self.windows.check(self.name(), x)?;
        let seen = width.saturating_mul(self.windows.span());
        let (outputs, pieces) = match weight.shape[..] {
            [outputs, pieces, inputs] if inputs == seen && weight.dtype == x.dtype => (outputs, pieces),
            _ => {
                let expected = format_args!("{}[outputs, pieces, {seen}]", x.dtype);
                return Err(Error::argument(self.name(), "weight", expected, weight));
            }
        };
        if !matches!(i32::try_from(pieces), Ok(1..)) {
            return Err(Error::argument(self.name(), "weight", "from 1 to 2^31 - 1 pieces", pieces));
        }
        bias.expect_like(self.name(), "bias", &x.with_shape([outputs, pieces]))?;
        let maxima = x.with_shape([rows, outputs]);
        Ok(vec![maxima.clone(), maxima.with_dtype(DType::I32)])
    }

    fn decompose(&self, inputs: &[&Tensor]) -> Result<Vec<Tensor>> {
        let [x, weight, bias] = arity(self, inputs)?;
        let seen = match self.windows.reach {
            0 => x.clone(),
            _ => apply_one(&Seq2Col { windows: self.windows.clone(), backward: false }, &[x])?,
        };
        let pieces = seen.linear(&weight.flatten(0, 1)?, Some(&bias.flatten(0, 1)?))?;
        let (maxima, which) = pieces.reshape(bias.meta().shape.insert(0, x.shape()[0]))?.maxout()?;
        Ok(vec![maxima, which.cast(DType::I32)?])
    }
}
