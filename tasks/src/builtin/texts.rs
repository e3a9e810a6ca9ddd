//! Gives a class to each text, from the hashes of its words.

use serde::{Deserialize, Serialize};
use sinew_data::text::{self, Feature, TextColumns};
use sinew_data::{Classes, Example, Examples, Input, Source};
use sinew_registry::prelude::*;
use sinew_registry::{Json, Serde};

use super::features::hashed;
use crate::{Outcomes, Score, Settings, Task};

#[derive(Deserialize, Serialize)]
#[serde(deny_unknown_fields)]
pub(super) struct TextClassification {
    columns: TextColumns,
    features: Vec<Feature>,
}

impl TextClassification {
    pub(super) fn new(columns: TextColumns) -> Self {
        Self { columns, features: Vec::new() }
    }
}

impl Task for TextClassification {
    fn describe(&self) -> String {
        format!("classification of texts; the label is {}", self.columns.describe_label())
    }

    fn data_keys(&self) -> &[&str] {
        &["label", "header", "features"]
    }

    fn read_training(&mut self, source: Source, settings: &Settings, _: &Model) -> Result<Vec<Example>> {
        self.features = settings.get::<Serde<_>>("data.features")?.0;
        let examples = read_labelled(source, &mut self.columns, settings)?;
        match examples.iter().find(|example| matches!(example.input, Input::Pair(_))) {
            Some(pair) => Err(pair.origin.error("this is a pair of texts, which needs a transformers.Encoder.v1")),
            None => Ok(examples),
        }
    }

    fn read(&self, source: Source, _: &Classes, needs_label: bool) -> Result<Examples> {
        text::read_records(source, &self.columns, needs_label)
    }

    fn inputs(&self, examples: &[&Example], device: Device) -> Result<Value> {
        let texts = examples.iter().map(|example| words(&example.input)).collect::<Result<Vec<_>>>()?;
        hashed(&texts, &self.features, true, device)
    }

    fn score(&self, outcomes: Outcomes, classes: &Classes) -> Result<Score> {
        Score::accuracy(outcomes, classes, "texts")
    }

    fn save(&self) -> Result<Json> {
        serde_json::to_value(self).map_err(Error::invalid)
    }

    fn load(&mut self, state: Json, _: &Classes) -> Result<()> {
        *self = Self::deserialize(state).map_err(Error::invalid)?;
        Ok(())
    }
}

/// An empty text has one empty word, since pooling needs a row.
fn words(input: &Input) -> Result<Vec<String>> {
    let Input::Text(text) = input else { return Err(input.mismatch("a text")) };
    let words = Vec::from_iter(text::find_words(text).into_iter().map(|bytes| text[bytes].to_owned()));
    Ok(if words.is_empty() { vec![String::new()] } else { words })
}

/// Reads training data for any classifier of texts, and notes its `columns`.
pub(crate) fn read_labelled(source: Source, columns: &mut TextColumns, settings: &Settings) -> Result<Vec<Example>> {
    let origin = source.origin().clone();
    let examples;
    (*columns, examples) = text::read_training_records(source, columns, true)?;
    let examples = examples.read_all()?;
    let named = settings.named_classes()?;
    match super::classification::doubt(&Classes::of(&examples), examples.len()).filter(|_| named.is_empty()) {
        None => Ok(examples),
        Some(doubt) => Err(origin.error(format!(
            "{} holds {doubt}, but the task takes classes; set data.label, or list the classes in loss.names",
            columns.describe_label()
        ))),
    }
}
