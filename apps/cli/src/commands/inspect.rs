//! `sinew inspect`

use std::path::PathBuf;

use sinew_registry::prelude::*;
use sinew_tasks::{Environment, Pipeline, Settings, Training, generation, onnx, printable};

use crate::options::Overrides;
use crate::report;

#[derive(clap::Args)]
pub(crate) struct Arguments {
    /// The folder of a saved model or a model of timm or transformers, hf:OWNER/NAME, an .onnx file, or a .cfg file
    #[arg(value_name = "MODEL_OR_CONFIG")]
    path: PathBuf,
    #[command(flatten)]
    overrides: Overrides,
}

pub(crate) fn run(arguments: &Arguments, environment: &Environment) -> Result<()> {
    if onnx::is_source(&arguments.path) && arguments.overrides.values.is_empty() {
        return report::result(onnx::inspect(&arguments.path)?);
    }
    let is_model = arguments.path.is_dir()
        || onnx::is_source(&arguments.path)
        || arguments.path.to_string_lossy().starts_with("hf:");
    let (model, labels) = if !is_model {
        from_config(Settings::read(&arguments.path, &arguments.overrides.values, environment)?)?
    } else if !arguments.overrides.values.is_empty() {
        return Err(Error::invalid("--set changes a config, not a saved model"));
    } else if generation::is_source(&arguments.path, environment)? {
        (generation::open(&arguments.path, environment, None)?.model, Vec::new())
    } else {
        Pipeline::saved_model(&arguments.path, environment).map(|saved| (saved.model, saved.labels))?
    };
    report::result(&model)?;
    if model.is_initialized() {
        report::result(format_args!("\n{} parameters", model.param_count()))?;
    }
    if !labels.is_empty() {
        let shown: Vec<_> = labels.iter().take(50).map(|label| printable(label)).collect();
        let more = if shown.len() < labels.len() { ", …" } else { "" };
        report::result(format_args!("{} labels: {}{more}", labels.len(), shown.join(", ")))?;
    }
    Ok(())
}

/// Widths that the config leaves open come from its data. Without that, the tree is shown as far as it is known.
fn from_config(settings: Settings) -> Result<(Model, Vec<String>)> {
    if settings.file("data.train")?.is_some_and(|path| path.exists()) {
        let training = Training::new(settings, None)?;
        return Ok((training.model().clone(), training.labels().to_vec()));
    }
    let mut model: Model = settings.get("model")?;
    if let Err(error) = model.initialize(Init::new().device(settings.environment().device)) {
        report::note(format_args!("note: without the file that data.train names, not all sizes are known: {error}"));
    }
    Ok((model, Vec::new()))
}
