//! `sinew train`

use std::path::{Path, PathBuf};
use std::time::Duration;

use sinew_registry::prelude::*;
use sinew_registry::quant::quantization_aware;
use sinew_registry::train::{Checkpoint, Ranks, SavedRun};

use crate::launch;
use crate::prepare::{Corpus, Overrides, Settings};
use crate::report::{self, Progress, REPORTS};

const CHECKPOINT: &str = "checkpoint.safetensors";

#[derive(clap::Args)]
pub(crate) struct Arguments {
    /// The .cfg file
    config: PathBuf,
    /// The folder to save the model in [default: models/NAME, for NAME.cfg]
    #[arg(short, long, value_name = "DIR")]
    output: Option<PathBuf>,
    #[command(flatten)]
    overrides: Overrides,
    /// Go on from the checkpoint in the output folder, if there is one
    #[arg(long)]
    resume: bool,
    /// The time between checkpoints within an epoch; 0 saves every step [default: 300]
    #[arg(long, value_name = "SECONDS")]
    checkpoint_every: Option<u64>,
    /// Write no checkpoint
    #[arg(long, conflicts_with_all = ["resume", "checkpoint_every"])]
    no_checkpoint: bool,
}

pub(crate) fn run(arguments: &Arguments, registry: &Registry, device: &str) -> Result<()> {
    let summary = launch::on_every_rank(device, |ranks, device| train(arguments, registry, ranks, device))?;
    report::result(summary)
}

/// Returns the line that sums up the run.
fn train(arguments: &Arguments, registry: &Registry, ranks: &Ranks, device: Device) -> Result<String> {
    let mut settings = Settings::read(&arguments.config, &arguments.overrides, registry)?;
    let name = arguments.config.file_stem().unwrap_or_default();
    let output = arguments.output.clone().unwrap_or_else(|| Path::new("models").join(name));
    let (mut model, optimizer): (Model, Optimizer) = (settings.get("model")?, settings.get("optimizer")?);
    settings.at_least("training.epochs", 1)?;
    let (epochs, batch_size): (usize, Schedule) =
        (settings.get("training.epochs")?, settings.get("training.batch_size")?);
    if batch_size.at(0) < 1.0 {
        return Err(settings.error("training.batch_size", format!("expected at least 1, got {}", batch_size.at(0))));
    }
    let is_aware: bool = settings.get("training.quantization_aware")?;
    let is_saver = ranks.rank() == 0;
    let checkpoint = if is_saver { prepare_output(arguments, &output)? } else { None };

    let (mut corpus, loss) = Corpus::read(&mut settings, &model)?;
    corpus.initialize(&mut model, &settings, device)?;
    if is_aware {
        model = quantization_aware(&model)?;
    }
    let (train, dev) = (corpus.train(), corpus.dev());
    let (examples, held_out) = (train.count()?, dev.as_ref().map_or(Ok(0), Dataset::count)?);
    let task =
        if corpus.labels.is_empty() { "regression".to_owned() } else { format!("{} classes", corpus.labels.len()) };
    let parameters = model.param_count();
    let place = launch::describe(ranks, device);
    report::note(format_args!(
        "training on {examples} examples, with {held_out} held out: {task}, {parameters} parameters, {place}"
    ));

    let mut trainer = Trainer::new(loss, optimizer)
        .with_epochs(epochs)
        .with_batch_size(batch_size)
        .with_dev_batch_size(corpus.preprocessing.batch_size())
        .with_patience(settings.at_least("training.patience", 1)?)
        .with_seed(settings.get("training.seed")?)
        .with_checkpoint(checkpoint)
        .with_ranks(ranks.clone());
    for (path, value) in settings.of_the_run() {
        trainer = trainer.with_setting(path, value);
    }
    let progress = Progress::new(epochs, examples);
    let best = trainer.fit_with(&mut model, &train, dev.as_ref().map(|dev| dev as &dyn Dataset), |event| {
        progress.show(event);
        Ok(())
    })?;
    drop(progress);
    if trainer.history().len() < epochs {
        report::note(format_args!("stopped early: no epoch since {} has done better", best.number));
    }

    let config = if is_aware { settings.config.quantization_aware()? } else { settings.config };
    let mut saved = SavedModel::new(config, model);
    saved.labels.clone_from(&corpus.labels);
    saved.preprocessing = serde_json::to_value(&corpus.preprocessing).map_err(Error::invalid)?;
    let reports = report::reports(&name.to_string_lossy(), trainer.history(), best.number);
    if is_saver {
        let reports: Vec<_> = REPORTS.into_iter().zip(reports.iter().map(String::as_bytes)).collect();
        saved.save_with(&output, registry, &reports)?;
    }
    Ok(format!("saved to {} (epoch {}): {}", output.display(), best.number, report::describe_score(&best)))
}

/// Checks that the folder can take the run, before any time is spent on it, and says what becomes of one that is there.
fn prepare_output(arguments: &Arguments, output: &Path) -> Result<Option<Checkpoint>> {
    SavedModel::check_destination(output, &REPORTS)?;
    if arguments.no_checkpoint {
        return Ok(None);
    }
    let checkpoint = Checkpoint::new(output.join(CHECKPOINT)).with_resume(arguments.resume);
    let file = checkpoint.path().display();
    match (checkpoint.saved_run()?, arguments.resume) {
        (Some(SavedRun { epochs, batches: 0, .. }), true) => {
            report::note(format_args!("resuming from {file}, after epoch {epochs}"));
        }
        (Some(SavedRun { epochs, batches, .. }), true) => {
            report::note(format_args!("resuming from {file}, after batch {batches} of epoch {}", epochs + 1));
        }
        (None, true) => report::note(format_args!("warning: there is no {file}, so this starts from the beginning")),
        (Some(SavedRun { is_finished: false, .. }), false) => {
            report::note(format_args!("warning: this replaces the unfinished run in {file}; --resume goes on with it"));
        }
        _ => {}
    }
    Ok(Some(match arguments.checkpoint_every {
        Some(seconds) => checkpoint.with_interval(Duration::from_secs(seconds)),
        None => checkpoint,
    }))
}
