//! Language models: generating text, scoring it, and learning it.

mod tuning;

use std::path::Path;

use sinew_data::{Example, Input, Source, text};
use sinew_registry::{Error, Result, json};
#[doc(no_inline)]
pub use sinew_transformers::{
    BatchGeneration, Completion, Generation, GenerationOptions, LanguageModel, Message, PromptCache, Stop, Targets,
};

pub(crate) use self::tuning::{choose, files_of, register};
use crate::{Environment, Pipeline, Score, Weights};

/// Whether `source` is a published language model, which is meant for [`open`] and not for a [`Pipeline`].
pub fn is_source(source: impl AsRef<Path>, environment: &Environment) -> Result<bool> {
    LanguageModel::is_source(source, environment.hub())
}

/// Opens a published language model, as a folder or `hf:OWNER/NAME`, or one that training saved, whose adapters are
/// merged. It may convert the `weights`.
pub fn open(source: impl AsRef<Path>, environment: &Environment, weights: Option<Weights>) -> Result<LanguageModel> {
    let source = source.as_ref();
    let mut loaded = if source.join("meta.json").is_file() && source.join("config.cfg").is_file() {
        let saved = Pipeline::saved_model(source, environment)?;
        tuning::language_model(saved).map_err(|error| error.within(source.display()))?
    } else {
        LanguageModel::load(source, environment.hub(), environment.device)?
    };
    if let Some(weights) = weights {
        weights.convert(&mut loaded.model)?;
    }
    Ok(loaded)
}

/// Saves a published language model with its `weights` converted, in a new or empty `folder` that [`open`] maps and uses
/// at once. For one that training saved, call [`Pipeline::save_with_weights`].
pub fn quantize(
    source: impl AsRef<Path>,
    environment: &Environment,
    weights: Weights,
    folder: impl AsRef<Path>,
) -> Result<()> {
    let files = LanguageModel::read_files(&source, environment.hub())?;
    LanguageModel::save_quantized(&files, &open(source, environment, None)?.model, weights, folder)
}

/// The `perplexity` of a model on the `count` tokens that it predicts: all but the first of each text, and the replies
/// of each conversation. A file has a text on each line, or JSON records with `text` or `messages`.
pub fn evaluate(model: &LanguageModel, source: Source) -> Result<Score> {
    let origin = source.origin().clone();
    let mut total = 0.0;
    let mut count = 0;
    for example in text::read_texts_or_chats(source)? {
        let example = example?;
        for targets in targets(model, &example, model.context_length())? {
            total += model.negative_log_likelihood(&targets).map_err(|error| example.origin.blame(error))?;
            count += targets.predicted().len();
        }
    }
    perplexity(total, count).map_err(|error| origin.blame(error))
}

/// A text is cut into windows of `length` tokens. A conversation is not, since a reply needs its question.
fn targets(model: &LanguageModel, example: &Example, length: usize) -> Result<Vec<Targets>> {
    let found = match &example.input {
        Input::Text(text) => model.encode(text).map(|ids| Targets::windows(&ids, length)),
        Input::Chat(turns) => {
            model.reply_targets(&Vec::from_iter(turns.iter().map(|[role, content]| Message::new(role, content))))
        }
        other => Err(other.mismatch("a text or a conversation")),
    };
    found.map_err(|error| example.origin.blame(error))
}

/// From the `total` negative log-likelihood of so many tokens.
fn perplexity(total: f64, count: usize) -> Result<Score> {
    if count == 0 {
        return Err(Error::invalid("there is nothing to predict: no text has two tokens"));
    }
    let perplexity = (total / count as f64).exp();
    let summary = format!("perplexity {perplexity:.2} ({count} tokens)");
    Ok(Score::new(json!({"perplexity": perplexity, "count": count}), summary))
}
