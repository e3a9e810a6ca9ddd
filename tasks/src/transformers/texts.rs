//! Embeds, classifies or scores texts, or finds their entities.

use std::sync::Once;

use sinew_data::{Example, Input};
use sinew_registry::Result;
use sinew_transformers::{Head, Prediction, Text, TextModel};

use super::entities::entities;
use crate::{Answer, Class, Classified, Embedding, Entities, Scored};

pub(crate) struct Texts {
    pub(super) encoder: TextModel,
    warning: Once,
}

impl Texts {
    pub(super) fn new(encoder: TextModel) -> Self {
        Self { encoder, warning: Once::new() }
    }

    pub(super) fn answer(&self, examples: &[&Example]) -> Result<Vec<Answer>> {
        let texts = examples.iter().map(|example| text_of(&example.input)).collect::<Result<Vec<_>>>()?;
        let predictions = self.encoder.predict(texts.iter().copied())?;
        if let Some(cut) = predictions.iter().position(|prediction| prediction.tokens.is_truncated) {
            let limit = predictions[cut].tokens.ids.len();
            let message = format!("this text is cut to the model's {limit} tokens; each such answer says `truncated`");
            self.warning.call_once(|| log::warn!("{}", examples[cut].origin.error(message)));
        }
        Ok(predictions.into_iter().zip(texts).map(|(prediction, text)| self.decode(prediction, text.text)).collect())
    }

    fn decode(&self, Prediction { tokens, values, .. }: Prediction, text: &str) -> Answer {
        let labels = &self.encoder.labels;
        let is_truncated = tokens.is_truncated;
        match self.encoder.head {
            Head::Embedding => Answer::Embedding(Embedding { image: None, vector: values, is_truncated }),
            Head::Score { is_sigmoid } => {
                let logit = values[0];
                Answer::Scored(Scored { score: if is_sigmoid { sigmoid(logit) } else { logit }, logit, is_truncated })
            }
            Head::Classes | Head::Labels => {
                let mut class = likeliest(&values, labels);
                if self.encoder.head == Head::Labels {
                    class.probability = sigmoid(values[class.index]);
                }
                Answer::Classified(Classified { class, logits: values, is_truncated })
            }
            Head::Tokens => {
                let class_of = |token: usize| likeliest(&values[token * labels.len()..][..labels.len()], labels);
                let words = tokens.words.into_iter().map(|word| (word.chars, class_of(word.token)));
                Answer::Entities(Entities { entities: entities(text, words), is_truncated })
            }
        }
    }
}

fn text_of(input: &Input) -> Result<Text<'_>> {
    match input {
        Input::Text(text) => Ok(text.as_str().into()),
        Input::Pair(texts) => Ok((texts[0].as_str(), texts[1].as_str()).into()),
        other => Err(other.mismatch("a text or a pair of texts")),
    }
}

/// The first of the greatest logits, with its share of the softmax.
fn likeliest(logits: &[f32], labels: &[String]) -> Class {
    let index = (0..logits.len()).fold(0, |best, index| if logits[index] > logits[best] { index } else { best });
    let total: f32 = logits.iter().map(|logit| (logit - logits[index]).exp()).sum();
    Class { index, label: labels[index].clone(), probability: total.recip() }
}

fn sigmoid(logit: f32) -> f32 {
    (1.0 + (-logit).exp()).recip()
}
