//! What the tasks of a transformer that reads texts share.

use std::sync::OnceLock;

use serde::{Deserialize, Serialize};
use sinew_data::{Example, Input};
use sinew_registry::prelude::*;
use sinew_transformers::{Encoder, Text, TextProcessor, Tokens};

use crate::Settings;

/// The examples that are tokenized at a time, to count those that are cut.
const CHUNK: usize = 4096;

/// A tokenizer, which a task gets from its training's config or from a saved model.
#[derive(Default, Deserialize, Serialize)]
#[serde(transparent)]
pub(super) struct Tokenizing {
    processor: Option<TextProcessor>,
    #[serde(skip)]
    has_warned: OnceLock<()>,
}

impl Tokenizing {
    pub(super) fn new(processor: TextProcessor) -> Self {
        Self { processor: Some(processor), has_warned: OnceLock::new() }
    }

    /// That of the config's encoder.
    pub(super) fn for_training(settings: &Settings) -> Result<Self> {
        let Some(encoder) = Encoder::in_config(settings.config())? else {
            return Err(settings.error("task", "this task needs a transformers.Encoder.v1 in [model]"));
        };
        encoder.text_processor(settings.environment().hub()).map(Self::new)
    }

    pub(super) fn processor(&self) -> Result<&TextProcessor> {
        self.processor.as_ref().ok_or_else(|| Error::invalid("the task has no tokenizer"))
    }

    /// Says how many of the training data's texts are too long. `texts_of` gives those of one example.
    pub(super) fn warn_of_long_texts(
        &self,
        examples: &[Example],
        texts_of: impl Fn(&Input) -> Result<Vec<Text<'_>>>,
    ) -> Result<()> {
        let mut count = 0;
        let mut limit = 0;
        for chunk in examples.chunks(CHUNK) {
            let texts = chunk.iter().map(|example| texts_of(&example.input)).collect::<Result<Vec<_>>>()?;
            for tokens in self.processor()?.tokenize_all(texts.concat())?.iter().filter(|tokens| tokens.is_truncated) {
                count += 1;
                limit = tokens.ids.len();
            }
        }
        if count > 0 {
            log::warn!("{count} texts are too long, and are cut to the model's {limit} tokens");
            self.has_warned.get_or_init(|| ());
        }
        Ok(())
    }

    /// Warns of the first text that is cut, and of no other.
    pub(super) fn warn_if_cut(&self, example: &Example, tokens: &Tokens) {
        if tokens.is_truncated {
            self.has_warned.get_or_init(|| {
                let limit = tokens.ids.len();
                let message =
                    format!("this text is cut to the model's {limit} tokens; each such answer says `truncated`");
                log::warn!("{}", example.origin.error(message));
            });
        }
    }
}

pub(super) fn text_of(input: &Input) -> Result<Text<'_>> {
    match input {
        Input::Text(text) => Ok(text.as_str().into()),
        Input::Pair(texts) => Ok((texts[0].as_str(), texts[1].as_str()).into()),
        other => Err(other.mismatch("a text or a pair of texts")),
    }
}
