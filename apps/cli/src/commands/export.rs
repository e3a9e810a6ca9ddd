//! `sinew export`

use std::path::PathBuf;

use sinew_tasks::{Environment, ExportFormat, Pipeline, Result};

use crate::report;

#[derive(clap::Args)]
pub(crate) struct Arguments {
    /// The folder of a saved model, or for onnx also a model of timm or hf:OWNER/NAME
    model: PathBuf,
    /// The format: transformers or onnx
    #[arg(long)]
    format: ExportFormat,
    /// The folder or file to write, which must be new
    #[arg(short, long, value_name = "PATH")]
    output: PathBuf,
}

pub(crate) fn run(Arguments { model, format, output }: &Arguments, environment: &Environment) -> Result<()> {
    Pipeline::open_in(model, environment)?.export(*format, output)?;
    report::result(format_args!("saved to {}", output.display()))
}
