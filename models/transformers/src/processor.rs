//! From texts to a model's input.

use std::collections::BTreeMap;
use std::fmt::{self, Debug};
use std::sync::Arc;

use serde::{Deserialize, Serialize};
use sinew_registry::json;
use sinew_registry::ops_cpu::toolkit::for_each;
use sinew_registry::prelude::*;

use crate::architectures::Input;
use crate::blueprint::Blueprint;
use crate::folder::{Files, Folder};
use crate::layers::FIRST_TOKENS;
use crate::tokenizer::{Options, Standard};
use crate::{Head, Text, Tokenizer, Tokens};

/// The most tokens in a batch, unless one text has more. It bounds the memory of the activations.
const TOKEN_BUDGET: usize = 1024;

/// A model's tokenizer, limit and prompts. A clone is cheap.
///
/// It serializes with the files that it was read from, so that a saved model needs nothing else.
#[derive(Clone, Deserialize, Serialize)]
#[serde(try_from = "Saved", into = "Saved")]
pub struct TextProcessor {
    tokenizer: Arc<dyn Tokenizer>,
    head: Head,
    prompts: BTreeMap<String, Option<String>>,
    prompt_name: Option<String>,
    /// What goes before each text.
    prompt: String,
    prompt_length: usize,
    files: Arc<Files>,
}

#[derive(Deserialize, Serialize)]
#[serde(deny_unknown_fields)]
struct Saved {
    prompt_name: Option<String>,
    files: Files,
}

impl TextProcessor {
    pub(crate) fn read(blueprint: &Blueprint) -> Result<Self> {
        let Blueprint { config, modules, usage, .. } = blueprint;
        let Input::Text { tokenizer_class } = blueprint.architecture.input else {
            return Err(config.error("model_type", "the model takes images, not texts"));
        };
        let folder = blueprint.folder();
        let sentence = modules.settings(&folder, "sentence_bert_config.json")?;
        for key in ["query_length", "document_length", "query_expansion"] {
            sentence.expect(key, ())?;
        }
        sentence.expect("processing_kwargs", json!({}))?;
        let task = if modules.has_pooling() { "feature-extraction" } else { "sequence-classification" };
        sentence.expect("transformer_task", task)?;

        let head = Head::read(blueprint.top, config, usage)?;
        let options = Options {
            class: &config.get_or::<String>("tokenizer_class", tokenizer_class)?,
            max_tokens: blueprint.architecture.build(config, blueprint.top)?.max_tokens,
            max_seq_length: sentence.get("max_seq_length")?,
            lowercases: sentence.get_or("do_lower_case", false)?,
            finds_words: head == Head::Tokens,
        };
        let tokenizer = Arc::new(Standard::read(&folder, &options)?);
        modules.read_configs(&blueprint.root)?;
        let processor = Self {
            tokenizer,
            head,
            prompts: usage.get("prompts")?.unwrap_or_default(),
            prompt_name: None,
            prompt: String::new(),
            prompt_length: 0,
            files: blueprint.files()?.into(),
        };
        match usage.get::<String>("default_prompt_name")? {
            Some(name) => processor.with_prompt_name(&name).map_err(|error| usage.error("default_prompt_name", error)),
            None => Ok(processor),
        }
    }

    /// What the model's output means.
    pub fn head(&self) -> Head {
        self.head
    }

    /// It cuts texts to the model's limit, and adds no prompt.
    pub fn tokenizer(&self) -> &dyn Tokenizer {
        &*self.tokenizer
    }

    /// The same with another of its folder's prompts, such as `query`, before each text.
    pub fn with_prompt_name(&self, name: &str) -> Result<Self> {
        let Some(prompt) = self.prompts.get(name) else {
            let known = Vec::from_iter(self.prompts.keys().map(String::as_str)).join(", ");
            let known = if known.is_empty() { "none" } else { &known };
            return Err(Error::invalid(format!("the model has no prompt named {name:?}; it has {known}")));
        };
        let prompt = prompt.clone().unwrap_or_default();
        let prompt_length = if prompt.is_empty() { 0 } else { self.tokenizer.prompt_length(&prompt)? };
        Ok(Self { prompt_name: Some(name.into()), prompt, prompt_length, ..self.clone() })
    }

    /// The tokens of a text, after those of the prompt.
    pub fn tokenize<'a>(&self, text: impl Into<Text<'a>>) -> Result<Tokens> {
        let Text { text, pair } = text.into();
        self.tokenizer.encode(Text { text: &[&self.prompt, text].concat(), pair })
    }

    /// The tokens of each text or pair, found on all threads.
    pub fn tokenize_all<'a>(&self, texts: impl IntoIterator<Item = impl Into<Text<'a>>>) -> Result<Vec<Tokens>> {
        let texts: Vec<Text> = texts.into_iter().map(Into::into).collect();
        let mut encoded = Vec::from_iter(texts.iter().map(|_| Ok(Tokens::default())));
        for_each(texts.into_iter().zip(&mut encoded), |(text, tokens)| *tokens = self.tokenize(text));
        encoded.into_iter().collect()
    }

    /// The model's input for a batch: a record of the ragged `input_ids`, an array of their `token_type_ids`, and the
    /// `prompt_length`. Nothing is padded.
    pub fn inputs(&self, batch: &[Tokens], device: Device) -> Result<Value> {
        self.fields(batch, device).map(Value::record)
    }

    /// As [`inputs`](Self::inputs), with the `first_tokens` of the words. A classifier of tokens then gives an array with
    /// a row for each word.
    pub fn word_inputs(&self, batch: &[Tokens], device: Device) -> Result<Value> {
        let mut rows = Vec::new();
        let mut earlier = 0;
        for tokens in batch {
            rows.extend(tokens.words.iter().map(|word| (earlier + word.token) as i64));
            earlier += tokens.ids.len();
        }
        let shape = [rows.len()];
        let rows = (FIRST_TOKENS, Tensor::from_vec(rows, shape, device)?.into());
        Ok(Value::record(self.fields(batch, device)?.into_iter().chain([rows])))
    }

    /// The sequences in order, in batches of about a thousand tokens.
    pub fn batches(mut waiting: &[Tokens]) -> impl Iterator<Item = &[Tokens]> {
        std::iter::from_fn(move || {
            let mut total = 0;
            let fits = |tokens: &&Tokens| {
                total += tokens.ids.len();
                total <= TOKEN_BUDGET
            };
            let count = waiting.iter().take_while(fits).count().max(1);
            waiting.split_off(..count)
        })
    }

    pub(crate) fn files(&self) -> &Files {
        &self.files
    }

    fn fields(&self, batch: &[Tokens], device: Device) -> Result<[(&'static str, Value); 3]> {
        let lengths: Vec<_> = batch.iter().map(|tokens| tokens.ids.len()).collect();
        let joined = |of: fn(&Tokens) -> &[u32]| {
            let numbers: Vec<_> = batch.iter().flat_map(of).map(|&number| i64::from(number)).collect();
            Tensor::from_vec(numbers, [lengths.iter().sum()], device)
        };
        Ok([
            ("input_ids", Ragged::new(joined(|tokens| &tokens.ids)?, &lengths)?.into()),
            ("token_type_ids", joined(|tokens| &tokens.type_ids)?.into()),
            ("prompt_length", Tensor::new(self.prompt_length as i64, cpu())?.into()),
        ])
    }
}

impl From<TextProcessor> for Saved {
    fn from(processor: TextProcessor) -> Self {
        Self { prompt_name: processor.prompt_name, files: Arc::unwrap_or_clone(processor.files) }
    }
}

impl TryFrom<Saved> for TextProcessor {
    type Error = Error;

    fn try_from(Saved { prompt_name, files }: Saved) -> Result<Self> {
        let processor = Self::read(&Blueprint::read(Folder::of(&files))?)?;
        match prompt_name {
            Some(name) => processor.with_prompt_name(&name),
            None => Ok(processor),
        }
    }
}

impl Debug for TextProcessor {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("TextProcessor").field("head", &self.head).field("prompt", &self.prompt).finish_non_exhaustive()
    }
}
