//! The encoder and the language model, as candle-transformers has them.

use std::collections::HashMap;
use std::fs::{self, File};

use anyhow::{Context, Error, Result};
use candle_core::quantized::gguf_file::Content;
use candle_core::{DType, Device, Tensor};
use candle_nn::VarBuilder;
use candle_transformers::models::bert::BertModel;
use candle_transformers::models::quantized_llama::ModelWeights;
use tokenizers::{Tokenizer, TruncationParams};

use super::{cached, checked_step};
use crate::Step;

/// Sorted by length, small batches waste the least on padding.
const BATCH: usize = 16;
const PROMPT: u32 = 256;
const NEW: usize = 64;

pub(super) fn embed(name: &str) -> Result<Step> {
    let mut texts: HashMap<String, Vec<String>> = serde_json::from_slice(&fs::read(cached("texts.json"))?)?;
    let texts = texts.remove(name).context("there are no such texts")?;
    let mut tokenizer = Tokenizer::from_file(cached("encoder/tokenizer.json")).map_err(Error::msg)?;
    let truncation = TruncationParams { max_length: 256, ..TruncationParams::default() };
    tokenizer.with_padding(None).with_truncation(Some(truncation)).map_err(Error::msg)?;
    let weights = fs::read(cached("encoder/model.safetensors"))?;
    let weights = VarBuilder::from_buffered_safetensors(weights, DType::F32, &Device::Cpu)?;
    let model = BertModel::load(weights, &serde_json::from_slice(&fs::read(cached("encoder/config.json"))?)?)?;
    checked_step(move || {
        let encodings = tokenizer.encode_batch(texts.clone(), true).map_err(Error::msg)?;
        let mut rows: Vec<_> = encodings.iter().map(|encoding| encoding.get_ids()).collect();
        rows.sort_by_key(|row| row.len());
        rows.chunks(BATCH).map(|batch| unit_vectors(&model, batch)).collect::<Result<Vec<_>>>()
    })
}

/// The last of the `rows` is the longest.
fn unit_vectors(model: &BertModel, rows: &[&[u32]]) -> Result<Tensor> {
    let width = rows[rows.len() - 1].len();
    let padded = rows.iter().flat_map(|row| row.iter().copied().chain(std::iter::repeat(0)).take(width));
    let ids = Tensor::from_vec(padded.collect(), (rows.len(), width), &Device::Cpu)?;
    let mask = ids.ne(0u32)?.to_dtype(DType::F32)?;
    let sums = mask.unsqueeze(1)?.matmul(&model.forward(&ids, &ids.zeros_like()?, Some(&mask))?)?.squeeze(1)?;
    Ok(sums.broadcast_div(&sums.sqr()?.sum_keepdim(1)?.sqrt()?)?)
}

/// Only the forward passes are timed, as for llama.cpp, whose files these are.
pub(super) fn decode(name: &str) -> Result<Step> {
    let kind = match name.rsplit('_').next() {
        Some("4bit") => "Q4_0",
        Some("8bit") => "Q8_0",
        _ => "F32",
    };
    let mut file = File::open(cached(&format!("decoder-{kind}.gguf")))?;
    let mut model = ModelWeights::from_gguf(Content::read(&mut file)?, &mut file, &Device::Cpu)?;
    let ids = Tensor::arange(100, 100 + PROMPT, &Device::Cpu)?.unsqueeze(0)?;
    if name.contains("prompt") {
        return checked_step(move || Ok(model.forward(&ids, 0)?));
    }
    checked_step(move || (0..NEW).map(|at| Ok(model.forward(&ids.narrow(1, at, 1)?, at)?)).collect::<Result<Vec<_>>>())
}
