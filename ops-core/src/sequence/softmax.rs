//! Softmax down sequences, and the gradients of softmax.

use super::Ragged;
use crate::{Error, Index, Keep, Result, Tensor};

impl Ragged {
    /// The softmax down each column of each sequence. Its maximum is subtracted first, so large inputs are safe.
    pub fn softmax_sequences(&self) -> Result<Self> {
        self.data().meta().expect_float("softmax_sequences", "x")?;
        let x = self.data().widen()?;
        let scores = Self::from_parts(x.stop_gradient()?, self.lengths().filled()?)?;
        let (maxima, _) = scores.reduce_max()?;
        let exp = self.with_data((x - maxima.backprop_reduce_sum(scores.lengths())?.data())?.exp()?)?;
        self.with_data((exp.data() / exp.totals())?.cast(self.data().dtype())?)
    }

    /// The gradient of the input of [`softmax_sequences`](Self::softmax_sequences), given this gradient of its result `y`.
    pub fn backprop_softmax_sequences(&self, y: &Self) -> Result<Self> {
        y.data().meta().expect_float("backprop_softmax_sequences", "y")?;
        y.data().meta().expect_like("backprop_softmax_sequences", "y", self.data().meta())?;
        if y.lengths() != self.lengths() {
            let expected = format!("lengths {:?}", self.lengths());
            return Err(Error::argument("backprop_softmax_sequences", "y", expected, y.lengths()));
        }
        let y = y.data().widen()?;
        let weighted = self.with_data((self.data().widen()? * &y)?)?;
        self.with_data((weighted.data() - y * weighted.totals())?.cast(self.data().dtype())?)
    }

    /// For each row, the sum of its sequence.
    fn totals(&self) -> Result<Tensor> {
        Ok(self.reduce_sum()?.backprop_reduce_sum(self.lengths())?.into_parts().0)
    }
}

impl Tensor {
    /// The gradient of the input of [`softmax`](Self::softmax), given this gradient of its result `y`.
    pub fn backprop_softmax(&self, y: &Self, axis: impl Index) -> Result<Self> {
        y.meta().expect_float("backprop_softmax", "y")?;
        y.meta().expect_like("backprop_softmax", "y", self.meta())?;
        let (dy, y) = (self.widen()?, y.widen()?);
        ((&dy - (&dy * &y)?.sum(Keep(axis.to_isize()))) * y)?.cast(self.dtype())
    }
}
