//! From a config and its files to a trained pipeline.

mod batches;
mod choose;
mod corpus;
mod curve;
mod folds;
mod identity;
mod initialize;
mod reports;
mod scoring;
mod weights;

use std::fmt::{self, Debug};
use std::fs::File;

use sinew_data::Source;
use sinew_registry::prelude::*;
use sinew_registry::quant::quantization_aware;
use sinew_registry::train::{Epoch, Event, Ranks, SavedRun};

use self::batches::Batches;
use self::corpus::Corpus;
pub use self::folds::CrossValidation;
use self::folds::Fold;
use self::reports::{REPORTS, reports};
use self::scoring::Scoring;
use crate::pipeline::Network;
use crate::{Destination, Pipeline, Score, Settings, Task};

/// A run that is ready to start: its data is read and its model initialized. [The front page](crate) has an example.
pub struct Training {
    settings: Settings,
    task: Box<dyn Task>,
    corpus: Corpus,
    model: Model,
    trainer: Trainer,
    /// The figures of the task's score that each epoch records.
    figures: Vec<String>,
    ranks: Ranks,
    run_id: u64,
    /// Only the first rank has it.
    destination: Option<Destination>,
    _lock: Option<File>,
}

/// The result of a [`Training`].
#[derive(Debug)]
#[non_exhaustive]
pub struct Trained {
    /// The model of the best epoch.
    pub pipeline: Pipeline,
    /// That epoch.
    pub best: Epoch,
    /// All epochs.
    pub history: Vec<Epoch>,
    /// That model's score on the held-out examples, if there are any and the task can score them.
    pub score: Option<Score>,
    /// The scores on each fold, if `data.folds` is set.
    pub cross_validation: Option<CrossValidation>,
}

impl Training {
    /// Prepares the run that `settings` describe. With a `destination`, it keeps a checkpoint and saves the model
    /// there; if that folder cannot take them, it fails now.
    pub fn new(settings: Settings, destination: impl Into<Option<Destination>>) -> Result<Self> {
        Self::on_ranks(settings, destination, &Ranks::default())
    }

    /// As [`new`](Self::new), for one of several processes. Call it and `fit` inside [`Ranks::together`].
    pub fn on_ranks(settings: Settings, destination: impl Into<Option<Destination>>, ranks: &Ranks) -> Result<Self> {
        Self::prepare(settings, destination.into(), ranks, None)
    }

    fn prepare(
        mut settings: Settings,
        destination: Option<Destination>,
        ranks: &Ranks,
        fold: Option<Fold>,
    ) -> Result<Self> {
        settings.at_least(folds::KEY, 2)?;
        let first_release = identity::migrate(&mut settings, destination.as_ref(), ranks)?;
        let destination = destination.filter(|_| ranks.rank() == 0);
        let mut model: Model = settings.get("model")?;
        let optimizer: Optimizer = settings.get("optimizer")?;
        let epochs = settings.at_least("training.epochs", 1)?.map_or_else(|| settings.get("training.epochs"), Ok)?;
        let batch_size: Schedule = settings.get("training.batch_size")?;
        if batch_size.at(0) < 1.0 {
            return Err(settings.error("training.batch_size", format!("expected at least 1, got {}", batch_size.at(0))));
        }
        destination.iter().try_for_each(|destination| destination.check(&REPORTS))?;

        let (task, mut corpus) = read(&mut settings, &model, fold)?;
        let loss = choose::loss(&mut settings, &*task, &model, &mut corpus)?;
        initialize::initialize(&mut model, &*task, &mut corpus, &settings)?;
        let loss = weights::weighted(loss, &settings, &corpus)?;
        if settings.get("training.quantization_aware")? {
            model = quantization_aware(&model)?;
        }
        for pattern in settings.get::<Option<Vec<String>>>("training.recompute")?.unwrap_or_default() {
            model.recompute_layers(&pattern).map_err(|error| settings.error("training.recompute", error))?;
        }
        let Scoring { criterion, figures } = Scoring::new(&settings, &*task, &corpus, &model, &loss)?;
        let mut trainer = Trainer::new(loss, optimizer)
            .with_criterion(criterion)
            .with_epochs(epochs)
            .with_batch_size(batch_size)
            .with_micro_batch_size(settings.at_least("training.micro_batch_size", 1)?)
            .with_compute_dtype(choose::compute_dtype(&settings)?)
            .with_dev_batch_size(task.batch_size())
            .with_patience(settings.at_least("training.patience", 1)?)
            .with_seed(settings.get("training.seed")?)
            .with_checkpoint(destination.as_ref().and_then(Destination::checkpoint))
            .with_ranks(ranks.clone());
        let values = identity::values(&settings, &corpus);
        let run_id = identity::run_id(&values);
        for (path, value) in identity::for_checkpoint(values, first_release) {
            trainer = trainer.with_setting(path, value);
        }
        let _lock = destination.as_ref().map(Destination::lock).transpose()?;
        let training =
            Self { settings, task, corpus, model, trainer, figures, ranks: ranks.clone(), run_id, destination, _lock };
        training.destination.iter().try_for_each(|destination| training.claim(destination, epochs))?;
        Ok(training)
    }

    /// The task, and where its label is.
    pub fn describe(&self) -> String {
        self.task.describe()
    }

    /// How the task treats its input, such as each column of a table, a line for each.
    pub fn describe_inputs(&self) -> Vec<String> {
        self.task.describe_inputs()
    }

    /// The model, as it is before the first step.
    pub fn model(&self) -> &Model {
        &self.model
    }

    /// The classes, in the order of the model's outputs. There are none in regression.
    pub fn labels(&self) -> &[String] {
        self.corpus.classes.names()
    }

    /// The number of examples to train on.
    pub fn train_count(&self) -> usize {
        self.corpus.train.examples.len()
    }

    /// The number of examples that are held out.
    pub fn dev_count(&self) -> usize {
        self.corpus.dev.as_ref().map_or(0, |dev| dev.examples.len())
    }

    /// Trains, and saves the best epoch with `metrics.csv` and `curve.svg` if there is a destination.
    ///
    /// With `data.folds`, it [cross-validates](CrossValidation) first.
    pub fn fit(self) -> Result<Trained> {
        self.fit_with(|_| Ok(()))
    }

    /// As [`fit`](Self::fit), telling `observe` of each step and epoch. An error from it stops the run.
    pub fn fit_with(mut self, observe: impl FnMut(Event) -> Result<()>) -> Result<Trained> {
        let cross_validation = match self.settings.get(folds::KEY)? {
            Some(folds) => Some(CrossValidation::on_ranks(&self.settings, folds, &self.ranks)?),
            None => None,
        };
        let best = self.train(observe)?;
        let mut config = self.settings.config().clone();
        let Self { settings, task, corpus, model, trainer, run_id, destination, _lock, .. } = self;
        let history = trainer.history().to_vec();
        drop(trainer);

        if settings.get("training.quantization_aware")? {
            config = config.quantization_aware()?;
        }
        let network = Network::new(config, model, task, corpus.classes, &settings.environment().registry)?;
        if let Some(destination) = destination {
            let reports = reports(settings.name(), &history, best.number);
            let extras: Vec<_> = REPORTS.into_iter().zip(reports.iter().map(String::as_bytes)).collect();
            destination.save(&network.saved, &network.registry, run_id, &extras)?;
        }
        let score =
            |dev: &corpus::Part| scoring::score(&network.saved.model, &*network.task, &dev.examples, &network.classes);
        // The run has succeeded, whatever becomes of its report.
        let warn = |error: &Error| log::warn!("the held-out examples cannot be scored: {error}");
        let score = corpus.dev.as_ref().and_then(|dev| score(dev).inspect_err(warn).ok());
        Ok(Trained { pipeline: network.into(), best, history, score, cross_validation })
    }

    /// Leaves the model as it was after the epoch that it returns.
    fn train(&mut self, observe: impl FnMut(Event) -> Result<()>) -> Result<Epoch> {
        let Self { task, corpus, model, trainer, figures, .. } = self;
        with_datasets(corpus, &**task, figures, |train, dev| trainer.fit_with(model, train, dev, observe))
    }

    /// Fails unless what is in the folder is this run's or may be replaced, and says what becomes of it.
    fn claim(&self, destination: &Destination, epochs: usize) -> Result<()> {
        let written = destination.checkpoint();
        let Some(checkpoint) = written.clone().or_else(|| destination.earlier_checkpoint()) else {
            return destination.expect_no_other_model(self.run_id);
        };
        let file = checkpoint.path().display();
        let Some(SavedRun { epochs: done, batches, is_finished, .. }) = checkpoint.saved_run()? else {
            destination.expect_no_other_model(self.run_id)?;
            if destination.is_resuming() {
                log::warn!("there is no {file}, so this starts from the beginning");
            }
            return Ok(());
        };
        // The trainer refuses to resume any other run.
        if destination.is_resuming() {
            let place =
                if batches == 0 { format!("epoch {done}") } else { format!("batch {batches} of epoch {}", done + 1) };
            log::info!("resuming from {file}, after {place}");
            return Ok(());
        }
        let trainer = self.trainer.clone().with_checkpoint(checkpoint.clone());
        let differences = with_datasets(&self.corpus, &*self.task, &self.figures, |train, dev| {
            trainer.checkpoint_differences(&self.model, train, dev)
        })?;
        let differences = differences.or((done > epochs).then(|| format!("it has {done} epochs")));
        differences.iter().try_for_each(|differences| destination.expect_to_replace_checkpoint(differences))?;
        destination.expect_no_other_model(self.run_id)?;
        match (differences, written) {
            (Some(_), None) => destination.remove_checkpoint()?,
            (None, Some(_)) if !is_finished => {
                log::warn!("this repeats the unfinished run in {file}; --resume goes on with it")
            }
            _ => {}
        }
        Ok(())
    }
}

/// The task, which has learnt from the training part, and the examples.
fn read(settings: &mut Settings, model: &Model, fold: Option<Fold>) -> Result<(Box<dyn Task>, Corpus)> {
    let unset = || settings.error("data.train", "name the training data, here or with --set data.train=PATH");
    let mut source = Source::open(settings.file("data.train")?.ok_or_else(unset)?, settings.train_options()?)?;
    let origin = source.origin().clone();
    let is_task_open = choose::is_task_open(settings, model);
    let mut task = choose::task(settings, &mut source, model)?;
    let mut examples = task.read_training(source, settings, model)?;
    if examples.is_empty() {
        return Err(origin.error("there are no examples"));
    }
    if is_task_open {
        choose::expect_quantities(&examples, &origin)?;
    }
    let fold = fold.map_or(Ok(Vec::new()), |fold| fold.take(&mut examples, settings))?;
    let corpus = Corpus::new(examples, &origin, &mut *task, settings)?;
    Ok((task, Corpus { fold, ..corpus }))
}

fn with_datasets<T>(
    corpus: &Corpus,
    task: &dyn Task,
    figures: &[String],
    work: impl FnOnce(&dyn Dataset, Option<&dyn Dataset>) -> T,
) -> T {
    let batches = |part| Batches { part, task, corpus, figures };
    let dev = corpus.dev.as_ref().map(batches);
    work(&batches(&corpus.train), dev.as_ref().map(|dev| dev as &dyn Dataset))
}

impl Debug for Training {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Training")
            .field("task", &self.describe())
            .field("trainer", &self.trainer)
            .finish_non_exhaustive()
    }
}
