//! `sinew inspect`

use std::path::PathBuf;

use sinew_registry::prelude::*;
use sinew_timm::Pretrained;

use crate::prepare::{Corpus, Overrides, Predictor, Settings};
use crate::report;

#[derive(clap::Args)]
pub(crate) struct Arguments {
    /// The folder of a saved model or a timm model, hf:OWNER/NAME, or a .cfg file
    #[arg(value_name = "MODEL_OR_CONFIG")]
    path: PathBuf,
    #[command(flatten)]
    overrides: Overrides,
}

pub(crate) fn run(arguments: &Arguments, registry: &Registry, device: Device) -> Result<()> {
    let (model, labels) = if !Pretrained::is_source(&arguments.path) && !arguments.path.is_dir() {
        from_config(Settings::read(&arguments.path, &arguments.overrides, registry)?, device)?
    } else if !arguments.overrides.values.is_empty() {
        return Err(Error::invalid("--set changes a config, not a saved model"));
    } else {
        let saved = Predictor::saved_model(&arguments.path, registry, device)?;
        (saved.model, saved.labels)
    };
    report::result(&model)?;
    if model.is_initialized() {
        report::result(format_args!("\n{} parameters", model.param_count()))?;
    }
    if !labels.is_empty() {
        let shown: Vec<_> = labels.iter().take(50).map(|label| report::printable(label)).collect();
        let more = if shown.len() < labels.len() { ", …" } else { "" };
        report::result(format_args!("{} labels: {}{more}", labels.len(), shown.join(", ")))?;
    }
    Ok(())
}

/// Widths that the config leaves open come from its data. Without that, the tree is shown as far as it is known.
fn from_config(mut settings: Settings, device: Device) -> Result<(Model, Vec<String>)> {
    let mut model: Model = settings.get("model")?;
    if settings.file("data.train")?.is_some_and(|path| path.exists()) {
        let (mut corpus, _) = Corpus::read(&mut settings, &model)?;
        corpus.initialize(&mut model, &settings, device)?;
        return Ok((model, corpus.labels));
    }
    if let Err(error) = model.initialize(Init::new().device(device)) {
        report::note(format_args!("note: without the file that data.train names, not all sizes are known: {error}"));
    }
    Ok((model, Vec::new()))
}
