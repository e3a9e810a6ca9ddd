//! Softmax down sequences, and the gradients of softmax.

use super::Ragged;
use crate::elementwise::Formula;
use crate::{Error, Index, Keep, Result, Tensor};

impl Ragged {
    /// The softmax down each column of each sequence. Its maximum is subtracted first, so large inputs are safe.
    pub fn softmax_sequences(&self) -> Result<Self> {
        self.data().meta().expect_float("softmax_sequences", "x")?;
        let x = self.data().widen()?;
        // Derivatives pass through the maximum. Its own is then minus the sum of the others', in which nothing cancels.
        let scores = Self::from_parts(x.clone(), self.lengths().filled()?)?;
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
        self.with_data(pull_back(self.data(), y.data(), |terms| self.with_data(terms)?.totals())?)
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
        pull_back(self, y, |terms| terms.sum(Keep(axis.to_isize())))
    }
}

/// `y · (dy - Σ y·dy)`, where `totals` gives the sums.
fn pull_back(dy: &Tensor, y: &Tensor, totals: impl Fn(Tensor) -> Result<Tensor>) -> Result<Tensor> {
    // Where one probability is nearly 1, the sum is nearly its `dy`. Subtracting that from all `dy` first changes
    // nothing if the probabilities sum to 1, and leaves nothing to cancel.
    static OFFSET: Formula<3> = Formula::new("backprop_softmax", ["dy", "y", "mass"], |[dy, y, mass]| {
        [(y.gt(0.99) & (mass - 1.0).abs().lt(1e-5)).select(dy.stop_gradient(), 0.0)]
    });
    let (wide, y) = (dy.widen()?, y.widen()?);
    let offsets = OFFSET.apply([(&wide).into(), (&y).into(), (&totals(y.clone())?).into()])?;
    let shifted = (wide - totals(offsets))?;
    ((&shifted - totals((&shifted * &y)?))? * y)?.cast(dy.dtype())
}
