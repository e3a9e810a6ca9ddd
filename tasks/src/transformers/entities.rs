//! Finds the entities in a text, by tagging the first token of each word.

use std::borrow::Cow;
use std::ops::Range;

use serde::{Deserialize, Serialize};
use sinew_data::text::EntityTag;
use sinew_data::{Classes, Example, Examples, Input, Source};
use sinew_registry::Json;
use sinew_registry::ops_cpu::toolkit::for_each;
use sinew_registry::prelude::*;
use sinew_transformers::{Head, TextProcessor, Tokens};

use super::merging::spans_of_pipeline;
use super::texts::Tokenizing;
use crate::builtin::entities::{TagColumn, expect_tags};
use crate::entities::{self, TaggedText, likeliest_legal_tags, places};
use crate::task::class_ids;
use crate::{Answer, Class, Entities, Outcomes, Output, Score, Settings, Task};

#[derive(Default, Deserialize, Serialize)]
#[serde(deny_unknown_fields)]
pub(super) struct EntityRecognition {
    pub(super) tags: TagColumn,
    /// Such a model answers a raw text as Python does, and its tags may be in any scheme.
    pub(super) is_published: bool,
    pub(super) processor: Tokenizing,
}

/// A text as the model reads it. The model has an output for each word that the tokenizer finds.
#[derive(Default)]
struct Sentence<'a> {
    text: Cow<'a, str>,
    windows: Vec<Tokens>,
    /// Where the words are that it came split into. The tokenizer may find several in one, as in "U.S.".
    given: Option<Vec<Range<usize>>>,
}

impl Sentence<'_> {
    fn found(&self) -> impl Iterator<Item = &Range<usize>> {
        self.windows.iter().flat_map(|window| &window.words).map(|word| &word.chars)
    }

    /// For each found word, the `given` one that it lies in, and whether it is the first to do so.
    fn owners(&self, given: &[Range<usize>]) -> Vec<(usize, bool)> {
        let mut last = None;
        let owner = |found: &Range<usize>| {
            let owner = given.partition_point(|word| word.start <= found.start).saturating_sub(1);
            (owner, last.replace(owner) != Some(owner))
        };
        self.found().map(owner).collect()
    }
}

impl Task for EntityRecognition {
    fn describe(&self) -> String {
        self.tags.describe()
    }

    fn data_keys(&self) -> &[&str] {
        &["label"]
    }

    fn read_training(&mut self, source: Source, settings: &Settings, _: &Model) -> Result<Vec<Example>> {
        let sentences = self.tags.read_training(source, settings)?;
        self.processor = Tokenizing::for_training(settings)?;
        if self.processor.processor()?.head() != Head::Tokens {
            return Err(settings.error("task", "this task needs an encoder whose `head` is \"tokens\""));
        }
        Ok(sentences)
    }

    fn read(&self, source: Source, _: &Classes, needs_label: bool) -> Result<Examples> {
        self.tags.read(source, needs_label)
    }

    fn inputs(&self, examples: &[&Example], device: Device) -> Result<Value> {
        let windows = self.sentences(examples)?.into_iter().flat_map(|sentence| sentence.windows);
        self.processor.processor()?.word_inputs(&Vec::from_iter(windows), device)
    }

    /// The later parts of a word learn to go on with its entity, since raw text shows them as words of their own.
    fn truths(&self, examples: &[&Example], classes: &Classes) -> Result<Value> {
        let mut ids = Vec::new();
        for (&example, sentence) in examples.iter().zip(self.sentences(examples)?) {
            let own = class_ids(&[example], classes)?.to_vec::<i64>()?;
            let Some(given) = sentence.given.as_ref().filter(|given| given.len() == own.len()) else {
                return Err(example.origin.error("expected words with a tag for each"));
            };
            for (word, is_first) in sentence.owners(given) {
                let inside = match EntityTag::parse(&example.classes()[word]) {
                    Some(EntityTag::Begin(kind)) if !is_first => classes.position(&format!("I-{kind}")),
                    _ => None,
                };
                ids.push(inside.map_or(own[word], |class| class as i64));
            }
        }
        let shape = [ids.len()];
        Tensor::from_vec(ids, shape, cpu()).map(Value::from)
    }

    fn decode(&self, examples: &[&Example], output: &Output) -> Result<Vec<Answer>> {
        let sentences = self.sentences(examples)?;
        let logits = output.rows(sentences.iter().flat_map(Sentence::found).count())?.to_vec()?;
        Ok(self.decode_logits(&sentences, &logits, output.classes))
    }

    fn answer(&self, examples: &[&Example], model: &Model, classes: &Classes) -> Result<Vec<Answer>> {
        let sentences = self.sentences(examples)?;
        for (example, sentence) in examples.iter().zip(&sentences) {
            sentence.windows.iter().for_each(|window| self.processor.warn_if_cut(example, window));
        }
        let windows = sentences.iter().flat_map(|sentence| &sentence.windows);
        let windows = Vec::from_iter(windows.filter(|window| !window.words.is_empty()).cloned());
        let mut logits = Vec::new();
        for batch in TextProcessor::batches(&windows) {
            let output = Output::of(model, self.processor.processor()?.word_inputs(batch, model.device())?, classes)?;
            logits.extend(output.rows(batch.iter().map(|window| window.words.len()).sum())?.to_vec::<f32>()?);
        }
        Ok(self.decode_logits(&sentences, &logits, classes))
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

    fn batch_size(&self) -> usize {
        super::SCORING_BATCH
    }

    fn prediction_batch_size(&self) -> usize {
        super::PREDICTION_BATCH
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

impl EntityRecognition {
    /// Tokenizes on all threads.
    fn sentences<'a>(&self, examples: &[&'a Example]) -> Result<Vec<Sentence<'a>>> {
        let mut sentences = Vec::from_iter(examples.iter().map(|_| Ok(Sentence::default())));
        for_each(examples.iter().zip(&mut sentences), |(example, sentence)| *sentence = self.sentence(&example.input));
        sentences.into_iter().collect()
    }

    fn sentence<'a>(&self, input: &'a Input) -> Result<Sentence<'a>> {
        let processor = self.processor.processor()?;
        let (text, given): (Cow<str>, _) = match input {
            Input::Text(text) => (text.into(), None),
            Input::Words(words) => (words.join(" ").into(), Some(places(words))),
            other => return Err(other.mismatch("one text")),
        };
        let windows = if self.is_published && given.is_none() {
            vec![processor.tokenize(&*text)?]
        } else {
            processor.tokenizer().encode_windows(&text)?
        };
        Ok(Sentence { text, windows, given })
    }

    /// `logits` has a row for each found word of each sentence.
    fn decode_logits(&self, sentences: &[Sentence], logits: &[f32], classes: &Classes) -> Vec<Answer> {
        let mut all_rows = logits.chunks(classes.len().max(1));
        let answer = |sentence: &Sentence| {
            let rows = all_rows.by_ref().take(sentence.found().count());
            let (words, rows): (Vec<_>, Vec<_>) = match &sentence.given {
                None => sentence.found().cloned().zip(rows).unzip(),
                Some(given) => {
                    let firsts = sentence.owners(given).into_iter().zip(rows).filter(|((_, is_first), _)| *is_first);
                    firsts.map(|((word, _), row)| (given[word].clone(), row)).unzip()
                }
            };
            let tags = if self.is_published {
                rows.into_iter().map(|row| likeliest(row, classes)).collect()
            } else {
                likeliest_legal_tags(rows.into_iter(), classes)
            };
            let tagged = TaggedText { text: &sentence.text, words: &words, tags: &tags };
            let as_python = self.is_published && (sentence.given.is_none() || !entities::mark_entities(classes));
            let entities = if as_python { tagged.entities_at(spans_of_pipeline(&tags)) } else { tagged.entities() };
            Answer::Entities(Entities { entities, is_truncated: sentence.windows.iter().any(|it| it.is_truncated) })
        };
        sentences.iter().map(answer).collect()
    }
}

/// The first of the greatest logits.
fn likeliest(logits: &[f32], classes: &Classes) -> Class {
    let index = (0..logits.len()).fold(0, |best, index| if logits[index] > logits[best] { index } else { best });
    Class::of_logits(index, logits, classes)
}
