//! Gives a tag to each word of a sentence.

use std::borrow::Cow;

use serde::{Deserialize, Serialize};
use sinew_data::text::{self, Feature, TagColumn};
use sinew_data::{Classes, Example, Examples, Format, Input, Source};
use sinew_registry::layers::FinalActivation;
use sinew_registry::prelude::*;
use sinew_registry::{Json, Serde};

use super::features::hashed;
use crate::entities::mark_entities;
use crate::task::class_ids;
use crate::{Answer, Outcomes, Output, Score, Settings, Tagged, Task};

#[derive(Default, Deserialize, Serialize)]
#[serde(deny_unknown_fields)]
pub(super) struct Tagging {
    tags: TagColumn,
    /// With none, the model is given the words as strings.
    features: Vec<Feature>,
    /// Whether features are those of words with plain punctuation. The first release's models learnt them as written.
    #[serde(default)]
    plain_punctuation: bool,
    #[serde(skip)]
    format: Option<Format>,
    #[serde(skip)]
    marks_entities: bool,
}

impl Task for Tagging {
    fn describe(&self) -> String {
        let label = match self.format {
            Some(Format::JsonLines) => "the key \"tags\"".to_owned(),
            Some(Format::Conll) => "the last column".to_owned(),
            _ => format!("column {}", self.tags),
        };
        format!("tagging of words; the label is {label}")
    }

    fn data_keys(&self) -> &[&str] {
        &["label", "features"]
    }

    fn read_training(&mut self, source: Source, settings: &Settings, _: &Model) -> Result<Vec<Example>> {
        self.format = Some(source.format());
        if matches!(source.format(), Format::JsonLines | Format::Conll) && settings.has("data.label") {
            let message = "this is for CoNLL-U; a JSON record has its tags in `tags`, and CoNLL in its last column";
            return Err(settings.error("data.label", message));
        }
        self.tags = settings.get::<Serde<Option<_>>>("data.label")?.0.unwrap_or_default();
        self.features = settings.get::<Serde<_>>("data.features")?.0;
        self.plain_punctuation = true;
        let mut sentences = text::read_sentences(source, Some(self.tags))?.read_all()?;
        sentences.retain(|sentence| !sentence.classes().is_empty());
        self.marks_entities = mark_entities(&Classes::of(&sentences));
        Ok(sentences)
    }

    fn read(&self, source: Source, _: &Classes, needs_label: bool) -> Result<Examples> {
        text::read_sentences(source, needs_label.then_some(self.tags))
    }

    fn inputs(&self, examples: &[&Example], device: Device) -> Result<Value> {
        hashed(&sentences(examples)?, &self.features, self.plain_punctuation, device)
    }

    fn truths(&self, examples: &[&Example], classes: &Classes) -> Result<Value> {
        let lengths: Vec<_> = examples.iter().map(|example| example.classes().len()).collect();
        Ok(class_ids(examples, classes)?.split(lengths, 0)?.into())
    }

    fn default_loss(&self, _: Option<FinalActivation>) -> &str {
        "SequenceCategoricalCrossentropy.v3"
    }

    fn decode(&self, examples: &[&Example], output: &Output) -> Result<Vec<Answer>> {
        let sentences = sentences(examples)?;
        let mut classes = output.best_classes(sentences.iter().map(|words| words.len()).sum())?.into_iter();
        let answer = |words: Cow<[String]>| {
            let tags = classes.by_ref().take(words.len()).map(|class| class.label).collect();
            Answer::Tagged(Tagged { words: words.into_owned(), tags })
        };
        Ok(sentences.into_iter().map(answer).collect())
    }

    fn score(&self, outcomes: Outcomes, classes: &Classes) -> Result<Score> {
        // Most words are in no entity, so their accuracy flatters.
        if mark_entities(classes) {
            Score::spans(outcomes, classes)
        } else {
            Score::accuracy(outcomes, classes, "words")
        }
    }

    fn epoch_scores(&self) -> Option<&[&str]> {
        self.marks_entities.then_some(&["accuracy", "f1"])
    }

    fn save(&self) -> Result<Json> {
        serde_json::to_value(self).map_err(Error::invalid)
    }

    fn load(&mut self, state: Json, _: &Classes) -> Result<()> {
        *self = Self::deserialize(state).map_err(Error::invalid)?;
        Ok(())
    }
}

fn sentences<'a>(examples: &[&'a Example]) -> Result<Vec<Cow<'a, [String]>>> {
    let words = |example: &&'a Example| match &example.input {
        Input::Words(words) => Ok(words.into()),
        Input::Text(text) => Ok(text::split_words(text).into()),
        other => Err(other.mismatch("a sentence")),
    };
    examples.iter().map(words).collect()
}
