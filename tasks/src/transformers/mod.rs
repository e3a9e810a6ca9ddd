//! Hugging Face's pretrained encoders as pipelines.

mod answers;
mod entities;
#[cfg(feature = "images")]
mod images;
mod texts;

use std::path::Path;

use sinew_data::{Example, Examples, Source};
use sinew_registry::prelude::*;
use sinew_transformers::{Pretrained, Weights};

pub use self::answers::{Classified, Embedding, Entities, Entity, Ranked, Scored};
use self::texts::Texts;
use crate::{Answer, Environment};

pub(crate) enum Transformer {
    Texts(Texts),
    #[cfg(feature = "images")]
    Images(images::Images),
}

impl Transformer {
    /// There is none if `source` is another kind of model.
    pub(crate) fn open(source: &Path, environment: &Environment) -> Result<Option<Self>> {
        if !Pretrained::is_source(source, environment.hub())? {
            return Ok(None);
        }
        match Pretrained::load(source, environment.hub(), environment.device)? {
            Pretrained::Text(model) => Ok(Some(Self::Texts(Texts::new(model)))),
            #[cfg(feature = "images")]
            Pretrained::Image(model) => Ok(Some(Self::Images(images::Images::new(model)))),
            _ => Err(Error::invalid("this model needs the feature `images`").within(source.display())),
        }
    }

    pub(crate) fn with_prompt_name(&self, name: &str) -> Result<Self> {
        match self {
            Self::Texts(texts) => Ok(Self::Texts(Texts::new(texts.encoder.with_prompt_name(name)?))),
            #[cfg(feature = "images")]
            Self::Images(_) => Err(Error::invalid("a model of images has no prompts")),
        }
    }

    pub(crate) fn with_weights(&self, weights: Weights) -> Result<Self> {
        match self {
            Self::Texts(texts) => {
                let mut encoder = texts.encoder.clone();
                weights.convert(&mut encoder.model)?;
                Ok(Self::Texts(Texts::new(encoder)))
            }
            #[cfg(feature = "images")]
            Self::Images(images) => {
                let mut images = images.clone();
                weights.convert(&mut images.model)?;
                Ok(Self::Images(images))
            }
        }
    }

    pub(crate) fn model(&self) -> &Model {
        match self {
            Self::Texts(texts) => &texts.encoder.model,
            #[cfg(feature = "images")]
            Self::Images(images) => &images.model,
        }
    }

    pub(crate) fn labels(&self) -> &[String] {
        match self {
            Self::Texts(texts) => &texts.encoder.labels,
            #[cfg(feature = "images")]
            Self::Images(images) => images.classes.names(),
        }
    }

    pub(crate) fn read(&self, source: Source) -> Result<Examples> {
        match self {
            Self::Texts(_) => sinew_data::text::read_texts_or_pairs(source),
            #[cfg(feature = "images")]
            Self::Images(images) => images.read(source),
        }
    }

    pub(crate) fn batch_size(&self) -> usize {
        match self {
            // The model divides them into batches by their tokens.
            Self::Texts(_) => 512,
            // So that no image affects the last bits of another's result.
            #[cfg(feature = "images")]
            Self::Images(_) => 1,
        }
    }

    pub(crate) fn answer(&self, examples: &[&Example]) -> Result<Vec<Answer>> {
        match self {
            Self::Texts(texts) => texts.answer(examples),
            #[cfg(feature = "images")]
            Self::Images(images) => images.answer(examples),
        }
    }
}

pub(crate) fn only_predicts() -> Error {
    Error::invalid("this is a model of transformers, which can only predict")
}
