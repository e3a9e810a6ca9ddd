//! Language models, and generating text with them.

mod batch;
mod cache;
mod chat;
mod decoder;
mod export;
mod load;
mod options;
mod sampling;
mod stream;
mod targets;
mod template;
mod tojson;

use std::fmt::{self, Debug};
use std::sync::Arc;

use sinew_registry::prelude::*;

pub use self::batch::{BatchGeneration, Completion, Generation, Stop};
pub use self::cache::PromptCache;
pub use self::chat::Message;
pub use self::decoder::Decoder;
pub use self::options::GenerationOptions;
pub use self::targets::Targets;
use self::template::Template;
use crate::tokenizer::Vocabulary;

/// The most tokens of a sequence that are read in one call. It bounds the memory of the activations and the logits.
const CHUNK: usize = 256;

/// A pretrained decoder, with its tokenizer and its chat template. A clone is cheap, and threads can share one.
///
/// ```no_run
/// use sinew_transformers::{Hub, LanguageModel, Message, PromptCache, cpu};
///
/// let model = LanguageModel::load("hf:HuggingFaceTB/SmolLM2-135M-Instruct", &Hub::from_env(), cpu())?;
/// let prompt = model.encode_chat(&[Message::user("Where is Zürich?")])?;
/// for piece in model.generate(&prompt, &model.options, &mut PromptCache::new())? {
///     print!("{}", piece?);
/// }
/// # Ok::<(), sinew_transformers::Error>(())
/// ```
#[derive(Clone)]
#[non_exhaustive]
pub struct LanguageModel {
    /// The layers, under the checkpoint's names. They take what [`inputs`](Self::inputs) gives, and give ragged logits:
    /// for each token, those of the next. If the input also has `logits_to_keep`, a vector of row numbers, they give a
    /// matrix of those rows alone.
    pub model: Model,
    /// What the model's `generation_config.json` asks for.
    pub options: GenerationOptions,
    vocabulary: Arc<Vocabulary>,
    template: Option<Arc<Template>>,
    context_length: usize,
}

impl LanguageModel {
    /// The most tokens that the model can read.
    pub fn context_length(&self) -> usize {
        self.context_length
    }

    /// The ids of a text, with the special ones that the tokenizer adds. Nothing is cut.
    pub fn encode(&self, text: &str) -> Result<Vec<u32>> {
        self.vocabulary.encode(text, true)
    }

    /// The text of some ids, without the special ones. Bytes that are not UTF-8 become U+FFFD.
    pub fn decode(&self, ids: &[u32]) -> String {
        let bytes: Vec<u8> = ids.iter().flat_map(|&id| self.vocabulary.bytes(id)).collect();
        String::from_utf8_lossy(&bytes).into_owned()
    }

    /// The model's input for a batch of sequences: a record of the ragged `input_ids`.
    pub fn inputs(&self, batch: &[impl AsRef<[u32]>]) -> Result<Value> {
        Ok(Value::record([("input_ids", self.ragged(batch)?)]))
    }

    /// The input for which the model gives the logits of these `rows` alone.
    fn inputs_keeping(&self, batch: &[&[u32]], rows: &[usize]) -> Result<Value> {
        let rows = Tensor::from_vec(rows.iter().map(|&row| row as i64).collect(), [rows.len()], self.model.device())?;
        Ok(Value::record([("input_ids", Value::from(self.ragged(batch)?)), ("logits_to_keep", rows.into())]))
    }

    fn expect_fits(&self, prompt: &[u32]) -> Result<()> {
        match prompt.len() {
            0 => Err(Error::invalid("the prompt has no tokens")),
            count if count > self.context_length => Err(Error::invalid(format!(
                "the prompt has {count} tokens, but the model's context holds only {}",
                self.context_length
            ))),
            _ => Ok(()),
        }
    }

    fn ragged(&self, batch: &[impl AsRef<[u32]>]) -> Result<Ragged> {
        let lengths: Vec<_> = batch.iter().map(|ids| ids.as_ref().len()).collect();
        let ids: Vec<_> = batch.iter().flat_map(AsRef::as_ref).map(|&id| i64::from(id)).collect();
        Ragged::new(Tensor::from_vec(ids, [lengths.iter().sum()], self.model.device())?, lengths)
    }
}

fn not_finite() -> Error {
    Error::invalid("the model's logits are not finite; are its weights damaged?")
}

impl Debug for LanguageModel {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("LanguageModel").field("context_length", &self.context_length).finish_non_exhaustive()
    }
}
