//! Whole models, from the files and inputs that `xtask/bench/models/peers.py` leaves behind.

mod candle;
mod graphs;

use std::path::PathBuf;

use anyhow::Result;

use crate::{Step, report};

const TEXTS: &[&str] = &["embed_query", "embed_sentences", "embed_passages"];
const DECODING: &[&str] = &[
    "lm_prompt_16bit",
    "lm_prompt_8bit",
    "lm_prompt_4bit",
    "lm_generate_16bit",
    "lm_generate_8bit",
    "lm_generate_4bit",
];
const GRAPHS: &[&str] =
    &["onnx_minilm", "onnx_resnet50", "onnx_mobilenet", "onnx_ocr_detect", "onnx_ocr_read", "onnx_vad"];

/// Loads the model of the named workload, and runs it once to show that it can.
type Prepare = fn(&str) -> Result<Step>;

const PEERS: [(&str, &[&str], Prepare); 4] = [
    ("candle", TEXTS, candle::embed),
    ("candle", DECODING, candle::decode),
    ("rten", GRAPHS, graphs::with_rten),
    ("tract", GRAPHS, graphs::with_tract),
];

pub(crate) fn run(only: &str) {
    for (peer, names, prepare) in PEERS {
        for name in names.iter().filter(|name| name.contains(only)) {
            match prepare(name) {
                Ok(step) => report(name, peer, step),
                Err(error) => eprintln!("{peer} cannot run {name}: {error:#}"),
            }
        }
    }
}

fn cached(file: &str) -> PathBuf {
    let home = || std::env::home_dir().unwrap_or_default().join(".cache");
    std::env::var_os("XDG_CACHE_HOME").map_or_else(home, PathBuf::from).join("sinew-peers").join(file)
}

fn checked_step<R>(mut work: impl FnMut() -> Result<R> + 'static) -> Result<Step> {
    work()?;
    Ok(crate::step(move || work().expect("it has run before")))
}
