//! Classifies or embeds images.

use std::path::Path;

use sinew_data::{Classes, Example, Examples, Source};
use sinew_registry::prelude::*;
use sinew_transformers::ImageModel;

use crate::builtin::images::ImageClassification;
use crate::{Answer, Embedding, Output, Task};

#[derive(Clone)]
pub(crate) struct Images {
    pub(super) model: Model,
    /// With none, the model gives embeddings.
    pub(super) classes: Classes,
    task: ImageClassification,
}

impl Images {
    pub(super) fn new(loaded: ImageModel) -> Self {
        Self {
            model: loaded.model,
            classes: Classes::new(loaded.labels),
            task: ImageClassification::new(loaded.preprocessing),
        }
    }

    pub(super) fn read(&self, source: Source) -> Result<Examples> {
        self.task.read(source, &self.classes, false)
    }

    pub(super) fn answer(&self, examples: &[&Example]) -> Result<Vec<Answer>> {
        let output = Output::of(&self.model, self.task.inputs(examples, self.model.device())?, &self.classes)?;
        if !self.classes.is_empty() {
            return self.task.decode(examples, &output);
        }
        let embedding = |(row, example): (Tensor, &&Example)| {
            let image = example.origin.path().map(Path::to_owned);
            Ok(Answer::Embedding(Embedding { image, vector: row.to_vec()?, is_truncated: false }))
        };
        output.rows(examples.len())?.unstack(0)?.into_iter().zip(examples).map(embedding).collect()
    }
}
