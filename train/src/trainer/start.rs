//! Brings every rank to the point that the run starts from.

use sinew_layers::{Model, UpdateRule};
use sinew_ops_core::{Error, Result};

use super::{Identity, Trainer};
use crate::Dataset;
use crate::checkpoint::Header;
use crate::fingerprint::hash_model;

impl Trainer {
    /// How a [`fit`](Self::fit) with these arguments differs from the run in the checkpoint's file, in words. It is
    /// `None` if they are the same run, however many epochs each has, or if there is no file.
    ///
    /// It compares what resuming does, but loads nothing and asks no other rank.
    pub fn checkpoint_differences(
        &self,
        model: &Model,
        train: &dyn Dataset,
        dev: Option<&dyn Dataset>,
    ) -> Result<Option<String>> {
        let Some(checkpoint) = &self.checkpoint else { return Ok(None) };
        let Some((header, _)) = checkpoint.read()? else { return Ok(None) };
        let mut rewound = self.clone();
        rewound.rewind_optimizer(&mut model.clone(), train)?;
        Ok(Identity::of(&rewound, model, train, dev)?.differences(&header.identity, "in the checkpoint"))
    }

    /// Says whether this rank has resumed from its file. `given` is the hash of `model`.
    ///
    /// Only rank 0 reads the checkpoint, so the ranks need no file system in common.
    pub(super) fn start(&mut self, model: &mut Model, identity: &Identity, given: u64) -> Result<bool> {
        if self.ranks.size() == 1 {
            return self.resume(model, identity, given);
        }
        self.expect_agreement(&identity.with_end(self))?;
        if self.ranks.rank() == 0 {
            let is_resumed = self.resume(model, identity, given)?;
            self.ranks.broadcast(self.encode(model, identity, true)?)?;
            return Ok(is_resumed);
        }
        let bytes = self.ranks.broadcast(Vec::new())?;
        self.restore(model, &Header::read(&bytes)?, &bytes).map(|()| false)
    }

    /// Remembers which models the run in the file is about, so that a later `fit` loads it into no other.
    pub(super) fn note_own_run(&mut self, model: &Model, given: u64, is_resumed: bool) -> Result<()> {
        let Some(checkpoint) = &mut self.checkpoint else { return Ok(()) };
        if !is_resumed {
            checkpoint.own_models.clear();
        }
        checkpoint.own_models.push(given);
        checkpoint.own_models.push(hash_model(self.progress.best.as_ref().map_or(model, |(_, best)| best))?);
        Ok(())
    }

    pub(super) fn encode(&self, model: &Model, identity: &Identity, with_frozen: bool) -> Result<Vec<u8>> {
        Header::encode(identity, self.is_finished(), model, with_frozen, &self.optimizer.memory, &self.progress)
    }

    fn expect_agreement(&self, own: &Identity) -> Result<()> {
        let first = self.ranks.broadcast(serde_json::to_vec(own).map_err(Error::invalid)?)?;
        match own.differences(&serde_json::from_slice(&first).map_err(Error::invalid)?, "on rank 0") {
            Some(differences) => Err(Error::invalid(format!("the ranks disagree: {differences}"))),
            None => Ok(()),
        }
    }

    /// The file is read even for a new run, to be sure that it may be replaced.
    fn resume(&mut self, model: &mut Model, identity: &Identity, given: u64) -> Result<bool> {
        let Some(checkpoint) = &self.checkpoint else { return Ok(false) };
        let Some((header, bytes)) = checkpoint.read()? else { return Ok(false) };
        let saved = header.saved_run();
        let is_own = !checkpoint.own_models.is_empty();
        let mut obstacle = identity.differences(&header.identity, "in the checkpoint");
        let place = checkpoint.path().display().to_string();
        if !checkpoint.resume {
            let Some(differences) = obstacle.filter(|_| !saved.is_finished && !checkpoint.overwrite) else {
                return Ok(false);
            };
            let message = format!("this is another run, which has not finished ({differences})");
            return Err(Error::invalid(message + "; `with_overwrite` replaces it").within(place));
        }
        if is_own && !checkpoint.own_models.contains(&given) {
            obstacle.get_or_insert_with(|| "it holds the unfinished run of another model".to_owned());
        }
        if is_own && saved.is_finished && obstacle.is_some() {
            return Ok(false);
        }
        if saved.epochs > self.epochs {
            let surplus = format!("it has {} epochs, which is more than the {} asked for", saved.epochs, self.epochs);
            obstacle.get_or_insert(surplus);
        }
        match obstacle {
            Some(obstacle) => Err(Error::invalid(format!("cannot resume: {obstacle}")).within(place)),
            None => self.restore(model, &header, &bytes).map(|()| true).map_err(|error| error.within(place)),
        }
    }

    fn restore(&mut self, model: &mut Model, header: &Header, bytes: &[u8]) -> Result<()> {
        (*model, self.optimizer.memory, self.progress) = header.decode(bytes, model)?;
        self.optimizer.attach(model)
    }
}
