//! Scores labels for a whole text. It serves `textcat` and `textcat_multilabel`, which differ only in their models.

use std::sync::Arc;

use serde::Deserialize;
use sinew_layers::{Model, Value};
use sinew_ops_core::{Error, Result, Tensor};
use sinew_ops_cpu::cpu;

use super::Component;
use crate::architectures::{Architecture, Input, WORDS};
use crate::attribute::Attribute;
use crate::batch::{Batch, Draft};
use crate::encoder::Encoder;
use crate::load::Setup;
use crate::{Category, Document};

/// The field of the model's input that has the tokens' vectors.
const VECTORS: &str = "vectors";

pub(super) struct TextCategorizer {
    /// A bag of words has none.
    encoder: Option<Encoder>,
    /// All but the encoder.
    model: Model,
    labels: Vec<Arc<str>>,
}

#[derive(Deserialize)]
struct Settings {
    labels: Vec<String>,
}

impl Component for TextCategorizer {
    fn load(setup: &mut Setup) -> Result<Self> {
        let Settings { labels } = setup.saved_settings()?;
        let Architecture { mut model, input } = setup.architecture()?;
        let mut encoder = None;
        if !matches!(input, Input::Words) {
            let given_vectors = Model::from_fn(VECTORS, |x, _| x.field(VECTORS).cloned());
            let tok2vec = model.replace("tok2vec", given_vectors).map_err(|error| setup.error(error))?;
            encoder = Some(setup.encoder(&tok2vec, &input)?);
        }
        Ok(Self { encoder, model, labels: labels.into_iter().map(Arc::from).collect() })
    }

    fn annotate(&self, batch: &mut Batch) -> Result<()> {
        let scores = self.score(batch)?;
        let mut scores = scores.into_iter();
        for draft in &mut batch.drafts {
            for label in &self.labels {
                // As in spaCy, an empty text scores 0 for every label.
                let score = if draft.len() == 0 { None } else { scores.next() };
                set_category(&mut draft.document, label, score.unwrap_or(0.0));
            }
        }
        Ok(())
    }
}

impl TextCategorizer {
    /// Each label's score for each document that is not empty.
    fn score(&self, batch: &mut Batch) -> Result<Vec<f32>> {
        let all_vectors = self.encoder.as_ref().map(|encoder| encoder.encode(batch)).transpose()?;
        let mut words = Vec::new();
        let mut vectors = Vec::new();
        for (draft, first_row) in batch.with_first_rows().filter(|(draft, _)| draft.len() > 0) {
            words.push(word_ids(draft)?);
            if let Some(all_vectors) = &all_vectors {
                vectors.push(all_vectors.narrow(0, first_row, draft.len())?);
            }
        }
        if words.is_empty() {
            return Ok(Vec::new());
        }
        let shape = [words.len(), self.labels.len()];
        let scores: Tensor = self.model.predict(Value::record([(WORDS, words), (VECTORS, vectors)]))?;
        if scores.shape() != shape {
            let labels = self.labels.len();
            return Err(Error::invalid(format!("there are {labels} labels, but the model gives {}", scores.meta())));
        }
        scores.to_vec()
    }
}

fn word_ids(draft: &Draft) -> Result<Tensor> {
    let ids = (0..draft.len()).map(|position| Attribute::Orth.number(draft, position)).collect();
    Tensor::from_vec(ids, [draft.len()], cpu())
}

/// A later classifier's score replaces an earlier one's for the same label.
fn set_category(document: &mut Document, label: &Arc<str>, score: f32) {
    match document.categories.iter_mut().find(|category| category.label == *label) {
        Some(category) => category.score = score,
        None => document.categories.push(Category { label: label.clone(), score }),
    }
}
