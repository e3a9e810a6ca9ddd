//! Language models, on the tiny checkpoints that `xtask/decoder_fixtures.py` makes.

mod agreement;
mod chat;
mod decoding;
mod folders;

use std::fs;
use std::path::Path;

use serde::de::DeserializeOwned;
use sinew_transformers::registry::Json;
use sinew_transformers::registry::prelude::*;
use sinew_transformers::{Completion, GenerationOptions, LanguageModel, PromptCache, Targets};

use crate::folders::Changed;
use crate::{distance, fixture, offline};

const DECODERS: [&str; 5] = ["gpt2", "llama2", "llama3", "qwen2", "qwen3"];

fn load_from(folder: impl AsRef<Path>) -> Result<LanguageModel> {
    LanguageModel::load(folder, &offline(), cpu())
}

fn load(name: &str) -> LanguageModel {
    load_from(fixture("../decoders").join(name)).unwrap()
}

fn changed(name: &str) -> Changed {
    Changed::of(&format!("../decoders/{name}"))
}

/// What Python gave.
fn answers(name: &str) -> Json {
    serde_json::from_slice(&fs::read(fixture("../decoders").join(name).join("answers.json")).unwrap()).unwrap()
}

fn parsed<T: DeserializeOwned>(json: &Json) -> T {
    serde_json::from_value(json.clone()).unwrap()
}

/// So many ids that every model has.
fn some_ids(count: u32) -> Vec<u32> {
    (0..count).map(|index| index * index % 251).collect()
}

fn greedy(model: &LanguageModel, tokens: usize) -> GenerationOptions {
    let mut options = model.options.clone();
    options.max_tokens = Some(tokens);
    options.temperature = 0.0;
    options
}

fn complete(model: &LanguageModel, prompt: &[u32], options: &GenerationOptions) -> Result<Completion> {
    model.generate(prompt, options, &mut PromptCache::new())?.finish()
}

fn logits(model: &LanguageModel, ids: &[u32]) -> Result<Tensor> {
    Ok(model.model.predict::<Ragged>(model.inputs(&[ids])?)?.data().clone())
}

/// The negative log-likelihood of a text.
fn loss(model: &LanguageModel, ids: &[u32]) -> Result<f64> {
    Targets::windows(ids, model.context_length()).iter().map(|window| model.negative_log_likelihood(window)).sum()
}

/// How far the last row of `logits` is from Python's, of which every fourth is recorded.
fn distance_from(logits: &Tensor, expected: &Json) -> f32 {
    let last = logits.at(0, -1).unwrap().to_vec::<f32>().unwrap();
    distance(&Vec::from_iter(last.into_iter().step_by(4)), &parsed::<Vec<f32>>(expected))
}

/// The logits reach about 5.
const TOLERANCE: f32 = 1e-4;

#[track_caller]
fn assert_refused<T: std::fmt::Debug>(result: Result<T>, part: &str) {
    let error = result.unwrap_err().to_string();
    assert!(error.contains(part), "expected {part:?} in: {error}");
}
