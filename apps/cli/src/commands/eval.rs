//! `sinew eval`

use std::path::PathBuf;

use sinew_registry::json;
use sinew_registry::prelude::*;

use crate::data::{Answers, DataFile, Inputs, Labels};
use crate::prepare::{Prediction, Predictor};
use crate::report;

#[derive(clap::Args)]
pub(crate) struct Arguments {
    /// The folder of a saved model or a timm model, or hf:OWNER/NAME for a timm model
    model: PathBuf,
    /// CSV, IDX images or CoNLL-U, gzipped or not, or a folder with a subfolder of images for each class; - is
    /// standard input
    data: PathBuf,
    /// Print one JSON object
    #[arg(long)]
    json: bool,
}

pub(crate) fn run(arguments: &Arguments, registry: &Registry, device: Device) -> Result<()> {
    let predictor = Predictor::load(&arguments.model, registry, device)?;
    let file = DataFile::open(&arguments.data)?;
    let examples = predictor.read(&file, true)?;
    let predictions = predictor.predict(&examples).map_err(|error| file.error(error))?;
    let count = predictions.len();
    let unit = match examples.inputs {
        Inputs::Rows(_) if predictor.images().is_some() => "images",
        Inputs::Rows(_) => "rows",
        Inputs::Sentences(_) => "words",
    };
    let (json, text) = match &examples.answers {
        Answers::Classes(labels) => {
            let correct = count_correct(&file, labels, &predictor.labels, &predictions)?;
            let accuracy = correct as f64 / count as f64;
            let text = format!("accuracy {:.2}% ({correct} of {count} {unit})", accuracy * 100.0);
            (json!({"accuracy": accuracy, "correct": correct, "count": count}), text)
        }
        Answers::Numbers(truths) => {
            let error = |(prediction, &truth)| match prediction {
                &Prediction::Number(guess) => f64::from(guess) - f64::from(truth),
                Prediction::Class { .. } => f64::NAN,
            };
            let mean =
                |of: fn(f64) -> f64| predictions.iter().zip(truths).map(error).map(of).sum::<f64>() / count as f64;
            let (rmse, mae) = (mean(|error| error * error).sqrt(), mean(f64::abs));
            let text =
                format!("root mean square error {}, mean absolute error {} ({count} {unit})", rmse as f32, mae as f32);
            (json!({"rmse": rmse, "mae": mae, "count": count}), text)
        }
        Answers::Unread => return Err(file.error("there are no labels")),
    };
    report::result(if arguments.json { json.to_string() } else { text })
}

/// A label that the model never saw counts as a miss. If all are such, the file must be the wrong one.
fn count_correct(file: &DataFile, labels: &Labels, classes: &[String], predictions: &[Prediction]) -> Result<usize> {
    let truths = labels.positions_in(classes);
    if let Some(first) = truths.iter().position(Option::is_none) {
        let unknown = truths.iter().filter(|truth| truth.is_none()).count();
        let (example, known) = (&labels.names[labels.ids[first]], &classes[0]);
        if unknown == truths.len() {
            return Err(file.error(format!("the labels are like {example:?}, but the model's are like {known:?}")));
        }
        report::note(format_args!(
            "warning: {unknown} labels, such as {example:?}, are unknown to the model and count as wrong"
        ));
    }
    let is_right = |(prediction, truth): &(&Prediction, _)| matches!(prediction, Prediction::Class { index, .. } if Some(*index) == *truth);
    Ok(predictions.iter().zip(truths).filter(is_right).count())
}
