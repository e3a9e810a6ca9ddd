//! Gives a vector to each text, and learns from pairs of texts that belong together.

use serde::{Deserialize, Serialize};
use sinew_data::text::{self, TextColumns};
use sinew_data::{Classes, Example, Examples, Input, Source};
use sinew_registry::Json;
use sinew_registry::layers::FinalActivation;
use sinew_registry::ops::sequence::murmur::hash64a;
use sinew_registry::prelude::*;
use sinew_transformers::{Text, TextProcessor, Tokens};

use super::retrieval;
use super::texts::Tokenizing;
use crate::{Answer, Embedding, Outcomes, Output, Score, Settings, Task};

#[derive(Default, Deserialize, Serialize)]
#[serde(deny_unknown_fields)]
pub(super) struct TextEmbedding {
    pub(super) columns: TextColumns,
    pub(super) processor: Tokenizing,
}

impl Task for TextEmbedding {
    fn describe(&self) -> String {
        "embedding of texts; each text learns to find its pair among those of the batch".into()
    }

    fn data_keys(&self) -> &[&str] {
        &["header"]
    }

    fn read_training(&mut self, source: Source, settings: &Settings, _: &Model) -> Result<Vec<Example>> {
        if settings.get::<Schedule>("training.batch_size")?.at(0) < 2.0 {
            return Err(settings.error("training.batch_size", "expected at least 2, or a text has no wrong pair"));
        }
        let pairs;
        (self.columns, pairs) = text::read_training_records(source, &self.columns, false)?;
        if self.columns.label.is_some() {
            return Err(pairs.origin().error(format!(
                "every pair is taken to belong together, whatever {} says; keep only those that do, without that \
                 column, or classify the pairs with head = \"classes\"",
                self.columns.describe_label()
            )));
        }
        let pairs = only_pairs(pairs).read_all()?;
        self.processor = Tokenizing::for_training(settings)?;
        self.processor
            .warn_of_long_texts(&pairs, |input| Ok(texts_of(input)?.into_iter().map(Text::from).collect()))?;
        Ok(pairs)
    }

    fn read(&self, source: Source, _: &Classes, needs_label: bool) -> Result<Examples> {
        let examples = text::read_records(source, &self.columns, false)?;
        Ok(if needs_label { only_pairs(examples) } else { examples })
    }

    /// The two texts of a pair are a sequence each.
    fn inputs(&self, examples: &[&Example], device: Device) -> Result<Value> {
        self.processor.processor()?.inputs(&self.tokenize(examples)?, device)
    }

    /// A hash of each text, by which the loss knows one that comes twice.
    fn truths(&self, examples: &[&Example], _: &Classes) -> Result<Value> {
        let hashes = Vec::from_iter(all_texts(examples)?.iter().map(|text| hash64a(text.as_bytes(), 0) as i64));
        let shape = [hashes.len(), 1];
        Tensor::from_vec(hashes, shape, cpu()).map(Value::from)
    }

    fn default_loss(&self, _: Option<FinalActivation>) -> &str {
        retrieval::LOSS
    }

    fn decode(&self, examples: &[&Example], output: &Output) -> Result<Vec<Answer>> {
        let tokens = self.tokenize(examples)?;
        Ok(self.answers(examples, &tokens, vectors(output, tokens.len())?))
    }

    fn answer(&self, examples: &[&Example], model: &Model, classes: &Classes) -> Result<Vec<Answer>> {
        let tokens = self.tokenize(examples)?;
        let mut all = Vec::new();
        for batch in TextProcessor::batches(&tokens) {
            let x = self.processor.processor()?.inputs(batch, model.device())?;
            all.extend(vectors(&Output::of(model, x, classes)?, batch.len())?);
        }
        Ok(self.answers(examples, &tokens, all))
    }

    fn score(&self, outcomes: Outcomes, _: &Classes) -> Result<Score> {
        retrieval::score(outcomes)
    }

    fn default_score(&self) -> Option<&str> {
        Some("mrr")
    }

    fn epoch_scores(&self) -> Option<&[&str]> {
        Some(&["accuracy"])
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

    fn load(&mut self, state: Json, _: &Classes) -> Result<()> {
        *self = Self::deserialize(state).map_err(Error::invalid)?;
        Ok(())
    }
}

impl TextEmbedding {
    fn tokenize(&self, examples: &[&Example]) -> Result<Vec<Tokens>> {
        self.processor.processor()?.tokenize_all(all_texts(examples)?)
    }

    /// There are `tokens` and a vector for each text of each example.
    fn answers(&self, examples: &[&Example], tokens: &[Tokens], vectors: Vec<Vec<f32>>) -> Vec<Answer> {
        let mut texts = tokens.iter().zip(vectors);
        let mut answers = Vec::new();
        for example in examples {
            let mut is_truncated = false;
            let mut next = || {
                let (tokens, vector) = texts.next()?;
                self.processor.warn_if_cut(example, tokens);
                is_truncated |= tokens.is_truncated;
                Some(vector)
            };
            let vector = next().unwrap_or_default();
            let pair = if let Input::Pair(_) = example.input { next() } else { None };
            answers.push(Answer::Embedding(Embedding { image: None, vector, pair, is_truncated }));
        }
        answers
    }
}

fn texts_of(input: &Input) -> Result<Vec<&str>> {
    match input {
        Input::Text(text) => Ok(vec![text]),
        Input::Pair(texts) => Ok(vec![&texts[0], &texts[1]]),
        other => Err(other.mismatch("a text or a pair of texts")),
    }
}

fn all_texts<'a>(examples: &[&'a Example]) -> Result<Vec<&'a str>> {
    Ok(examples.iter().map(|example| texts_of(&example.input)).collect::<Result<Vec<_>>>()?.concat())
}

fn vectors(output: &Output, count: usize) -> Result<Vec<Vec<f32>>> {
    let rows = output.rows(count)?;
    Ok(rows.to_vec()?.chunks(rows.size(1)?.max(1)).map(<[f32]>::to_vec).collect())
}

fn only_pairs(examples: Examples) -> Examples {
    let origin = examples.origin().clone();
    let pair = |example: Example| match &example.input {
        Input::Pair(texts) if !texts[1].trim().is_empty() => Ok(example),
        _ => {
            Err(example.origin.error("expected a pair: a `text_pair` beside the text, or the column of task.text_pair"))
        }
    };
    Examples::new(origin, examples.map(move |example| pair(example?)))
}
