//! `sinew eval`

use std::path::PathBuf;

use sinew_tasks::{Environment, Pipeline, Result, Weights, generation};

use crate::options::Reading;
use crate::report;

#[derive(clap::Args)]
pub(crate) struct Arguments {
    /// The folder of a saved model or a model of timm or transformers, or hf:OWNER/NAME
    model: PathBuf,
    /// CSV, JSON Lines, IDX images, CoNLL or CoNLL-U, gzipped or not, or a folder with a subfolder of images for each class;
    /// - is standard input
    data: PathBuf,
    /// Print one JSON object
    #[arg(long)]
    json: bool,
    /// Convert a transformer's weights as it loads: bf16, int8 or int4
    #[arg(long, value_name = "FORM")]
    weights: Option<Weights>,
    #[command(flatten)]
    reading: Reading,
}

pub(crate) fn run(arguments: &Arguments, environment: &Environment) -> Result<()> {
    let data = || arguments.reading.open(&arguments.data);
    let score = if generation::is_source(&arguments.model, environment)? {
        generation::evaluate(&generation::open(&arguments.model, environment, arguments.weights)?, data()?)?
    } else {
        let mut pipeline = Pipeline::open_in(&arguments.model, environment)?;
        if let Some(weights) = arguments.weights {
            pipeline = pipeline.with_weights(weights)?;
        }
        pipeline.evaluate(data()?)?
    };
    if arguments.json { report::result(score.figures()) } else { report::result(score) }
}
