//! `sinew quantize`

use std::num::NonZero;
use std::path::PathBuf;

use sinew_registry::prelude::*;
use sinew_registry::quant::{Calibration, Quantizer};

use crate::data::{DataFile, spread};
use crate::prepare::Predictor;
use crate::report::{self, Comparison};

#[derive(clap::Args)]
pub(crate) struct Arguments {
    /// The folder of a saved model or a timm model, or hf:OWNER/NAME for a timm model
    model: PathBuf,
    /// Typical inputs: a data file or a folder of images. They need no labels
    #[arg(long, value_name = "PATH")]
    calibrate: PathBuf,
    /// The folder to save the int8 model in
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
}

pub(crate) fn run(arguments: &Arguments, registry: &Registry, device: Device) -> Result<()> {
    let Arguments { model, output, samples, .. } = arguments;
    if output.canonicalize().is_ok_and(|output| model.canonicalize().is_ok_and(|model| model == output)) {
        return Err(Error::invalid("this would replace the f32 model; save elsewhere").within(output.display()));
    }
    SavedModel::check_destination(output, &[])?;
    let original = Predictor::saved_model(model, registry, device)?;
    let float = Predictor::new(original.clone(), model)?;
    let file = DataFile::open(&arguments.calibrate)?;
    let examples = float.read_sample(&file, samples.get().saturating_mul(2))?;
    if examples.len() == 0 {
        return Err(file.error("there are no examples to calibrate on"));
    }
    let (seen, others) = split(examples.len(), samples.get());
    report::note(format_args!("calibrating on {} examples", seen.len()));

    let calibration = arguments.percentile.map_or(Calibration::MinMax, Calibration::Percentile);
    let quantizer = Quantizer::new().calibration(calibration).per_channel(!arguments.per_tensor).keep(&arguments.keep);
    let saved = original.quantize(&quantizer, float.batches(&examples, &seen).map(|batch| Ok(batch?.0)))?;
    let int8 = Predictor::new(saved.clone(), output)?;

    let held_out = !others.is_empty();
    let comparison = Comparison::measure([&float, &int8], &examples, if held_out { &others } else { &seen }, held_out)?;
    saved.save(output, registry)?;
    match arguments.json {
        true => report::result(comparison.to_json()?),
        false => report::result(format_args!("{comparison}\nsaved to {}", output.display())),
    }
}

/// At most `most` of `count` positions, and at most as many of the rest.
fn split(count: usize, most: usize) -> (Vec<usize>, Vec<usize>) {
    let mut rest: Vec<_> = (0..count).collect();
    let seen = spread(&rest, most);
    rest.retain(|index| seen.binary_search(index).is_err());
    (seen, spread(&rest, most))
}
