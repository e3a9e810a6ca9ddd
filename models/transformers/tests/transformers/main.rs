//! Loads the tiny random checkpoints that `xtask/transformers_fixtures.py` makes, each with Python's answers.

mod agreement;
mod folders;
#[cfg(feature = "generation")]
mod generation;
#[cfg(feature = "images")]
mod images;
mod int8;
mod lora;
#[cfg(feature = "speech")]
mod speech;
mod training;

use std::fs;
use std::path::{Path, PathBuf};

use sinew_transformers::registry::Json;
use sinew_transformers::{Hub, Result, Text, TextModel, cpu};

fn fixture(name: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/fixtures").join(name)
}

fn offline() -> Hub {
    Hub::new("", "").with_offline(true)
}

fn load(folder: impl AsRef<Path>) -> Result<TextModel> {
    TextModel::load(folder, &offline(), cpu())
}

/// Each has an `input`, and what Python made of it.
fn answers(file: &str) -> Vec<Json> {
    fs::read_to_string(fixture(file)).unwrap().lines().map(|line| serde_json::from_str(line).unwrap()).collect()
}

fn text_of(answer: &Json) -> Text<'_> {
    Text { text: answer["input"]["text"].as_str().unwrap(), pair: answer["input"]["text_pair"].as_str() }
}

/// Python's embedding or logits.
fn values_of(answer: &Json) -> Vec<f32> {
    serde_json::from_value(answer.get("embedding").unwrap_or(&answer["logits"]).clone()).unwrap()
}

fn distance(a: &[f32], b: &[f32]) -> f32 {
    assert_eq!(a.len(), b.len());
    a.iter().zip(b).map(|(a, b)| (a - b).abs()).max_by(f32::total_cmp).unwrap()
}

/// Rounding stays below this, and the wrong form of GELU does not.
const TOLERANCE: f32 = 1e-5;

#[track_caller]
fn assert_close(got: &[f32], expected: &[f32]) {
    assert!(distance(got, expected) < TOLERANCE, "got {got:?}, expected {expected:?}");
}
