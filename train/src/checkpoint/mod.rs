//! The file that a run can go on from.

mod format;

use std::collections::BTreeMap;
use std::fs;
use std::io::ErrorKind;
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

use sinew_ops_core::{Error, Result};

pub(crate) use self::format::{Header, named_tensors};

/// Short epochs would otherwise spend their time waiting for the disk.
const LEAST_BETWEEN_EPOCHS: Duration = Duration::from_secs(1);

/// Where and how often a [`Trainer`](crate::Trainer) saves its run, and whether it goes on from what is there.
///
/// ```
/// use std::time::Duration;
/// use sinew_train::{Checkpoint, CategoricalCrossentropy, Optimizer, Trainer};
///
/// let checkpoint = Checkpoint::new("run.safetensors").with_interval(Duration::from_secs(60)).with_resume(true);
/// let trainer = Trainer::new(CategoricalCrossentropy::new(), Optimizer::adam(0.001)).with_checkpoint(checkpoint);
/// ```
///
/// The file is replaced whole or not at all. If it exists and is not a checkpoint, training is refused.
#[derive(Clone, Debug)]
pub struct Checkpoint {
    path: PathBuf,
    interval: Duration,
    pub(crate) resume: bool,
    pub(crate) overwrite: bool,
    last_save: Option<Instant>,
    /// If the file is that of an earlier `fit` of this trainer, the hashes of the model before and after that.
    pub(crate) own_models: Vec<u64>,
}

/// How far the run in a [`Checkpoint`] had come.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct SavedRun {
    /// The epochs that had ended.
    pub epochs: usize,
    /// The batches of the next epoch that had been trained on.
    pub batches: usize,
    /// Whether it had run out of epochs or of patience.
    pub is_finished: bool,
    /// What it was given by [`with_setting`](crate::Trainer::with_setting). A long value is abridged.
    pub settings: BTreeMap<String, String>,
}

impl Checkpoint {
    /// Saves to this file after each epoch, and every five minutes within one. An epoch that ends within a second of
    /// the last save is skipped, unless it is the last. The folder is created if need be.
    pub fn new(path: impl Into<PathBuf>) -> Self {
        Self {
            path: path.into(),
            interval: Duration::from_secs(300),
            resume: false,
            overwrite: false,
            last_save: None,
            own_models: Vec::new(),
        }
    }

    /// The time between saves within an epoch. With zero, every step is saved.
    #[must_use]
    pub fn with_interval(self, interval: Duration) -> Self {
        Self { interval, ..self }
    }

    /// Whether to go on from the file, if there is one. Otherwise a new run starts.
    #[must_use]
    pub fn with_resume(self, resume: bool) -> Self {
        Self { resume, ..self }
    }

    /// Whether a new run may replace another that has not finished. By default that is an error.
    #[must_use]
    pub fn with_overwrite(self, overwrite: bool) -> Self {
        Self { overwrite, ..self }
    }

    /// The file.
    pub fn path(&self) -> &Path {
        &self.path
    }

    /// What the file holds, or `None` if there is no file. It is an error if that is not a checkpoint.
    pub fn saved_run(&self) -> Result<Option<SavedRun>> {
        Ok(self.read()?.map(|(header, _)| header.saved_run()))
    }

    /// The file's header, and all its bytes.
    pub(crate) fn read(&self) -> Result<Option<(Header, Vec<u8>)>> {
        let refuse = |cause: Error| Error::invalid(format!("{cause}; move the file, or train into another place"));
        match self.path.symlink_metadata() {
            Err(error) if error.kind() == ErrorKind::NotFound => Ok(None),
            Err(error) => Err(Error::io(&self.path, error)),
            Ok(_) if !self.path.is_file() => Err(refuse(format::foreign()).within(self.path.display())),
            Ok(_) => {
                let bytes = fs::read(&self.path).map_err(|error| Error::io(&self.path, error))?;
                Ok(Some((Header::read(&bytes).map_err(|cause| refuse(cause).within(self.path.display()))?, bytes)))
            }
        }
    }

    pub(crate) fn has_saved(&self) -> bool {
        self.last_save.is_some()
    }

    /// `start` is when this process took up the epoch.
    pub(crate) fn is_due_after_step(&self, start: Instant) -> bool {
        self.last_save.unwrap_or(start).elapsed() >= self.interval
    }

    pub(crate) fn is_due_after_epoch(&self) -> bool {
        self.last_save.is_none_or(|last| last.elapsed() >= self.interval.min(LEAST_BETWEEN_EPOCHS))
    }

    pub(crate) fn write(&mut self, bytes: &[u8]) -> Result<()> {
        if self.last_save.is_none() {
            self.path
                .parent()
                .map(|folder| fs::create_dir_all(folder).map_err(|e| Error::io(folder, e)))
                .transpose()?;
            sinew_files::remove_drafts(&self.path);
        }
        sinew_files::save(&self.path, bytes)?;
        self.last_save = Some(Instant::now());
        Ok(())
    }
}
