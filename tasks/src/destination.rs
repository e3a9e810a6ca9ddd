//! The folder that a run saves into. No run replaces another's work unasked.

use std::fs::{self, File, TryLockError};
use std::path::{Path, PathBuf};
use std::time::Duration;

use sinew_registry::prelude::*;
use sinew_registry::train::Checkpoint;

const CHECKPOINT: &str = "checkpoint.safetensors";
/// Is locked while a run goes on. It is never removed, since two runs could then each lock a file of that name.
const LOCK: &str = ".lock";
/// Holds a hash of the settings and data that made the model.
const RUN: &str = "run.id";
const ASK: &str = "save elsewhere, or give --overwrite to replace it";

/// A folder for a model, and what may happen to what is there already.
///
/// By default, only the same config on the same data may replace a model or a checkpoint.
#[derive(Clone, Debug)]
pub struct Destination {
    folder: PathBuf,
    overwrite: bool,
    resume: bool,
    checkpoint: Option<Checkpoint>,
}

impl Destination {
    /// The folder is created if need be. Training keeps a checkpoint there.
    pub fn new(folder: impl Into<PathBuf>) -> Self {
        let folder = folder.into();
        Self { checkpoint: Some(Checkpoint::new(folder.join(CHECKPOINT))), folder, overwrite: false, resume: false }
    }

    /// Whether another run's model and checkpoint may be replaced. A file that sinew did not write never is.
    #[must_use]
    pub fn with_overwrite(self, overwrite: bool) -> Self {
        Self { overwrite, ..self }
    }

    /// Whether training goes on from the checkpoint, if there is one.
    #[must_use]
    pub fn with_resume(self, resume: bool) -> Self {
        Self { resume, ..self }
    }

    /// The time between checkpoints within an epoch: five minutes by default. With zero, every step is saved.
    #[must_use]
    pub fn with_checkpoint_interval(self, interval: Duration) -> Self {
        Self { checkpoint: self.checkpoint.map(|checkpoint| checkpoint.with_interval(interval)), ..self }
    }

    /// Training then writes no checkpoint, and resumes none.
    #[must_use]
    pub fn without_checkpoint(self) -> Self {
        Self { checkpoint: None, ..self }
    }

    /// The folder.
    pub fn folder(&self) -> &Path {
        &self.folder
    }

    pub(crate) fn is_resuming(&self) -> bool {
        self.resume && self.checkpoint.is_some()
    }

    /// The checkpoint that training writes.
    pub(crate) fn checkpoint(&self) -> Option<Checkpoint> {
        self.checkpoint.clone().map(|checkpoint| checkpoint.with_resume(self.resume).with_overwrite(self.overwrite))
    }

    /// The checkpoint that is there, even if this run writes none.
    pub(crate) fn earlier_checkpoint(&self) -> Option<Checkpoint> {
        Some(Checkpoint::new(self.folder.join(CHECKPOINT))).filter(|it| matches!(it.saved_run(), Ok(Some(_))))
    }

    /// Fails now, before any time is spent, if a model with `extras` could not be saved here.
    pub(crate) fn check(&self, extras: &[&str]) -> Result<()> {
        SavedModel::check_destination(&self.folder, &[extras, &[RUN]].concat())
    }

    /// Keeps other runs out until the result is dropped.
    pub(crate) fn lock(&self) -> Result<File> {
        let path = self.folder.join(LOCK);
        let open = || File::options().append(true).create(true).open(&path);
        let file = fs::create_dir_all(&self.folder).and_then(|()| open()).map_err(|error| Error::io(&path, error))?;
        match file.try_lock() {
            Err(TryLockError::WouldBlock) => Err(self.error("another run is writing to this folder; save elsewhere")),
            // Some network file systems have no locks. One run at a time is still safe there.
            _ => Ok(file),
        }
    }

    /// Fails if the folder has a model that `run` did not make, unless that may be replaced.
    pub(crate) fn expect_no_other_model(&self, run: u64) -> Result<()> {
        let is_own = fs::read(self.folder.join(RUN)).is_ok_and(|id| id == run_id(run));
        if self.overwrite || is_own || !self.folder.join("meta.json").exists() {
            return Ok(());
        }
        Err(self.error(format!("this folder has a model from other settings or data; {ASK}")))
    }

    /// The folder has another run's checkpoint, which `differs` so.
    pub(crate) fn expect_to_replace_checkpoint(&self, differs: &str) -> Result<()> {
        if self.overwrite {
            return Ok(());
        }
        Err(self.error(format!("this folder has another run's checkpoint ({differs}); {ASK}")))
    }

    /// Another run's checkpoint must not be left beside the new model.
    pub(crate) fn remove_checkpoint(&self) -> Result<()> {
        let path = self.folder.join(CHECKPOINT);
        fs::remove_file(&path).map_err(|error| Error::io(&path, error))
    }

    pub(crate) fn save(
        &self,
        saved: &SavedModel,
        registry: &Registry,
        run: u64,
        extras: &[(&str, &[u8])],
    ) -> Result<()> {
        saved.save_with(&self.folder, registry, &[extras, &[(RUN, &run_id(run))]].concat())
    }

    fn error(&self, message: impl std::fmt::Display) -> Error {
        Error::invalid(message).within(self.folder.display())
    }
}

fn run_id(run: u64) -> Vec<u8> {
    format!("{run:016x}\n").into_bytes()
}
