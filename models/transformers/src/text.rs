//! A model of texts, with its tokenizer.

use std::collections::BTreeMap;
use std::fmt::{self, Debug};
use std::path::Path;
use std::sync::Arc;

use sinew_registry::ops_cpu::toolkit::for_each;
use sinew_registry::prelude::*;

use crate::architectures::{Architecture, Top};
use crate::folder::{Folder, Settings};
use crate::head::Head;
use crate::sentence::Modules;
use crate::tokenizer::{Options, Standard};
use crate::{Hub, Pretrained, Text, Tokenizer, Tokens};

/// The most tokens in a batch, unless one text has more. It bounds the memory of the activations.
const TOKEN_BUDGET: usize = 1024;

/// A pretrained encoder of texts. A clone is cheap.
#[derive(Clone)]
#[non_exhaustive]
pub struct TextModel {
    /// The layers, under the checkpoint's names. They take what [`inputs`](Self::inputs) gives.
    pub model: Model,
    /// What its output means.
    pub head: Head,
    /// The name of each class, in the order of the logits. An embedding model has none.
    pub labels: Vec<String>,
    /// It cuts texts to the model's limit.
    pub tokenizer: Arc<dyn Tokenizer>,
    prompts: BTreeMap<String, Option<String>>,
    /// What goes before each text.
    prompt: String,
    prompt_length: usize,
}

/// What a [`TextModel`] makes of one text.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct Prediction {
    /// What the model read.
    pub tokens: Tokens,
    /// The embedding, or the logits. Those of a token classifier come token by token.
    pub values: Vec<f32>,
}

impl TextModel {
    /// As [`Pretrained::load`], for a model that must take texts.
    pub fn load(source: impl AsRef<Path>, hub: &Hub, device: Device) -> Result<Self> {
        match Pretrained::load(&source, hub, device)? {
            Pretrained::Text(model) => Ok(model),
            #[cfg(feature = "images")]
            Pretrained::Image(_) => Err(Error::invalid("the model takes images").within(source.as_ref().display())),
        }
    }

    pub(crate) fn read(root: &Folder, modules: &Modules, config: &Settings, tokenizer_class: &str) -> Result<Self> {
        let architecture = Architecture::of(config)?;
        let folder = root.subfolder(&modules.encoder_path);
        let sentence = modules.settings(&folder, "sentence_bert_config.json")?;
        let usage = modules.settings(root, "config_sentence_transformers.json")?;
        for key in ["query_length", "document_length", "query_expansion"] {
            sentence.expect(key, ())?;
        }
        sentence.expect("processing_kwargs", sinew_registry::json!({}))?;
        sentence.expect(
            "transformer_task",
            if modules.has_pooling() { "feature-extraction" } else { "sequence-classification" },
        )?;

        let (top, labels) = if modules.has_pooling() { (Top::None, Vec::new()) } else { Top::of(config)? };
        let head = Head::read(top, config, &usage)?;
        let network = architecture.build(config, top)?;
        let options = Options {
            class: &config.get_or::<String>("tokenizer_class", tokenizer_class)?,
            max_tokens: network.max_tokens,
            max_seq_length: sentence.get("max_seq_length")?,
            lowercases: sentence.get_or("do_lower_case", false)?,
            finds_words: head == Head::Tokens,
        };
        let tokenizer = Arc::new(Standard::read(&folder, &options)?);
        let mut model = network.model;
        architecture.fill(&mut model, &folder)?;
        if top == Top::None {
            model = modules.after(root, (architecture.prefix, model), network.width, usage.get("truncate_dim")?)?;
        }
        let prompts = usage.get("prompts")?.unwrap_or_default();
        let loaded = Self { model, head, labels, tokenizer, prompts, prompt: String::new(), prompt_length: 0 };
        match usage.get::<String>("default_prompt_name")? {
            Some(name) => loaded.with_prompt_name(&name).map_err(|error| usage.error("default_prompt_name", error)),
            None => Ok(loaded),
        }
    }

    /// The same model with another of its folder's prompts, such as `query`, before each text.
    pub fn with_prompt_name(&self, name: &str) -> Result<Self> {
        let Some(prompt) = self.prompts.get(name) else {
            let known = Vec::from_iter(self.prompts.keys().map(String::as_str)).join(", ");
            let known = if known.is_empty() { "none" } else { &known };
            return Err(Error::invalid(format!("the model has no prompt named {name:?}; it has {known}")));
        };
        let prompt = prompt.clone().unwrap_or_default();
        let prompt_length = if prompt.is_empty() { 0 } else { self.tokenizer.prompt_length(&prompt)? };
        Ok(Self { prompt, prompt_length, ..self.clone() })
    }

    /// The tokens of a text, after those of the prompt.
    pub fn tokenize<'a>(&self, text: impl Into<Text<'a>>) -> Result<Tokens> {
        let Text { text, pair } = text.into();
        self.tokenizer.encode(Text { text: &[&self.prompt, text].concat(), pair })
    }

    /// The model's input for a batch: a record of the ragged `input_ids`, an array of their `token_type_ids`, and the
    /// `prompt_length`. Nothing is padded.
    pub fn inputs(&self, batch: &[Tokens]) -> Result<Value> {
        let lengths: Vec<_> = batch.iter().map(|tokens| tokens.ids.len()).collect();
        let joined = |of: fn(&Tokens) -> &[u32]| {
            let numbers: Vec<_> = batch.iter().flat_map(of).map(|&number| i64::from(number)).collect();
            Tensor::from_vec(numbers, [lengths.iter().sum()], self.model.device())
        };
        Ok(Value::record([
            ("input_ids", Value::from(Ragged::new(joined(|tokens| &tokens.ids)?, &lengths)?)),
            ("token_type_ids", joined(|tokens| &tokens.type_ids)?.into()),
            ("prompt_length", Tensor::new(self.prompt_length as i64, cpu())?.into()),
        ]))
    }

    /// The prediction for each text or pair. They are tokenized on all threads, and run in batches of about a thousand
    /// tokens.
    pub fn predict<'a>(&self, texts: impl IntoIterator<Item = impl Into<Text<'a>>>) -> Result<Vec<Prediction>> {
        let texts: Vec<Text> = texts.into_iter().map(Into::into).collect();
        let mut encoded = Vec::from_iter(texts.iter().map(|_| Ok(Tokens::default())));
        for_each(texts.into_iter().zip(&mut encoded), |(text, tokens)| *tokens = self.tokenize(text));
        let mut waiting = encoded.into_iter().collect::<Result<Vec<_>>>()?.into_iter();
        let mut predictions = Vec::new();
        while waiting.len() > 0 {
            let count = fitting(waiting.as_slice());
            predictions.extend(self.predict_batch(waiting.by_ref().take(count).collect())?);
        }
        Ok(predictions)
    }

    fn predict_batch(&self, batch: Vec<Tokens>) -> Result<Vec<Prediction>> {
        let output: Value = self.model.predict(self.inputs(&batch)?)?;
        let rows = if self.head == Head::Tokens { output.ragged()?.data() } else { output.array()? };
        let width = rows.size(1)?;
        let values = rows.cast(DType::F32)?.to_vec::<f32>()?;
        if !values.iter().all(|value| value.is_finite()) {
            return Err(Error::invalid("the model's output is not finite; are its weights damaged?"));
        }
        let mut values = values.into_iter();
        let prediction = |tokens: Tokens| {
            let rows = if self.head == Head::Tokens { tokens.ids.len() } else { 1 };
            Prediction { values: values.by_ref().take(rows * width).collect(), tokens }
        };
        Ok(batch.into_iter().map(prediction).collect())
    }
}

/// How many of the `waiting` texts make the next batch.
fn fitting(waiting: &[Tokens]) -> usize {
    let mut total = 0;
    let fits = |tokens: &&Tokens| {
        total += tokens.ids.len();
        total <= TOKEN_BUDGET
    };
    waiting.iter().take_while(fits).count().max(1)
}

impl Debug for TextModel {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("TextModel").field("head", &self.head).field("labels", &self.labels).finish_non_exhaustive()
    }
}
