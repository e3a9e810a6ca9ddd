//! How far a run has come, and what it reports on the way.

use std::time::Duration;

use serde::{Deserialize, Serialize};
use sinew_layers::Model;

use super::LossScale;
use crate::loss::Tally;
use crate::{Criterion, Evaluation};

/// What one pass over the training data achieved.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct Epoch {
    /// The epoch's number, from 1.
    pub number: usize,
    /// The [mean loss](Evaluation::loss) on the training data, with dropout, as the epoch went.
    pub loss: f64,
    /// The score on the held-out data, if there is any.
    pub dev: Option<Evaluation>,
    /// The time that this process spent on it, evaluation included: zero if it ended before the run was resumed.
    pub duration: Duration,
}

/// What [`Trainer::fit_with`](crate::Trainer::fit_with) reports as it goes.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub enum Event {
    /// The model was updated with one batch.
    #[non_exhaustive]
    Step {
        /// The epoch's number, from 1.
        epoch: usize,
        /// The examples seen so far in this epoch.
        seen: usize,
        /// Their mean loss.
        loss: f64,
    },
    /// An epoch ended.
    #[non_exhaustive]
    Epoch {
        /// Its results.
        epoch: Epoch,
        /// Whether it is the one to keep so far.
        is_best: bool,
    },
}

/// With the model and the optimizer's memory, this is all that changes in training.
#[derive(Clone, Debug, Default)]
pub(crate) struct Progress {
    pub(crate) history: Vec<Epoch>,
    pub(crate) best: Option<(Epoch, Model)>,
    pub(crate) position: Position,
    /// There is one from the first step of an `f16` model.
    pub(crate) loss_scale: Option<LossScale>,
}

/// The part of the next epoch that is done.
#[derive(Clone, Copy, Debug, Default, Deserialize, Serialize)]
pub(crate) struct Position {
    pub(crate) batches: usize,
    /// The sum of the losses of what they count.
    total_loss: f64,
    /// That count. Version 1 of the checkpoint lacks it, as its sum is over the examples.
    count: Option<f64>,
}

impl Position {
    /// The position after a batch of `examples` with this tally, when `seen` examples came before it.
    pub(super) fn after(self, tally: Tally, examples: usize, seen: usize) -> Self {
        let earlier = self.count.map(|count| Tally { total: self.total_loss, count }).unwrap_or_else(|| {
            let per_example = tally.count / examples as f64;
            Tally { total: self.total_loss * per_example, count: seen as f64 * per_example }
        });
        Self {
            batches: self.batches + 1,
            total_loss: earlier.total + tally.total,
            count: Some(earlier.count + tally.count),
        }
    }

    /// The mean loss of the `seen` examples.
    pub(super) fn mean_loss(self, seen: usize) -> f64 {
        Tally { total: self.total_loss, count: self.count.unwrap_or(seen as f64) }.mean()
    }
}

impl Progress {
    /// Ends an epoch that left the model as `candidate`, and says whether that is the best so far.
    pub(super) fn record(&mut self, epoch: &Epoch, candidate: Model, criterion: &Criterion) -> bool {
        let to_beat = self.best.as_ref().and_then(|(best, _)| best.dev.as_ref());
        let is_best = epoch.dev.as_ref().zip(to_beat).is_none_or(|(dev, best)| criterion.prefers(dev, best));
        if is_best {
            self.best = Some((epoch.clone(), candidate));
        }
        self.history.push(epoch.clone());
        self.position = Position::default();
        is_best
    }

    /// How many epochs in a row have not beaten the best.
    pub(super) fn epochs_waited(&self) -> usize {
        self.best.as_ref().map_or(0, |(best, _)| self.history.len() - best.number)
    }
}
