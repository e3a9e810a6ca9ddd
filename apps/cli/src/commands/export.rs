//! `sinew export`

use std::path::PathBuf;

use sinew_tasks::{Environment, ExportFormat, Pipeline, Result};

use crate::report;

#[derive(clap::Args)]
pub(crate) struct Arguments {
    /// The folder of a fine-tuned transformer
    model: PathBuf,
    /// The format: transformers
    #[arg(long)]
    format: ExportFormat,
    /// The folder to write, which must be new or empty
    #[arg(short, long, value_name = "PATH")]
    output: PathBuf,
}

pub(crate) fn run(Arguments { model, format, output }: &Arguments, environment: &Environment) -> Result<()> {
    Pipeline::open_in(model, environment)?.export(*format, output)?;
    report::result(format_args!("saved to {}", output.display()))
}
