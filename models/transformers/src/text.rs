//! A model of texts, with its tokenizer.

use std::fmt::{self, Debug};
use std::path::Path;

use sinew_registry::prelude::*;

use crate::blueprint::Blueprint;
use crate::{Encoder, Head, Hub, Pretrained, Text, TextProcessor, Tokens};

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
    /// How texts become the model's input.
    pub processor: TextProcessor,
    /// What a config says to build the same layers.
    pub encoder: Encoder,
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

    pub(crate) fn read(blueprint: &Blueprint) -> Result<Self> {
        let encoder = Encoder::of(blueprint)?;
        let processor = TextProcessor::read(blueprint)?;
        let mut model = blueprint.layers()?;
        blueprint.fill(&mut model)?;
        Ok(Self { model, head: processor.head(), labels: blueprint.labels.clone(), processor, encoder })
    }

    /// The same model with another of its folder's prompts, such as `query`, before each text.
    pub fn with_prompt_name(&self, name: &str) -> Result<Self> {
        Ok(Self { processor: self.processor.with_prompt_name(name)?, ..self.clone() })
    }

    /// The tokens of a text, after those of the prompt.
    pub fn tokenize<'a>(&self, text: impl Into<Text<'a>>) -> Result<Tokens> {
        self.processor.tokenize(text)
    }

    /// The [model's input](TextProcessor::inputs) for a batch, on its device.
    pub fn inputs(&self, batch: &[Tokens]) -> Result<Value> {
        self.processor.inputs(batch, self.model.device())
    }

    /// The prediction for each text or pair. They are tokenized on all threads, and run in batches of about a thousand
    /// tokens.
    pub fn predict<'a>(&self, texts: impl IntoIterator<Item = impl Into<Text<'a>>>) -> Result<Vec<Prediction>> {
        let mut predictions = Vec::new();
        for batch in TextProcessor::batches(&self.processor.tokenize_all(texts)?) {
            predictions.extend(self.predict_batch(batch)?);
        }
        Ok(predictions)
    }

    fn predict_batch(&self, batch: &[Tokens]) -> Result<Vec<Prediction>> {
        let output: Value = self.model.predict(self.inputs(batch)?)?;
        let rows = if self.head == Head::Tokens { output.ragged()?.data() } else { output.array()? };
        let width = rows.size(1)?;
        let values = rows.cast(DType::F32)?.to_vec::<f32>()?;
        if !values.iter().all(|value| value.is_finite()) {
            return Err(Error::invalid("the model's output is not finite; are its weights damaged?"));
        }
        let mut values = values.into_iter();
        let prediction = |tokens: &Tokens| {
            let rows = if self.head == Head::Tokens { tokens.ids.len() } else { 1 };
            Prediction { values: values.by_ref().take(rows * width).collect(), tokens: tokens.clone() }
        };
        Ok(batch.iter().map(prediction).collect())
    }
}

impl Debug for TextModel {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("TextModel").field("head", &self.head).field("labels", &self.labels).finish_non_exhaustive()
    }
}
