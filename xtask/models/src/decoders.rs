//! A language model's prompt, and its tokens one at a time.

use std::hint::black_box;

use sinew_registry::prelude::*;
use sinew_transformers::{GenerationOptions, Hub, LanguageModel, PromptCache, Targets, Weights};

use crate::{Prepared, Workload, texts};

const DECODER: &str = "hf:HuggingFaceTB/SmolLM2-135M-Instruct";
const PROMPT: u32 = 256;
const NEW: usize = 64;
/// Perplexity is that of the first four windows of this length.
const WINDOW: usize = 512;

pub(crate) const WORKLOADS: &[Workload] = &[
    ("lm_prompt_16bit", || prompt(None)),
    ("lm_prompt_bf16", || prompt(Some(Weights::Bf16))),
    ("lm_prompt_8bit", || prompt(Some(Weights::Int8))),
    ("lm_prompt_4bit", || prompt(Some(Weights::Int4))),
    ("lm_generate_16bit", || generate(None, 1, 1)),
    ("lm_generate_8bit", || generate(Some(Weights::Int8), 1, 1)),
    ("lm_generate_4bit", || generate(Some(Weights::Int4), 1, 1)),
    ("lm_eight_sequences_8bit", || generate(Some(Weights::Int8), 8, 1)),
    ("lm_after_2048_8bit", || generate(Some(Weights::Int8), 1, 2048)),
];

fn load(weights: Option<Weights>) -> Result<LanguageModel> {
    let mut decoder = LanguageModel::load(DECODER, &Hub::from_env(), cpu())?;
    weights.map_or(Ok(()), |weights| weights.convert(&mut decoder.model))?;
    Ok(decoder)
}

/// Exactly so many of the likeliest tokens.
fn greedy(decoder: &LanguageModel, tokens: usize) -> GenerationOptions {
    let mut options = decoder.options.clone();
    options.max_tokens = Some(tokens);
    options.temperature = 0.0;
    options.stop_tokens.clear();
    options
}

fn prompt(weights: Option<Weights>) -> Result<Prepared> {
    let decoder = load(weights)?;
    let quality = quality(&decoder)?;
    let (ids, options) = (Vec::from_iter(100..100 + PROMPT), greedy(&decoder, 1));
    let step =
        move || decoder.generate(&ids, &options, &mut PromptCache::new())?.finish().map(|it| drop(black_box(it)));
    Ok(Prepared { step: Box::new(step), quality })
}

/// After the first call, the caches hold all of the `context` but its last token.
fn generate(weights: Option<Weights>, sequences: usize, context: u32) -> Result<Prepared> {
    let decoder = load(weights)?;
    let (ids, options) = (Vec::from_iter(100..100 + context), greedy(&decoder, NEW));
    let mut caches = vec![PromptCache::new(); sequences];
    let step = move || {
        let requests = caches.iter_mut().map(|cache| (&ids[..], &options, cache));
        decoder.generate_batch(requests)?.finish().map(|completions| drop(black_box(completions)))
    };
    Ok(Prepared { step: Box::new(step), quality: Vec::new() })
}

fn quality(decoder: &LanguageModel) -> Result<Vec<(&'static str, f64)>> {
    let ids = decoder.encode(&texts::treebank()?.join(" "))?;
    let (mut total, mut count) = (0.0, 0);
    for targets in ids.chunks(WINDOW).take(4).flat_map(|ids| Targets::windows(ids, WINDOW)) {
        total += decoder.negative_log_likelihood(&targets)?;
        count += targets.predicted().len();
    }
    let bytes: usize = decoder.model.named_parameters().map(|(_, weight)| weight.len() * weight.dtype().size()).sum();
    Ok(vec![("perplexity", (total / count as f64).exp()), ("megabytes", bytes as f64 / 1e6)])
}
