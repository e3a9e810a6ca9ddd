//! Writes the models of the `layers` family in Thinc's format, with what sinew predicts, for real Thinc to check.

use std::collections::BTreeMap;
use std::path::PathBuf;

use sinew_layers::Value;
use sinew_ops_core::{Result, Tensor};
use sinew_ops_cpu::cpu;

use super::case::Case;
use super::{layer, read_family};

#[derive(clap::Args)]
pub(crate) struct Options {
    /// The folder of layers.json
    dir: PathBuf,
    /// The safetensors file to write. Case N has its bytes under "N", and its output's arrays under "N/0", "N/1"…
    output: PathBuf,
}

pub(crate) fn run(options: &Options) -> Result<()> {
    let ((cases, arrays), mut written) = (read_family(&options.dir, "layers", cpu())?, BTreeMap::new());
    for (number, json) in cases.iter().enumerate() {
        let case = Case { json, arrays: &arrays, device: cpu() };
        if case.expects_error() || json["config"].to_string().contains("PyTorchLSTM") {
            continue;
        }
        let model = layer::prepare(&case)?;
        let (bytes, y) = (model.to_thinc_bytes()?, model.predict::<Value>(case.value(&json["input"])?)?);
        written.insert(number.to_string(), Tensor::from_vec(bytes.clone(), [bytes.len()], cpu())?);
        written.extend(y.tensors().into_iter().enumerate().map(|(at, y)| (format!("{number}/{at}"), y.clone())));
    }
    sinew_files::save_safetensors(&options.output, &written)
}
