//! Text to unit vectors, tokenizing included, and a vision transformer.

use std::hint::black_box;

use sinew_registry::prelude::*;
use sinew_tasks::{Pipeline, Weights};
use sinew_transformers::{Hub, Pretrained};

use crate::{Prepared, Workload, texts};

pub(crate) const ENCODER: &str = "hf:sentence-transformers/all-MiniLM-L6-v2";
const VISION: &str = "hf:google/vit-base-patch16-224";

pub(crate) const WORKLOADS: &[Workload] = &[
    ("embed_query", || embed(texts::query()?)),
    ("embed_sentences", || embed(texts::sentences()?)),
    ("embed_passages", || embed(texts::passages()?)),
    ("embed_query_int8", || embed_int8(texts::query()?)),
    ("embed_sentences_int8", || embed_int8(texts::sentences()?)),
    ("embed_passages_int8", || embed_int8(texts::passages()?)),
    ("vit", vit),
];

fn embed(texts: Vec<String>) -> Result<Prepared> {
    Ok(embedding(Pipeline::open(ENCODER)?, texts))
}

fn embedding(pipeline: Pipeline, texts: Vec<String>) -> Prepared {
    let step = move || pipeline.embed_all(texts.iter().map(String::as_str)).map(|vectors| drop(black_box(vectors)));
    Prepared { step: Box::new(step), quality: Vec::new() }
}

/// The quality is how near the sentences' vectors are to those in `f32`.
fn embed_int8(texts: Vec<String>) -> Result<Prepared> {
    let exact = Pipeline::open(ENCODER)?;
    let rounded = exact.with_weights(Weights::Int8)?;
    let sentences = texts::sentences()?;
    let vectors = |pipeline: &Pipeline| pipeline.embed_all(sentences.iter().map(String::as_str));
    let pairs = vectors(&exact)?.into_iter().zip(vectors(&rounded)?);
    let cosines: Vec<f64> = pairs.map(|(exact, rounded)| exact.cosine(&rounded).into()).collect();
    let mean = cosines.iter().sum::<f64>() / cosines.len() as f64;
    let worst = cosines.into_iter().fold(1.0, f64::min);
    Ok(Prepared { quality: vec![("mean_cosine", mean), ("worst_cosine", worst)], ..embedding(rounded, texts) })
}

fn vit() -> Result<Prepared> {
    let vit = Pretrained::load(VISION, &Hub::from_env(), cpu())?;
    let image = Key::new(0, cpu())?.normal([1, 3, 224, 224], DType::F32)?;
    let step = move || vit.model().predict::<Tensor>(&image).map(|logits| drop(black_box(logits)));
    Ok(Prepared { step: Box::new(step), quality: Vec::new() })
}
