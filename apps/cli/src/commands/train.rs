//! `sinew train`

use std::path::{Path, PathBuf};
use std::time::Duration;

use sinew_registry::train::Ranks;
use sinew_tasks::{Destination, Environment, Result, Settings, Trained, Training};

use crate::launch;
use crate::options::{Notation, Overrides, Replacing};
use crate::report::{self, Progress};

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
    #[command(flatten)]
    replacing: Replacing,
    /// The time between checkpoints within an epoch; 0 saves every step [default: 300]
    #[arg(long, value_name = "SECONDS")]
    checkpoint_every: Option<u64>,
    /// Write no checkpoint
    #[arg(long, conflicts_with_all = ["resume", "checkpoint_every"])]
    no_checkpoint: bool,
    #[command(flatten)]
    notation: Notation,
}

pub(crate) fn run(arguments: &Arguments, environment: Environment, device: &str) -> Result<()> {
    let summary = launch::on_every_rank(device, |ranks, device| train(arguments, &environment.on(device), ranks))?;
    report::result(summary)
}

/// Returns the lines that sum up the run.
fn train(arguments: &Arguments, environment: &Environment, ranks: &Ranks) -> Result<String> {
    let overrides: Vec<_> = arguments.overrides.values.iter().cloned().chain(arguments.notation.overrides()).collect();
    let settings = Settings::read(&arguments.config, &overrides, environment)?;
    let epochs = settings.get("training.epochs")?;
    let destination = destination(arguments);
    let folder = destination.folder().display().to_string();
    let training = Training::on_ranks(settings, destination, ranks)?;

    report::note(format_args!("task: {}", training.describe()));
    training.describe_inputs().iter().for_each(|line| report::note(format_args!("  {line}")));
    let classes = match training.labels().len() {
        0 => String::new(),
        count => format!("{count} classes, "),
    };
    report::note(format_args!(
        "training on {} examples, with {} held out: {classes}{} parameters, {}",
        training.train_count(),
        training.dev_count(),
        training.model().param_count(),
        launch::describe(ranks, environment.device)
    ));

    let progress = Progress::new(epochs, training.train_count());
    let Trained { best, history, score, cross_validation, .. } = training.fit_with(|event| {
        progress.show(event);
        Ok(())
    })?;
    drop(progress);
    if history.len() < epochs {
        report::note(format_args!("stopped early: no epoch since {} has done better", best.number));
    }
    let score = score.map_or(String::new(), |score| format!("\nheld out: {score}\n\n"));
    let folds = cross_validation.map_or(String::new(), |folds| format!("{folds}\n"));
    Ok(format!("{score}{folds}saved to {folder} (epoch {}): {}", best.number, report::describe_score(&best)))
}

fn destination(arguments: &Arguments) -> Destination {
    let usual = || Path::new("models").join(arguments.config.file_stem().unwrap_or_default());
    let folder = arguments.output.clone().unwrap_or_else(usual);
    let destination = arguments.replacing.destination(folder).with_resume(arguments.resume);
    match arguments.checkpoint_every {
        _ if arguments.no_checkpoint => destination.without_checkpoint(),
        Some(seconds) => destination.with_checkpoint_interval(Duration::from_secs(seconds)),
        None => destination,
    }
}
