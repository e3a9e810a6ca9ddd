//! Language models: generating text, and scoring it.

use std::path::Path;

use sinew_data::{Input, Source, text};
use sinew_registry::{Result, json};
#[doc(no_inline)]
pub use sinew_transformers::{
    BatchGeneration, Completion, Generation, GenerationOptions, LanguageModel, Message, PromptCache, Stop,
};

use crate::{Environment, Score, Weights};

/// Whether `source` is meant for [`open`], and not for a [`Pipeline`](crate::Pipeline).
pub fn is_source(source: impl AsRef<Path>, environment: &Environment) -> Result<bool> {
    LanguageModel::is_source(source, environment.hub())
}

/// Opens the folder of a language model, or `hf:OWNER/NAME`, and may convert its `weights`.
pub fn open(source: impl AsRef<Path>, environment: &Environment, weights: Option<Weights>) -> Result<LanguageModel> {
    let mut loaded = LanguageModel::load(source, environment.hub(), environment.device)?;
    if let Some(weights) = weights {
        weights.convert(&mut loaded.model)?;
    }
    Ok(loaded)
}

/// The `perplexity` of a model on the `count` tokens that it predicts: all but the first of each text. The texts are the
/// lines of a file, or the `text` of its JSON records.
pub fn evaluate(model: &LanguageModel, source: Source) -> Result<Score> {
    let origin = source.origin().clone();
    let mut total = 0.0;
    let mut count = 0;
    for example in text::read_texts(source)? {
        let example = example?;
        let Input::Text(text) = &example.input else { return Err(example.input.mismatch("a text")) };
        let blame = |error| example.origin.blame(error);
        let ids = model.encode(text).map_err(blame)?;
        total += model.negative_log_likelihood(&ids).map_err(blame)?;
        count += ids.len().saturating_sub(1);
    }
    if count == 0 {
        return Err(origin.error("there is nothing to predict: no text has two tokens"));
    }
    let perplexity = (total / count as f64).exp();
    let summary = format!("perplexity {perplexity:.2} ({count} tokens)");
    Ok(Score::new(json!({"perplexity": perplexity, "count": count}), summary))
}
