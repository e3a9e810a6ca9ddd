//! `sinew quantize`

use std::num::NonZero;
use std::path::PathBuf;

use sinew_registry::quant::{Calibration, Quantizer};
use sinew_tasks::{Environment, Error, Pipeline, Result, Weights, generation};

use crate::options::{Reading, Replacing};
use crate::report;

#[derive(clap::Args)]
pub(crate) struct Arguments {
    /// The folder of a saved model or a model of timm or transformers, or hf:OWNER/NAME
    model: PathBuf,
    /// Typical inputs: a data file or a folder of images. They need no labels
    #[arg(long, value_name = "PATH", required_unless_present = "weights")]
    calibrate: Option<PathBuf>,
    /// Convert a transformer's weights, with no calibration: bf16, int8 or int4. The folder must be new or empty
    #[arg(long, value_name = "FORM")]
    #[arg(conflicts_with_all = ["calibrate", "samples", "percentile", "per_tensor", "keep", "json", "overwrite"])]
    weights: Option<Weights>,
    /// The folder to save the converted model in
    #[arg(short, long, value_name = "DIR")]
    output: PathBuf,
    /// Calibrate on at most this many examples, spread through the data, and compare on at most as many others
    #[arg(long, value_name = "N", default_value = "1024")]
    samples: NonZero<usize>,
    /// Cover only this percentage of each activation's values, such as 99.99, to resist outliers [default: all]
    #[arg(long, value_name = "PERCENT")]
    percentile: Option<f64>,
    /// Give each weight one scale, not one for each output channel
    #[arg(long)]
    per_tensor: bool,
    /// Leave the layer at this path, such as 0.1, and all inside it in f32; may be repeated
    #[arg(long, value_name = "LAYER")]
    keep: Vec<String>,
    /// Print one JSON object
    #[arg(long)]
    json: bool,
    #[command(flatten)]
    replacing: Replacing,
    #[command(flatten)]
    reading: Reading,
}

pub(crate) fn run(arguments: &Arguments, environment: &Environment) -> Result<()> {
    let Arguments { model, output, .. } = arguments;
    let Some(weights) = arguments.weights else { return calibrate(arguments, environment) };
    if generation::is_source(model, environment)? {
        generation::quantize(model, environment, weights, output)?;
    } else {
        Pipeline::open_in(model, environment)?.save_with_weights(weights, output)?;
    }
    report::result(format_args!("saved to {}", output.display()))
}

fn calibrate(arguments: &Arguments, environment: &Environment) -> Result<()> {
    let Arguments { model, output, samples, .. } = arguments;
    if output.canonicalize().is_ok_and(|output| model.canonicalize().is_ok_and(|model| model == output)) {
        return Err(Error::invalid("this would replace the f32 model; save elsewhere").within(output.display()));
    }
    let calibration = arguments.percentile.map_or(Calibration::MinMax, Calibration::Percentile);
    let quantizer = Quantizer::new().calibration(calibration).per_channel(!arguments.per_tensor).keep(&arguments.keep);
    let float = Pipeline::open_in(model, environment)?;
    let data = arguments.calibrate.as_ref().expect("clap requires it without --weights");
    let source = arguments.reading.open(data)?;
    let destination = arguments.replacing.destination(output.clone());
    let (_, comparison) = float.quantize(&quantizer, source, samples.get(), destination)?;
    if arguments.json {
        report::result(serde_json::to_string(&comparison).map_err(Error::invalid)?)
    } else {
        report::result(format_args!("{comparison}\nsaved to {}", output.display()))
    }
}
