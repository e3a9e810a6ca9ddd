//! The training loop's settings.

mod identity;
mod loss_scale;
mod progress;
mod run;
mod samples;
mod start;

use std::collections::BTreeMap;
use std::fmt::Display;

use sinew_layers::{Model, UpdateRule};
use sinew_ops_core::{DType, Error, Result};

pub(crate) use self::identity::{Identity, abridged};
pub(crate) use self::loss_scale::LossScale;
pub use self::progress::{Epoch, Event};
pub(crate) use self::progress::{Position, Progress};
use self::run::{Run, Saving};
use crate::batching::count_steps;
use crate::fingerprint::{hash_frozen, hash_model};
use crate::optimizer::Memory;
use crate::{Checkpoint, Criterion, Dataset, Loss, Optimizer, Ranks, Schedule};

/// Trains a model on shuffled batches, evaluates it after each epoch, and keeps the best.
///
/// An epoch's order follows from the seed and the epoch's number, and a step's dropout from the seed and the step's
/// number. So a run has no hidden state: it is the model, the optimizer and the history, which a [`Checkpoint`] keeps.
#[derive(Clone, Debug)]
pub struct Trainer {
    loss: Loss,
    optimizer: Optimizer,
    epochs: usize,
    batch_size: Schedule,
    micro_batch_size: Option<usize>,
    dev_batch_size: usize,
    patience: Option<usize>,
    criterion: Criterion,
    seed: u64,
    settings: BTreeMap<String, String>,
    checkpoint: Option<Checkpoint>,
    ranks: Ranks,
    progress: Progress,
    /// Whether what the optimizer remembers is from an earlier run.
    has_run: bool,
}

impl Trainer {
    /// Ten epochs in batches of 32, with seed 0.
    pub fn new(loss: impl Into<Loss>, optimizer: Optimizer) -> Self {
        Self {
            loss: loss.into(),
            optimizer,
            epochs: 10,
            batch_size: 32.0.into(),
            micro_batch_size: None,
            dev_batch_size: 256,
            patience: None,
            criterion: Criterion::default(),
            seed: 0,
            settings: BTreeMap::new(),
            checkpoint: None,
            ranks: Ranks::default(),
            progress: Progress::default(),
            has_run: false,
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

    /// Accumulates a step's gradients over parts of its batch that have at most this many examples, to save memory.
    ///
    /// The step is that of the whole batch, but for the dropout masks and for what a batch norm measures.
    #[must_use]
    pub fn with_micro_batch_size(self, micro_batch_size: impl Into<Option<usize>>) -> Self {
        Self { micro_batch_size: micro_batch_size.into(), ..self }
    }

    /// With `BF16`, trains an `f32` model in [mixed precision](sinew_layers::Mode::with_compute_dtype). It is still
    /// scored and kept in `f32`.
    #[must_use]
    pub fn with_compute_dtype(mut self, dtype: DType) -> Self {
        self.loss.compute_dtype = dtype;
        self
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

    /// What chooses the best epoch on the held-out data.
    #[must_use]
    pub fn with_criterion(self, criterion: Criterion) -> Self {
        Self { criterion, ..self }
    }

    /// The seed of the shuffling and the dropout.
    #[must_use]
    pub fn with_seed(self, seed: u64) -> Self {
        Self { seed, ..self }
    }

    /// Saves the run as it goes, and resumes it if the checkpoint says so.
    ///
    /// A resumed run ends with the same bytes as one that never stopped. It must have the same layers, optimizer, loss,
    /// seed, batch sizes and data; the patience, the device and the number of ranks may change. So may the epochs,
    /// unless a schedule [spans the run](Schedule::from_length).
    ///
    /// Once this trainer has finished the run in the file, a `fit` of another model or on other data replaces it.
    #[must_use]
    pub fn with_checkpoint(self, checkpoint: impl Into<Option<Checkpoint>>) -> Self {
        Self { checkpoint: checkpoint.into(), ..self }
    }

    /// Trains together with other processes, which must have the same settings, layers and data.
    ///
    /// All start from the parameters of rank 0, take a share of each batch, and see the same events and the same
    /// result. An error on one is an error on all. Only rank 0 uses the checkpoint.
    #[must_use]
    pub fn with_ranks(self, ranks: Ranks) -> Self {
        Self { ranks, ..self }
    }

    /// Adds something that the trainer cannot see, such as how the data is augmented, to what must be the same on all
    /// ranks and in a resumed run.
    #[must_use]
    pub fn with_setting(mut self, name: impl Into<String>, value: impl Display) -> Self {
        self.settings.insert(name.into(), abridged(value.to_string()));
        self
    }

    /// The epochs of the latest run that have ended.
    pub fn history(&self) -> &[Epoch] {
        &self.progress.history
    }

    /// The optimizer, with what it has learnt in the latest run.
    pub fn optimizer(&self) -> &Optimizer {
        &self.optimizer
    }

    /// Trains an initialized model, leaves it as it was after its best epoch, and returns that epoch.
    ///
    /// The best is chosen on `dev` by the [criterion](Self::with_criterion); without `dev` it is the last. If the
    /// optimizer keeps averages, they are what is scored and kept. A loss that is not finite stops training with an
    /// error. After any error, too, the model is that of the best epoch, if one had ended.
    ///
    /// Each call is a new run from the model's present parameters, with no history and with the optimizer and its
    /// schedules at their start. Only a [checkpoint](Self::with_checkpoint) carries a run on.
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
        self.progress = Progress::default();
        let outcome = self.ranks.clone().together(|| self.run(model, train, dev, &mut observe));
        if let Some((_, best)) = &self.progress.best {
            *model = best.clone();
        }
        outcome?;
        let none_ran = || Error::argument("fit", "epochs", "at least 1", self.epochs);
        self.progress.best.as_ref().map(|(epoch, _)| epoch.clone()).ok_or_else(none_ran)
    }

    fn check(&self, train: &dyn Dataset, dev: Option<&dyn Dataset>) -> Result<()> {
        if train.count()? == 0 || dev.map(Dataset::count).transpose()? == Some(0) {
            return Err(Error::invalid("the training data and the held-out data must each have an example"));
        }
        if self.patience == Some(0) || (self.patience.is_some() && dev.is_none()) {
            return Err(Error::invalid("patience must be at least 1, and needs held-out data"));
        }
        if self.micro_batch_size == Some(0) {
            return Err(Error::argument("fit", "micro_batch_size", "at least 1", 0));
        }
        if self.dev_batch_size == 0 {
            return Err(Error::argument("fit", "dev_batch_size", "at least 1", 0));
        }
        Ok(())
    }

    fn run(
        &mut self,
        model: &mut Model,
        train: &dyn Dataset,
        dev: Option<&dyn Dataset>,
        observe: &mut dyn FnMut(Event) -> Result<()>,
    ) -> Result<()> {
        self.check(train, dev)?;
        model.clear_grads();
        self.rewind_optimizer(model, train)?;
        self.optimizer.check()?;
        self.optimizer.attach(model)?;
        self.loss = self.loss.tried_on(model, train);
        // A fingerprint takes a pass over the data, so it is left out where nothing would be compared with it.
        if self.checkpoint.is_none() && self.ranks.size() == 1 {
            return Run { trainer: self, model, train, dev, observe, saving: None }.finish();
        }

        let identity = Identity::of(self, model, train, dev)?;
        let given = hash_model(model)?;
        let is_resumed = self.start(model, &identity, given)?;
        // A checkpoint of an earlier format may have brought frozen weights that the caller's model lacks.
        let with_frozen = is_resumed && hash_frozen(model)? != identity.frozen;
        let checkpoint = self.checkpoint.clone().filter(|_| self.ranks.rank() == 0);
        let saving = checkpoint.map(|checkpoint| Saving { checkpoint, identity, with_frozen });
        let mut run = Run { trainer: self, model, train, dev, observe, saving };
        let outcome = run.finish();
        let has_saved = run.saving.is_some_and(|saving| saving.checkpoint.has_saved());
        let noted = if is_resumed || has_saved { self.note_own_run(model, given, is_resumed) } else { Ok(()) };
        outcome.and(noted)
    }

    /// Brings the optimizer to the start of a run, and tells its schedules the length of that.
    fn rewind_optimizer(&mut self, model: &mut Model, train: &dyn Dataset) -> Result<()> {
        // The first run may go on with an optimizer that has been training this very model.
        let lineage = model.lineage();
        if std::mem::replace(&mut self.has_run, true) || !self.optimizer.suits(lineage) {
            self.optimizer.memory = Memory::default();
        }
        self.optimizer.run_length = None;
        if self.optimizer.schedules().iter().any(|(_, schedule)| schedule.needs_length()) {
            let earlier = self.optimizer.steps();
            let steps = count_steps(model, train.count()?, &self.batch_size.clone().skip(earlier), self.epochs)?;
            self.optimizer.run_length = Some(steps.saturating_add(earlier));
        }
        Ok(())
    }

    fn is_finished(&self) -> bool {
        let has_stalled = self.patience.is_some_and(|patience| self.progress.epochs_waited() >= patience);
        self.history().len() >= self.epochs || has_stalled
    }
}
