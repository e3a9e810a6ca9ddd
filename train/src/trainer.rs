//! The training loop.

use std::time::{Duration, Instant};

use sinew_layers::Model;
use sinew_ops_core::{Error, Key, Result};
use sinew_ops_cpu::cpu;

use crate::{Dataset, Evaluation, Loss, Optimizer, Schedule, minibatches};

/// Trains a model on shuffled batches, evaluates it after each epoch, and keeps the best.
///
/// An epoch's order follows from the seed and the epoch's number, and a step's dropout from the seed and the step's
/// number. So a run has no hidden state: it is the model, the optimizer and the history.
#[derive(Clone, Debug)]
pub struct Trainer {
    loss: Loss,
    optimizer: Optimizer,
    epochs: usize,
    batch_size: Schedule,
    dev_batch_size: usize,
    patience: Option<usize>,
    seed: u64,
    history: Vec<Epoch>,
    best: Option<(Epoch, Model)>,
}

/// What one pass over the training data achieved.
#[derive(Clone, Copy, Debug, PartialEq)]
#[non_exhaustive]
pub struct Epoch {
    /// The epoch's number, from 1.
    pub number: usize,
    /// The mean loss of a training example, with dropout, as the epoch went.
    pub loss: f64,
    /// The score on the held-out data, if there is any.
    pub dev: Option<Evaluation>,
    /// The time taken, evaluation included.
    pub duration: Duration,
}

/// What [`Trainer::fit_with`] reports as it goes.
#[derive(Clone, Copy, Debug)]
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

type Observer<'a> = dyn FnMut(Event) -> Result<()> + 'a;

/// The streams that are drawn from the seed.
const ORDER: u64 = 0;
const DROPOUT: u64 = 1;

impl Trainer {
    /// Ten epochs in batches of 32, with seed 0.
    pub fn new(loss: impl Into<Loss>, optimizer: Optimizer) -> Self {
        Self {
            loss: loss.into(),
            optimizer,
            epochs: 10,
            batch_size: 32.0.into(),
            dev_batch_size: 256,
            patience: None,
            seed: 0,
            history: Vec::new(),
            best: None,
        }
    }

    /// The most passes over the training data.
    #[must_use]
    pub fn with_epochs(self, epochs: usize) -> Self {
        Self { epochs, ..self }
    }

    /// The examples in a batch: a number, or a schedule over the steps of the whole run.
    #[must_use]
    pub fn with_batch_size(self, batch_size: impl Into<Schedule>) -> Self {
        Self { batch_size: batch_size.into(), ..self }
    }

    /// The examples in a batch of held-out data: 256 by default.
    #[must_use]
    pub fn with_dev_batch_size(self, dev_batch_size: usize) -> Self {
        Self { dev_batch_size, ..self }
    }

    /// Stops once this many epochs in a row have not beaten the best. That needs held-out data.
    #[must_use]
    pub fn with_patience(self, patience: impl Into<Option<usize>>) -> Self {
        Self { patience: patience.into(), ..self }
    }

    /// The seed of the shuffling and the dropout.
    #[must_use]
    pub fn with_seed(self, seed: u64) -> Self {
        Self { seed, ..self }
    }

    /// The epochs that have ended.
    pub fn history(&self) -> &[Epoch] {
        &self.history
    }

    /// The optimizer, with what it has learnt.
    pub fn optimizer(&self) -> &Optimizer {
        &self.optimizer
    }

    /// Trains an initialized model, leaves it as it was after its best epoch, and returns that epoch.
    ///
    /// The best has the highest accuracy on `dev` and then the lowest loss; without `dev` it is the last. If the
    /// optimizer keeps averages, they are what is scored and kept. A loss that is not finite stops training with an
    /// error. After any error, too, the model is that of the best epoch, if one had ended.
    pub fn fit(&mut self, model: &mut Model, train: &dyn Dataset, dev: Option<&dyn Dataset>) -> Result<Epoch> {
        self.fit_with(model, train, dev, |_| Ok(()))
    }

    /// As [`fit`](Self::fit), telling `observe` of each step and epoch. An error from it stops training.
    pub fn fit_with(
        &mut self,
        model: &mut Model,
        train: &dyn Dataset,
        dev: Option<&dyn Dataset>,
        mut observe: impl FnMut(Event) -> Result<()>,
    ) -> Result<Epoch> {
        self.check(train, dev)?;
        let outcome = self.run(model, train, dev, &mut observe);
        if let Some((_, best)) = &self.best {
            *model = best.clone();
        }
        outcome?;
        let none_ran = || Error::argument("fit", "epochs", "at least 1", self.epochs);
        self.best.as_ref().map(|(epoch, _)| *epoch).ok_or_else(none_ran)
    }

    fn check(&self, train: &dyn Dataset, dev: Option<&dyn Dataset>) -> Result<()> {
        if train.count()? == 0 || dev.map(Dataset::count).transpose()? == Some(0) {
            return Err(Error::invalid("the training data and the held-out data must each have an example"));
        }
        if self.patience == Some(0) || (self.patience.is_some() && dev.is_none()) {
            return Err(Error::invalid("patience must be at least 1, and needs held-out data"));
        }
        if self.dev_batch_size == 0 {
            return Err(Error::argument("fit", "dev_batch_size", "at least 1", 0));
        }
        self.optimizer.check()
    }

    fn run(
        &mut self,
        model: &mut Model,
        train: &dyn Dataset,
        dev: Option<&dyn Dataset>,
        observe: &mut Observer,
    ) -> Result<()> {
        model.clear_grads();
        while self.history.len() < self.epochs && !self.has_stalled() {
            let (number, start) = (self.history.len() + 1, Instant::now());
            let loss = self.run_epoch(number, model, train, observe)?;
            let candidate = self.optimizer.averaged(model)?;
            for weights in candidate.parameters() {
                if !weights.is_finite()?.all(..)?.item::<bool>()? {
                    return Err(diverged(format!("a parameter stopped being finite in epoch {number}")));
                }
            }
            let dev = dev.map(|dev| self.loss.evaluate(&candidate, dev, self.dev_batch_size)).transpose()?;
            if let Some(Evaluation { loss, .. }) = dev.filter(|dev| !dev.loss.is_finite()) {
                return Err(diverged(format!("the held-out loss became {loss} in epoch {number}")));
            }
            let epoch = Epoch { number, loss, dev, duration: start.elapsed() };
            let to_beat = self.best.as_ref().and_then(|(best, _)| best.dev);
            let is_best = dev.zip(to_beat).is_none_or(|(dev, best)| dev.beats(&best));
            if is_best {
                self.best = Some((epoch, candidate));
            }
            self.history.push(epoch);
            observe(Event::Epoch { epoch, is_best })?;
        }
        Ok(())
    }

    fn has_stalled(&self) -> bool {
        let waited = self.best.as_ref().map(|(best, _)| self.history.len() - best.number);
        waited.zip(self.patience).is_some_and(|(waited, patience)| waited >= patience)
    }

    /// Returns the mean loss.
    fn run_epoch(
        &mut self,
        epoch: usize,
        model: &mut Model,
        train: &dyn Dataset,
        observe: &mut Observer,
    ) -> Result<f64> {
        let order = Key::new(self.seed, cpu())?.fold_in(ORDER)?.fold_in(epoch as u64)?;
        let dropout = Key::new(self.seed, model.device())?.fold_in(DROPOUT)?;
        let sizes = self.batch_size.clone().skip(self.optimizer.steps());
        let (mut total, mut seen) = (0.0, 0);
        for (batch, indices) in (1..).zip(minibatches(train.count()?, &sizes, Some(&order))?) {
            let (x, truths) = train.batch(&indices, model.device())?;
            let loss = self.loss.backward(model, x, truths, dropout.fold_in(self.optimizer.steps())?)?;
            total += self.loss.total(&loss, indices.len())?;
            seen += indices.len();
            if !total.is_finite() {
                model.clear_grads();
                return Err(diverged(format!("the loss became {total} at batch {batch} of epoch {epoch}")));
            }
            self.optimizer.step(model)?;
            observe(Event::Step { epoch, seen, loss: total / seen as f64 })?;
        }
        Ok(total / seen as f64)
    }
}

fn diverged(what: String) -> Error {
    Error::invalid(format!("{what}; to avoid NaN and infinity, lower the learning rate or scale the inputs"))
}
