//! Saves a language model's logits for one sequence, for `xtask/decoders_agree.py`: `logits MODEL OUTPUT.npy ID...`

use std::path::PathBuf;

use clap::Parser;
use sinew_registry::files::save_npy;
use sinew_registry::prelude::*;
use sinew_transformers::{Hub, LanguageModel};

#[derive(Parser)]
struct Options {
    model: String,
    output: PathBuf,
    ids: Vec<u32>,
}

fn main() -> Result<()> {
    let Options { model, output, ids } = Options::parse();
    let decoder = LanguageModel::load(&model, &Hub::from_env(), cpu())?;
    let logits: Ragged = decoder.model.predict(decoder.inputs(&[ids])?)?;
    save_npy(output, logits.data())
}
