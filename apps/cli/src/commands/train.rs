//! `sinew train`

use std::path::{Path, PathBuf};

use sinew_registry::prelude::*;
use sinew_registry::quant::quantization_aware;

use crate::prepare::{Corpus, Overrides, Settings};
use crate::report::{self, Progress, REPORTS};

#[derive(clap::Args)]
pub(crate) struct Arguments {
    /// The .cfg file
    config: PathBuf,
    /// The folder to save the model in [default: models/NAME, for NAME.cfg]
    #[arg(short, long, value_name = "DIR")]
    output: Option<PathBuf>,
    #[command(flatten)]
    overrides: Overrides,
}

pub(crate) fn run(arguments: &Arguments, registry: &Registry, device: Device) -> Result<()> {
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
    SavedModel::check_destination(&output, &REPORTS)?;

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
    report::note(format_args!(
        "training on {examples} examples, with {held_out} held out: {task}, {parameters} parameters, {device}"
    ));

    let mut trainer = Trainer::new(loss, optimizer)
        .with_epochs(epochs)
        .with_batch_size(batch_size)
        .with_dev_batch_size(corpus.preprocessing.batch_size())
        .with_patience(settings.at_least("training.patience", 1)?)
        .with_seed(settings.get("training.seed")?);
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
    saved.save_with(&output, &REPORTS.into_iter().zip(reports.iter().map(String::as_bytes)).collect::<Vec<_>>())?;
    report::result(format_args!(
        "saved to {} (epoch {}): {}",
        output.display(),
        best.number,
        report::describe_score(&best)
    ))
}
