//! `sinew predict`

use std::io::{self, BufWriter, Write};
use std::path::{Path, PathBuf};

use sinew_registry::prelude::*;
use sinew_registry::{Json, json};

use super::{predict_images, predict_spacy};
use crate::data::{DataFile, Examples, Inputs};
use crate::prepare::{Prediction, Predictor, is_pipeline};
use crate::report::{self, printable};

#[derive(clap::Args)]
pub(crate) struct Arguments {
    /// The folder of a saved model, a spaCy pipeline or a timm model, or hf:OWNER/NAME for a timm model
    model: PathBuf,
    /// CSV, IDX images, CoNLL-U, plain text or (for spaCy) JSON Lines, gzipped or not; or PNG and JPEG images
    /// and folders of them; - is standard input
    #[arg(required = true, value_name = "INPUT")]
    inputs: Vec<PathBuf>,
    /// Print a JSON object for each row, sentence, text or image
    #[arg(long)]
    json: bool,
}

pub(crate) fn run(arguments: &Arguments, registry: &Registry, device: Device) -> Result<()> {
    let Arguments { model, inputs, json } = arguments;
    let files = || inputs.iter().cloned().map(Ok).collect();
    if is_pipeline(model) {
        let pipeline = predict_spacy::load(model, device)?;
        return for_each_input(files(), |path| predict_spacy::predict_file(&pipeline, path, *json));
    }
    let predictor = Predictor::load(model, registry, device)?;
    if let Some(images) = predictor.images() {
        let predict = |path: &Path| predict_images::predict_file(&predictor, images, path, *json);
        return for_each_input(predict_images::expand(inputs), predict);
    }
    for_each_input(files(), |path| {
        let (examples, predictions) = predict_file(&predictor, path)?;
        print(&predictor.labels, &examples, &predictions, *json).map_err(report::output_error)
    })
}

/// Goes on after a bad input, but not once the results cannot be written.
fn for_each_input(inputs: Vec<Result<PathBuf>>, predict: impl Fn(&Path) -> Result<()>) -> Result<()> {
    let (count, mut failures) = (inputs.len(), 0);
    for error in inputs.into_iter().filter_map(|path| path.and_then(|path| predict(&path)).err()) {
        if count == 1 || report::is_output_error(&error) {
            return Err(error);
        }
        report::note(format_args!("error: {error}"));
        failures += 1;
    }
    if failures == 0 { Ok(()) } else { Err(Error::invalid(format!("{failures} of {count} inputs failed"))) }
}

fn predict_file(predictor: &Predictor, path: &Path) -> Result<(Examples, Vec<Prediction>)> {
    let file = DataFile::open(path)?;
    let examples = predictor.read(&file, false)?;
    let predictions = predictor.predict(&examples).map_err(|error| file.error(error))?;
    Ok((examples, predictions))
}

fn print(labels: &[String], examples: &Examples, predictions: &[Prediction], as_json: bool) -> io::Result<()> {
    let mut output = BufWriter::new(io::stdout().lock());
    for span in (0..examples.len()).map(|index| examples.span(index)) {
        let line = match (&examples.inputs, predictions[span.start]) {
            (Inputs::Sentences(sentences), _) => {
                tagged(&sentences.words[span.clone()], &predictions[span], labels, as_json)
            }
            (_, Prediction::Class { index, probability }) if as_json => {
                json!({"label": labels[index], "probability": short(probability)}).to_string()
            }
            (_, Prediction::Class { index, probability }) => format!("{}\t{probability:.4}", cell(&labels[index])),
            (_, Prediction::Number(value)) if as_json => json!({"value": short(value)}).to_string(),
            (_, Prediction::Number(value)) => value.to_string(),
        };
        writeln!(output, "{line}")?;
    }
    output.flush()
}

fn tagged(words: &[String], predictions: &[Prediction], labels: &[String], as_json: bool) -> String {
    let tag = |prediction: &Prediction| match *prediction {
        Prediction::Class { index, .. } => &*labels[index],
        Prediction::Number(_) => "_",
    };
    let tags: Vec<_> = predictions.iter().map(tag).collect();
    if as_json {
        return json!({"words": words, "tags": tags}).to_string();
    }
    printable(&words.iter().zip(tags).map(|(word, tag)| format!("{word}/{tag}")).collect::<Vec<_>>().join(" "))
}

/// A label that stays text if the output is opened in a spreadsheet.
fn cell(label: &str) -> String {
    let is_number = label.parse().is_ok_and(f64::is_finite);
    let is_formula = label.len() > 1 && label.trim_start().starts_with(['=', '+', '-', '@', '"']) && !is_number;
    format!("{}{}", if is_formula { "'" } else { "" }, printable(label))
}

/// The number with the digits of an `f32`, rather than all those of the `f64` that equals it.
pub(super) fn short(value: f32) -> Json {
    value.to_string().parse::<f64>().map_or(Json::Null, Json::from)
}
