//! Brings every rank to the point that the run starts from.

use sinew_layers::Model;
use sinew_ops_core::{Error, Result};

use super::{Identity, Trainer};
use crate::Dataset;
use crate::checkpoint::Header;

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
        Ok(Identity::of(self, model, train, dev)?.differences(&header.identity, "in the checkpoint"))
    }

    /// Only rank 0 reads the checkpoint, so the ranks need no file system in common.
    pub(super) fn start(&mut self, model: &mut Model, identity: &Identity) -> Result<()> {
        if self.ranks.size() == 1 {
            return self.resume(model, identity);
        }
        self.expect_agreement(&identity.with_end(self))?;
        let mut bytes = Vec::new();
        if self.ranks.rank() == 0 {
            self.resume(model, identity)?;
            bytes = self.encode(model, identity)?;
        }
        let bytes = self.ranks.broadcast(bytes)?;
        if self.ranks.rank() == 0 { Ok(()) } else { self.restore(model, &Header::read(&bytes)?, &bytes) }
    }

    pub(super) fn encode(&self, model: &Model, identity: &Identity) -> Result<Vec<u8>> {
        Header::encode(identity, self.is_finished(), model, &self.optimizer.memory, &self.progress)
    }

    fn expect_agreement(&self, own: &Identity) -> Result<()> {
        let first = self.ranks.broadcast(serde_json::to_vec(own).map_err(Error::invalid)?)?;
        match own.differences(&serde_json::from_slice(&first).map_err(Error::invalid)?, "on rank 0") {
            Some(differences) => Err(Error::invalid(format!("the ranks disagree: {differences}"))),
            None => Ok(()),
        }
    }

    /// The file is read even for a new run, to be sure that it may be replaced.
    fn resume(&mut self, model: &mut Model, identity: &Identity) -> Result<()> {
        let Some(checkpoint) = &self.checkpoint else { return Ok(()) };
        let Some((header, bytes)) = checkpoint.read()?.filter(|_| checkpoint.resume) else { return Ok(()) };
        let (place, done) = (checkpoint.path().display().to_string(), header.saved_run().epochs);
        let surplus = || format!("it has {done} epochs, which is more than the {} asked for", self.epochs);
        match identity.differences(&header.identity, "in the checkpoint").or((done > self.epochs).then(surplus)) {
            Some(obstacle) => Err(Error::invalid(format!("cannot resume: {obstacle}")).within(place)),
            None => self.restore(model, &header, &bytes).map_err(|error| error.within(place)),
        }
    }

    fn restore(&mut self, model: &mut Model, header: &Header, bytes: &[u8]) -> Result<()> {
        (*model, self.optimizer.memory, self.progress) = header.decode(bytes, model)?;
        Ok(())
    }
}
