//! Gives a vector to each image.

use std::path::Path;

use serde::Deserialize;
use sinew_data::images::Preprocessing;
use sinew_data::{Classes, Example, Examples, Source};
use sinew_registry::Json;
use sinew_registry::prelude::*;
use sinew_transformers::ImageModel;

use crate::builtin::IMAGES;
use crate::builtin::images::ImageClassification;
use crate::{Answer, Embedding, Outcomes, Output, Score, Settings, Task};

/// It reads and prepares images as a classifier does.
pub(super) struct ImageEmbedding(ImageClassification);

/// The task of a published model.
pub(super) fn task_of(image: &ImageModel) -> Result<(&'static str, Box<dyn Task>)> {
    let embedding = ImageEmbedding::new(Some(image.preprocessing.clone()))?;
    Ok(if image.labels.is_empty() {
        (super::IMAGE_EMBEDDING, Box::new(embedding))
    } else {
        (IMAGES, Box::new(embedding.0))
    })
}

impl ImageEmbedding {
    pub(super) fn new(preprocessing: Option<Preprocessing>) -> Result<Self> {
        let preprocessing = preprocessing.map_or_else(|| Preprocessing::for_size([224, 224]), Ok)?;
        Ok(Self(ImageClassification::new(preprocessing)))
    }
}

impl Task for ImageEmbedding {
    fn describe(&self) -> String {
        "embedding of images".into()
    }

    fn read_training(&mut self, _: Source, _: &Settings, _: &Model) -> Result<Vec<Example>> {
        Err(only_predicts())
    }

    fn read(&self, source: Source, classes: &Classes, _: bool) -> Result<Examples> {
        self.0.read(source, classes, false)
    }

    fn inputs(&self, examples: &[&Example], device: Device) -> Result<Value> {
        self.0.inputs(examples, device)
    }

    fn decode(&self, examples: &[&Example], output: &Output) -> Result<Vec<Answer>> {
        let embedding = |(row, example): (Tensor, &&Example)| {
            let image = example.origin.path().map(Path::to_owned);
            Ok(Answer::Embedding(Embedding { image, vector: row.to_vec()?, pair: None, is_truncated: false }))
        };
        output.rows(examples.len())?.unstack(0)?.into_iter().zip(examples).map(embedding).collect()
    }

    fn score(&self, _: Outcomes, _: &Classes) -> Result<Score> {
        Err(only_predicts())
    }

    fn batch_size(&self) -> usize {
        self.0.prediction_batch_size()
    }

    fn save(&self) -> Result<Json> {
        self.0.save()
    }

    fn load(&mut self, state: Json, _: &Classes) -> Result<()> {
        *self = Self::new(Some(Preprocessing::deserialize(state).map_err(Error::invalid)?))?;
        Ok(())
    }
}

fn only_predicts() -> Error {
    Error::invalid("this model gives a vector and no class, so labels can neither train nor judge it")
}
