//! Gives a class or a score to each text or pair.

use serde::{Deserialize, Serialize};
use sinew_data::text::{self, TextColumns};
use sinew_data::{Classes, Example, Examples, Input, Label, Source};
use sinew_registry::Json;
use sinew_registry::prelude::*;
use sinew_transformers::{Head, TextProcessor, Tokens};

use super::texts::{Tokenizing, text_of};
use crate::builtin::texts::read_labelled;
use crate::{Answer, Class, Classified, Outcomes, Output, Score, Scored, Settings, Task};

#[derive(Default, Deserialize, Serialize)]
#[serde(deny_unknown_fields)]
pub(super) struct Classification {
    pub(super) columns: TextColumns,
    /// Whether all the training examples were pairs or none was. It is unset if some were, or if that is not known.
    pub(super) takes_pairs: Option<bool>,
    pub(super) processor: Tokenizing,
}

impl Task for Classification {
    fn describe(&self) -> String {
        let inputs = if self.takes_pairs == Some(true) { "pairs of texts" } else { "texts" };
        format!("classification of {inputs}; the label is {}", self.columns.describe_label())
    }

    fn data_keys(&self) -> &[&str] {
        &["label", "header"]
    }

    fn read_training(&mut self, source: Source, settings: &Settings, _: &Model) -> Result<Vec<Example>> {
        let examples = read_labelled(source, &mut self.columns, settings)?;
        let first = examples.first().map(is_pair);
        self.takes_pairs = first.filter(|&first| examples.iter().all(|example| is_pair(example) == first));
        self.processor = Tokenizing::for_training(settings)?;
        self.processor.warn_of_long_texts(&examples, |input| Ok(vec![text_of(input)?]))?;
        Ok(examples)
    }

    fn read(&self, source: Source, classes: &Classes, needs_label: bool) -> Result<Examples> {
        if !needs_label {
            return text::read_records(source, &self.columns, false);
        }
        if let Head::Score { .. } = self.processor.processor()?.head() {
            return Err(Error::invalid("this model gives a score and no class, so labels cannot judge it"));
        }
        let examples = text::read_records(source, &self.columns, true)?;
        let classes = classes.clone();
        Ok(Examples::new(examples.origin().clone(), examples.map(move |example| Ok(with_name(example?, &classes)))))
    }

    fn inputs(&self, examples: &[&Example], device: Device) -> Result<Value> {
        self.processor.processor()?.inputs(&self.tokenize(examples)?, device)
    }

    fn decode(&self, examples: &[&Example], output: &Output) -> Result<Vec<Answer>> {
        self.decode_tokens(&self.tokenize(examples)?, output)
    }

    fn answer(&self, examples: &[&Example], model: &Model, classes: &Classes) -> Result<Vec<Answer>> {
        let tokens = self.tokenize(examples)?;
        examples.iter().zip(&tokens).for_each(|(example, tokens)| self.processor.warn_if_cut(example, tokens));
        let mut answers = Vec::new();
        for batch in TextProcessor::batches(&tokens) {
            let x = self.processor.processor()?.inputs(batch, model.device())?;
            answers.extend(self.decode_tokens(batch, &Output::of(model, x, classes)?)?);
        }
        Ok(answers)
    }

    fn score(&self, outcomes: Outcomes, classes: &Classes) -> Result<Score> {
        Score::accuracy(outcomes, classes, "texts")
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

impl Classification {
    fn tokenize(&self, examples: &[&Example]) -> Result<Vec<Tokens>> {
        let texts = examples.iter().map(|example| match self.takes_pairs {
            Some(true) if !is_pair(example) => Err(example.input.mismatch("a pair of texts")),
            Some(false) if is_pair(example) => Err(example.input.mismatch("one text")),
            _ => text_of(&example.input),
        });
        self.processor.processor()?.tokenize_all(texts.collect::<Result<Vec<_>>>()?)
    }

    fn decode_tokens(&self, batch: &[Tokens], output: &Output) -> Result<Vec<Answer>> {
        let head = self.processor.processor()?.head();
        let rows = output.rows(batch.len())?;
        let logits = rows.to_vec::<f32>()?;
        let answer = |((logits, mut class), tokens): ((&[f32], Class), &Tokens)| {
            let is_truncated = tokens.is_truncated;
            if let Head::Score { is_sigmoid } = head {
                let logit = logits[0];
                let score = if is_sigmoid { sigmoid(logit) } else { logit };
                return Answer::Scored(Scored { score, logit, is_truncated });
            }
            if head == Head::Labels {
                class.probability = sigmoid(logits[class.index]);
            }
            Answer::Classified(Classified { class, logits: logits.to_vec(), is_truncated })
        };
        let best = output.best_classes(batch.len())?;
        Ok(logits.chunks(rows.size(1)?).zip(best).zip(batch).map(answer).collect())
    }
}

fn is_pair(example: &Example) -> bool {
    matches!(example.input, Input::Pair(_))
}

/// A model that was published without names for its classes calls the class 0 `LABEL_0`.
fn with_name(mut example: Example, classes: &Classes) -> Example {
    if let Some(Label::Class(label)) = &mut example.label
        && classes.position(label).is_none()
        && classes.position(&format!("LABEL_{label}")).is_some()
    {
        label.insert_str(0, "LABEL_");
    }
    example
}

fn sigmoid(logit: f32) -> f32 {
    (1.0 + (-logit).exp()).recip()
}
