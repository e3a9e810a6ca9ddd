//! Finds the entities in a text, from the hashes of its words.

use std::borrow::Cow;
use std::ops::Range;

use serde::{Deserialize, Serialize};
use sinew_data::text::{self, Feature};
use sinew_data::{Classes, Example, Examples, Input, Source};
use sinew_registry::layers::FinalActivation;
use sinew_registry::prelude::*;
use sinew_registry::{Json, Serde};

use super::features::hashed;
use crate::entities::{self, TaggedText, likeliest_legal_tags, places};
use crate::task::class_ids;
use crate::{Answer, Entities, Outcomes, Output, Score, Settings, Task};

#[derive(Default, Deserialize, Serialize)]
#[serde(deny_unknown_fields)]
pub(super) struct EntityRecognition {
    tags: TagColumn,
    features: Vec<Feature>,
}

/// The position of the column of tags, unless that is the last.
#[derive(Clone, Copy, Default, Deserialize, Serialize)]
pub(crate) struct TagColumn(Option<i64>);

impl TagColumn {
    pub(crate) fn describe(self) -> String {
        let column = self.0.map_or("each word's last tag".into(), |at| format!("column {at}"));
        format!("finding entities; the label is {column}")
    }

    pub(crate) fn read_training(&mut self, source: Source, settings: &Settings) -> Result<Vec<Example>> {
        let origin = source.origin().clone();
        self.0 = settings.get("data.label")?;
        let mut sentences = self.read(source, true)?.read_all()?;
        sentences.retain(|sentence| !sentence.classes().is_empty());
        if !sentences.is_empty() && !entities::mark_entities(&Classes::of(&sentences)) {
            return Err(origin.error("every tag is O, so there are no entities to learn from"));
        }
        Ok(sentences)
    }

    pub(crate) fn read(self, source: Source, needs_label: bool) -> Result<Examples> {
        text::read_entities(source, self.0, needs_label)
    }
}

impl Task for EntityRecognition {
    fn describe(&self) -> String {
        self.tags.describe()
    }

    fn data_keys(&self) -> &[&str] {
        &["label", "features"]
    }

    fn read_training(&mut self, source: Source, settings: &Settings, _: &Model) -> Result<Vec<Example>> {
        self.features = settings.get::<Serde<_>>("data.features")?.0;
        self.tags.read_training(source, settings)
    }

    fn read(&self, source: Source, _: &Classes, needs_label: bool) -> Result<Examples> {
        self.tags.read(source, needs_label)
    }

    fn inputs(&self, examples: &[&Example], device: Device) -> Result<Value> {
        let words = examples.iter().map(|example| Ok(Sentence::of(&example.input)?.words));
        hashed(&words.collect::<Result<Vec<_>>>()?, &self.features, true, device)
    }

    fn truths(&self, examples: &[&Example], classes: &Classes) -> Result<Value> {
        let lengths: Vec<_> = examples.iter().map(|example| example.classes().len()).collect();
        Ok(class_ids(examples, classes)?.split(lengths, 0)?.into())
    }

    fn default_loss(&self, _: Option<FinalActivation>) -> &str {
        "SequenceCategoricalCrossentropy.v3"
    }

    fn decode(&self, examples: &[&Example], output: &Output) -> Result<Vec<Answer>> {
        let sentences = examples.iter().map(|example| Sentence::of(&example.input)).collect::<Result<Vec<_>>>()?;
        let logits = output.rows(sentences.iter().map(|sentence| sentence.words.len()).sum())?.to_vec::<f32>()?;
        let mut rows = logits.chunks(output.classes.len().max(1));
        let answer = |sentence: &Sentence| {
            let tags = likeliest_legal_tags(rows.by_ref().take(sentence.words.len()), output.classes);
            let tagged = TaggedText { text: &sentence.text, words: &sentence.places, tags: &tags };
            Answer::Entities(Entities { entities: tagged.entities(), is_truncated: false })
        };
        Ok(sentences.iter().map(answer).collect())
    }

    fn score(&self, outcomes: Outcomes, classes: &Classes) -> Result<Score> {
        entities::score(outcomes, classes)
    }

    fn default_score(&self) -> Option<&str> {
        Some("f1")
    }

    fn epoch_scores(&self) -> Option<&[&str]> {
        Some(&["f1"])
    }

    fn save(&self) -> Result<Json> {
        serde_json::to_value(self).map_err(Error::invalid)
    }

    fn load(&mut self, state: Json, classes: &Classes) -> Result<()> {
        expect_tags(classes)?;
        *self = Self::deserialize(state).map_err(Error::invalid)?;
        Ok(())
    }
}

pub(crate) fn expect_tags(classes: &Classes) -> Result<()> {
    if classes.is_empty() { Err(Error::invalid("the model has no labels to tag words with")) } else { Ok(()) }
}

struct Sentence<'a> {
    text: Cow<'a, str>,
    words: Cow<'a, [String]>,
    /// Where the words are in the text, in code points.
    places: Vec<Range<usize>>,
}

impl<'a> Sentence<'a> {
    fn of(input: &'a Input) -> Result<Self> {
        match input {
            Input::Words(words) => {
                Ok(Self { text: words.join(" ").into(), words: words.into(), places: places(words) })
            }
            Input::Text(text) => {
                let found = text::find_words(text);
                let starts: Vec<_> = text.char_indices().map(|(byte, _)| byte).collect();
                let chars_before = |byte: usize| starts.partition_point(|&start| start < byte);
                let places = found.iter().map(|bytes| chars_before(bytes.start)..chars_before(bytes.end)).collect();
                let words = found.into_iter().map(|bytes| text[bytes].to_owned()).collect();
                Ok(Self { text: text.into(), words, places })
            }
            other => Err(other.mismatch("a text or its words")),
        }
    }
}
