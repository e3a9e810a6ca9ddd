//! A target may refuse any input. It must not panic, hang or take much memory, and what it accepts must be usable.

mod config;
mod data;
mod folders;
mod models;
mod onnx;
mod spacy;

use sinew_registry::{Error, Registry, Result};

use crate::seeds::Seeds;

pub(crate) struct Target {
    pub(crate) name: &'static str,
    pub(crate) seeds: fn() -> Seeds,
    pub(crate) run: fn(&[u8]) -> Result<()>,
}

pub(crate) static TARGETS: [Target; 11] = [
    config::CONFIG,
    data::CSV,
    data::CONLLU,
    data::IDX,
    models::NPY,
    models::THINC,
    models::SAFETENSORS,
    onnx::ONNX,
    spacy::PATTERN,
    spacy::FILES,
    folders::JSON,
];

thread_local! {
    static REGISTRY: Registry = Registry::new();
}

/// The number below `count` that the first byte stands for, and the other bytes.
fn pick(input: &[u8], count: usize) -> (usize, &[u8]) {
    input.split_first().map_or((0, input), |(&first, rest)| (usize::from(first) % count, rest))
}

/// What comes before the first zero byte, and what comes after.
fn halves(input: &[u8]) -> (&[u8], &[u8]) {
    input.iter().position(|&byte| byte == 0).map_or((input, &[]), |at| (&input[..at], &input[at + 1..]))
}

fn text(bytes: &[u8]) -> Result<&str> {
    str::from_utf8(bytes).map_err(Error::invalid)
}
