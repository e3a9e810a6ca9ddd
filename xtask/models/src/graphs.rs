//! ONNX files as they are, on the inputs that the peers get.

use std::hint::black_box;
use std::path::PathBuf;

use sinew_registry::files::load_safetensors;
use sinew_registry::prelude::*;

use crate::{Prepared, Workload};

pub(crate) const WORKLOADS: &[Workload] = &[
    ("onnx_minilm", || graph("onnx_minilm")),
    ("onnx_resnet50", || graph("onnx_resnet50")),
    ("onnx_mobilenet", || graph("onnx_mobilenet")),
    ("onnx_ocr_detect", || graph("onnx_ocr_detect")),
    ("onnx_ocr_read", || graph("onnx_ocr_read")),
    ("onnx_vad", || graph("onnx_vad")),
];

/// Where the peers keep the files that they make.
fn folder() -> PathBuf {
    let home = || std::env::home_dir().unwrap_or_default().join(".cache");
    std::env::var_os("XDG_CACHE_HOME").map_or_else(home, PathBuf::from).join("sinew-peers")
}

fn graph(name: &str) -> Result<Prepared> {
    let path = folder().join(name).with_extension("onnx");
    if !path.exists() {
        return Err(Error::invalid("run `python xtask/bench/models/graphs.py` first, which finds the ONNX files"));
    }
    let model = sinew_onnx::load(&path, cpu())?;
    let inputs = Value::from(load_safetensors(path.with_extension("safetensors"), cpu())?);
    let step = move || model.predict::<Value>(&inputs).map(|outputs| drop(black_box(outputs)));
    Ok(Prepared { step: Box::new(step), quality: Vec::new() })
}
