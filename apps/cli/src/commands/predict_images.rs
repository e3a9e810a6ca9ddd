//! `sinew predict` with a model of images.

use std::io;
use std::path::{Path, PathBuf};

use sinew_registry::prelude::*;
use sinew_registry::{Json, json};
use sinew_timm::{Picture, Preprocessing};

use super::predict::short;
use crate::data::images_in;
use crate::prepare::Predictor;
use crate::report::{self, printable};

const TOP: usize = 5;

/// The inputs, with each folder replaced by its images. A folder that can't be listed stays as its error.
pub(super) fn expand(inputs: &[PathBuf]) -> Vec<Result<PathBuf>> {
    let each = |input: &PathBuf| match input.is_dir().then(|| images_in(input)) {
        None => vec![Ok(input.clone())],
        Some(Ok(images)) => images.into_iter().map(Ok).collect(),
        Some(Err(error)) => vec![Err(error)],
    };
    inputs.iter().flat_map(each).collect()
}

/// Images go one by one, so that none affects the last bits of another's result.
pub(super) fn predict_file(
    predictor: &Predictor,
    preprocessing: &Preprocessing,
    path: &Path,
    as_json: bool,
) -> Result<()> {
    let picture = match path == Path::new("-") {
        true => Picture::read(io::stdin().lock()).map_err(|error| error.within("standard input"))?,
        false => Picture::open(path)?,
    };
    let (logits, probabilities) = predictor.scores(preprocessing.apply(&[picture], predictor.device())?.into(), 1)?;
    let (logits, probabilities) = (logits.to_vec::<f32>()?, probabilities.to_vec::<f32>()?);
    if !logits.iter().all(|logit| logit.is_finite()) {
        return Err(Error::invalid("the model's output is not finite").within(path.display()));
    }
    let mut best: Vec<usize> = (0..logits.len()).collect();
    best.sort_by(|&a, &b| logits[b].total_cmp(&logits[a]));
    best.truncate(TOP);

    let (name, labels) = (path.to_string_lossy(), &predictor.labels);
    if as_json {
        let entry = |&index: &usize| json!({"index": index, "label": labels[index], "probability": short(probabilities[index])});
        let (top, logits): (Json, Json) = (best.iter().map(entry).collect(), logits.into_iter().map(short).collect());
        let (label, probability) = (&top[0]["label"], &top[0]["probability"]);
        return report::result(
            json!({"image": name, "label": label, "probability": probability, "top": top, "logits": logits}),
        );
    }
    report::result(printable(&name))?;
    best.iter().try_for_each(|&index| {
        report::result(format_args!("{:7.2}%  {}", 100.0 * probabilities[index], printable(&labels[index])))
    })
}
