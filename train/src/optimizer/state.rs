//! What is remembered about one parameter.

use sinew_ops_core::elementwise::Formula;
use sinew_ops_core::extend::Meta;
use sinew_ops_core::{Result, Tensor};

/// Every tensor here is [like](state_meta) the parameter.
#[derive(Clone, Debug, Default)]
pub(crate) struct State {
    pub(crate) updates: u64,
    /// The mean and the mean square. Where the second is negative, it is [scaled](super::adam::shrink).
    pub(crate) moments: Option<[Tensor; 2]>,
    /// Momentum's decaying sum of the gradients.
    pub(crate) velocity: Option<Tensor>,
    /// It starts at zero, as in Thinc, so it is too small by the factor [`coverage`].
    pub(crate) average: Option<Tensor>,
    /// Half-precision weights before they were rounded. Without it, a small step would be lost.
    pub(crate) master: Option<Tensor>,
}

impl State {
    pub(super) fn tensors(&self) -> impl Iterator<Item = &Tensor> {
        self.moments.iter().flatten().chain(&self.velocity).chain(&self.average).chain(&self.master)
    }

    /// Starts or drops the average.
    pub(super) fn keep_average(&mut self, is_kept: bool, weights: &Tensor) -> Result<()> {
        self.average = match self.average.take() {
            _ if !is_kept => None,
            None if self.updates == 0 => Some(zeros_beside(weights)?),
            None => Some(weights.widen()?.mul(coverage(self.updates))?),
            average => average,
        };
        Ok(())
    }

    /// The weighted mean of the values that the parameter has had.
    pub(super) fn unbiased_average(&self) -> Result<Option<Tensor>> {
        let average = self.average.as_ref().filter(|_| self.updates > 0);
        average.map(|average| average.div(coverage(self.updates))).transpose()
    }

    /// Takes out the master copy of `weights`. An element that doesn't round to its weight any more has been set by
    /// someone else, and follows it.
    pub(super) fn take_master(&mut self, weights: &Tensor) -> Result<Tensor> {
        static FOLLOW: Formula<2> = Formula::new("master_weights", ["master", "weights"], |[master, w]| {
            [master.cast(w.dtype()).eq(w).select(master, w.cast(master.dtype()))]
        });
        let Some(mut master) = self.master.take() else { return weights.widen() };
        FOLLOW.update([&mut master], &[weights.into()])?;
        Ok(master)
    }

    /// Keeps `master`, and rounds it into the memory of `weights`.
    pub(super) fn put_master(&mut self, master: Tensor, weights: &mut Tensor) -> Result<()> {
        static ROUND: Formula<2> =
            Formula::new("master_weights", ["weights", "master"], |[w, master]| [master.cast(w.dtype())]);
        ROUND.update([weights], &[(&*self.master.insert(master)).into()])
    }
}

/// How far update `t`, from 1, moves the average to the weights.
pub(super) fn pull(t: f64) -> f64 {
    1.0 - ((1.0 + t) / (10.0 + t)).min(0.9999)
}

/// The share of the average that is no longer its first value.
///
/// The product of `1 - pull` over the updates cancels to nine factors, and has vanished before the cap applies.
fn coverage(updates: u64) -> f64 {
    1.0 - (2..=10).map(f64::from).map(|k| k / (updates as f64 + k)).product::<f64>()
}

/// The shape and device of `weights`, in the dtype that they are computed in.
pub(crate) fn state_meta(weights: &Tensor) -> Meta {
    weights.meta().with_dtype(weights.dtype().computed_in())
}

/// The first value of a moment or an average.
pub(super) fn zeros_beside(weights: &Tensor) -> Result<Tensor> {
    Tensor::zeros([], weights.dtype().computed_in(), weights.device())?.broadcast_to(weights.shape())
}
