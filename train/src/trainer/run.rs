//! The loop over epochs and batches.

use std::time::Instant;

use sinew_layers::Model;
use sinew_ops_core::{Error, Key, Result};
use sinew_ops_cpu::cpu;

use super::{Epoch, Event, Identity, LossScale, Trainer};
use crate::batching::{absorb_leftover, needs_two};
use crate::dataset::Augmented;
use crate::fingerprint::hash_model;
use crate::{Checkpoint, Dataset, Evaluation, Loss, minibatches};

/// The streams that are drawn from the seed.
const ORDER: u64 = 0;
const DROPOUT: u64 = 1;

/// One call of [`Trainer::fit_with`].
pub(super) struct Run<'a> {
    pub(super) trainer: &'a mut Trainer,
    pub(super) model: &'a mut Model,
    pub(super) train: &'a dyn Dataset,
    pub(super) dev: Option<&'a dyn Dataset>,
    pub(super) observe: &'a mut dyn FnMut(Event) -> Result<()>,
    /// Only one rank writes the checkpoint.
    pub(super) saving: Option<Saving>,
}

pub(super) struct Saving {
    pub(super) checkpoint: Checkpoint,
    pub(super) identity: Identity,
    /// Whether the file must hold the frozen weights too.
    pub(super) with_frozen: bool,
}

impl Run<'_> {
    pub(super) fn finish(&mut self) -> Result<()> {
        while !self.trainer.is_finished() {
            let (number, start) = (self.trainer.history().len() + 1, Instant::now());
            let loss = self.train_epoch(number, start)?;
            let candidate = self.trainer.optimizer.averaged(self.model)?;
            let dev = self.score(&candidate, number)?;
            dev.iter().try_for_each(|dev| self.trainer.criterion.check(dev))?;
            let epoch = Epoch { number, loss, dev, duration: start.elapsed() };
            let is_best = self.trainer.progress.record(&epoch, candidate, &self.trainer.criterion);
            let is_last = self.trainer.is_finished();
            self.save_if(|checkpoint| is_last || checkpoint.is_due_after_epoch())?;
            (self.observe)(Event::Epoch { epoch, is_best })?;
        }
        Ok(())
    }

    /// Takes the steps that are left of the epoch, and returns its mean loss.
    fn train_epoch(&mut self, epoch: usize, start: Instant) -> Result<f64> {
        let Trainer { seed, batch_size, optimizer, progress, .. } = &*self.trainer;
        let order = Key::new(*seed, cpu())?.fold_in(ORDER)?.fold_in(epoch as u64)?;
        let dropout = Key::new(*seed, self.model.device())?.fold_in(DROPOUT)?;
        let train = Augmented::new(self.train, *seed, epoch);
        let done = progress.position.batches;
        let sizes = batch_size.clone().skip(optimizer.steps() - done as u64);
        let mut batches = minibatches(self.train.count()?, sizes, Some(&order))?;
        if needs_two(self.model) {
            absorb_leftover(&mut batches);
        }
        let mut seen: usize = batches.iter().take(done).map(Vec::len).sum();
        let mut scale = progress.loss_scale.or_else(|| LossScale::for_model(self.model));
        let at_once = self.trainer.micro_batch_size.unwrap_or(usize::MAX);
        for batch in batches.iter().skip(done) {
            let Trainer { loss, optimizer, ranks, progress, .. } = &mut *self.trainer;
            let key = dropout.fold_in(optimizer.steps())?;
            let backward =
                |loss: &Loss, model: &mut Model| ranks.backward(loss, model, &train, batch, at_once, key.clone());
            let tally = match &mut scale {
                Some(scale) => scale.backward(loss, self.model, backward)?,
                None => backward(loss, self.model)?,
            };
            let position = progress.position.after(tally, batch.len(), seen);
            seen += batch.len();
            let loss = position.mean_loss(seen);
            if !loss.is_finite() {
                self.model.clear_grads();
                return Err(diverged(format!("the loss became {loss} at batch {} of epoch {epoch}", position.batches)));
            }
            optimizer.step(self.model)?;
            progress.loss_scale = scale;
            progress.position = position;
            self.save_if(|checkpoint| checkpoint.is_due_after_step(start))?;
            (self.observe)(Event::Step { epoch, seen, loss })?;
        }
        Ok(self.trainer.progress.position.mean_loss(seen))
    }

    fn score(&self, candidate: &Model, epoch: usize) -> Result<Option<Evaluation>> {
        for weights in candidate.parameters() {
            if !weights.is_finite()?.all(..)?.item::<bool>()? {
                return Err(diverged(format!("a parameter stopped being finite in epoch {epoch}")));
            }
        }
        let Trainer { loss, dev_batch_size, ranks, .. } = &*self.trainer;
        if ranks.size() > 1 {
            self.expect_identical_ranks(epoch)?;
        }
        match self.dev.map(|dev| loss.evaluate_on(ranks, candidate, dev, *dev_batch_size)).transpose()? {
            Some(Evaluation { loss, .. }) if !loss.is_finite() => {
                Err(diverged(format!("the held-out loss became {loss} in epoch {epoch}")))
            }
            dev => Ok(dev),
        }
    }

    /// Each rank updates its own copy, so nothing else would notice if they drifted apart.
    fn expect_identical_ranks(&self, epoch: usize) -> Result<()> {
        let own = hash_model(self.model)?.to_le_bytes();
        if self.trainer.ranks.broadcast(own.into())? == own {
            return Ok(());
        }
        Err(Error::invalid(format!(
            "the parameters differ from those of rank 0 after epoch {epoch}; \
             if the hosts have different processors, give all the same SINEW_ISA"
        )))
    }

    fn save_if(&mut self, is_due: impl Fn(&Checkpoint) -> bool) -> Result<()> {
        match &mut self.saving {
            Some(Saving { checkpoint, identity, with_frozen }) if is_due(checkpoint) => {
                checkpoint.write(&self.trainer.encode(self.model, identity, *with_frozen)?)
            }
            _ => Ok(()),
        }
    }
}

fn diverged(what: String) -> Error {
    Error::invalid(format!("{what}; to avoid NaN and infinity, lower the learning rate or scale the inputs"))
}
