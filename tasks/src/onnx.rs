//! ONNX files, which take tensors by name. `sinew-onnx` describes them.

use std::collections::BTreeMap;
use std::path::Path;

use serde::Deserialize;
#[doc(no_inline)]
pub use sinew_onnx::{Export, Graph, Summary, inspect, load};
use sinew_onnx::{Model, Tensor};
use sinew_registry::files::load_safetensors;
use sinew_registry::{Error, Result, json};

use crate::Environment;
use crate::pipeline::Network;

/// Whether `source` names an ONNX file.
pub fn is_source(source: &Path) -> bool {
    source.extension().is_some_and(|extension| extension.eq_ignore_ascii_case("onnx")) && !source.is_dir()
}

/// The outputs of an ONNX file for the tensors in a safetensors file. Both go by the graph's names.
pub fn predict_file(
    model: impl AsRef<Path>,
    inputs: impl AsRef<Path>,
    environment: &Environment,
) -> Result<BTreeMap<String, Tensor>> {
    let model = load(model, environment.device)?;
    model.predict(load_safetensors(inputs, environment.device)?)
}

/// What the tasks of rows and of images save about their input.
#[derive(Deserialize)]
#[serde(untagged)]
enum Scalings {
    Rows { shape: Vec<usize>, divide_by: f64, scalings: Option<Vec<Scaling>>, label_scaling: Option<Scaling> },
    Images { input_size: [usize; 3], mean: [f64; 3], std: [f64; 3] },
}

#[derive(Deserialize)]
struct Scaling {
    mean: f64,
    deviation: f64,
}

pub(crate) fn export(network: &Network, path: &Path) -> Result<()> {
    let Ok(scalings) = Scalings::deserialize(network.task.save()?) else {
        let task = network.task.describe();
        return Err(Error::invalid(format!(
            "only models of rows or images export to ONNX, and this one is for {task}"
        )));
    };
    let mut export = with_scalings(&network.saved.model, scalings);
    if !network.classes.is_empty() {
        export = export.metadata("labels", json!(network.classes.names()).to_string());
    }
    let columns = network.task.describe_inputs();
    if !columns.is_empty() {
        export = export.metadata("columns", columns.join("\n"));
    }
    export.save(path)
}

fn with_scalings(model: &Model, scalings: Scalings) -> Export<'_> {
    match scalings {
        Scalings::Images { input_size, mean, std } => Export::new(model, input_size).scale_input(mean, std),
        Scalings::Rows { shape, divide_by, scalings, label_scaling } => {
            let scalings = scalings.unwrap_or_else(|| vec![Scaling { mean: 0.0, deviation: divide_by }]);
            let (means, deviations): (Vec<f64>, Vec<f64>) = scalings.iter().map(|it| (it.mean, it.deviation)).unzip();
            let export = Export::new(model, shape).scale_input(means, deviations);
            label_scaling.into_iter().fold(export, |export, label| export.scale_output(label.mean, label.deviation))
        }
    }
}
