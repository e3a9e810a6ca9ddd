//! The tokens that a model is scored or trained on.

use sinew_registry::json;
use sinew_registry::layers::Cache;
use sinew_registry::losses::{Reduction, cross_entropy};
use sinew_registry::prelude::*;

use super::{CHUNK, LanguageModel, Message, not_finite};

/// A sequence of tokens, of which some are to be predicted from those before them.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Targets {
    /// The last is among the predicted, so the model need not read it.
    ids: Vec<u32>,
    /// Where the predicted tokens are, in order. None is the first.
    positions: Vec<usize>,
}

impl Targets {
    /// All of a text's `ids` but the first. They are cut into windows in which the model reads at most `length`, and
    /// each sees nothing of the one before.
    pub fn windows(ids: &[u32], length: usize) -> Vec<Self> {
        let length = length.max(1);
        let window = |start: usize| {
            let count = length.min(ids.len() - 1 - start);
            Self { ids: ids[start..=start + count].to_vec(), positions: (1..=count).collect() }
        };
        (0..ids.len().saturating_sub(1)).step_by(length).map(window).collect()
    }

    /// The tokens that the model reads.
    pub fn read(&self) -> &[u32] {
        &self.ids[..self.ids.len() - 1]
    }

    /// The tokens that it should predict.
    pub fn predicted(&self) -> impl ExactSizeIterator<Item = u32> {
        self.positions.iter().map(|&position| self.ids[position])
    }
}

/// # Scoring and training
impl LanguageModel {
    /// The assistant's replies in a conversation, each up to its stop token. They share one sequence, unless the
    /// template rewrites earlier turns, as Qwen3's does. A conversation without a reply is an error.
    pub fn reply_targets(&self, messages: &[Message]) -> Result<Vec<Targets>> {
        let mut sequences: Vec<Targets> = Vec::new();
        for turn in (0..messages.len()).filter(|&turn| messages[turn].role == "assistant") {
            let prompt = self.encode_chat(&messages[..turn])?;
            let mut ids = self.encode_rendered(&self.render_chat(&json!({"messages": messages[..=turn]}))?)?;
            let start = prompt.iter().zip(&ids).take_while(|(a, b)| a == b).count().max(1);
            if let Some(stop) = (start..ids.len()).rfind(|&at| self.options.stop_tokens.contains(&ids[at])) {
                ids.truncate(stop + 1);
            }
            if start >= ids.len() {
                return Err(Error::invalid(format!("the chat template writes nothing for message {}", turn + 1)));
            }
            let earlier = sequences.pop_if(|earlier| ids[..start].starts_with(&earlier.ids));
            let mut positions = earlier.map_or_else(Vec::new, |earlier| earlier.positions);
            positions.extend(start..ids.len());
            sequences.push(Targets { ids, positions });
        }
        if sequences.is_empty() {
            return Err(Error::invalid("the conversation has no message in the role `assistant`"));
        }
        Ok(sequences)
    }

    /// The model's input for a batch, for which it gives a row of logits for each predicted token.
    pub fn target_inputs(&self, batch: &[Targets]) -> Result<Value> {
        let mut rows = Vec::new();
        let mut earlier = 0;
        for targets in batch {
            rows.extend(targets.positions.iter().map(|position| earlier + position - 1));
            earlier += targets.read().len();
        }
        self.inputs_keeping(&Vec::from_iter(batch.iter().map(Targets::read)), &rows)
    }

    /// The sum of `-ln p(token | those before it)` over the predicted tokens. Divided by their number, it is the
    /// logarithm of the perplexity.
    pub fn negative_log_likelihood(&self, targets: &Targets) -> Result<f64> {
        self.expect_fits(targets.read())?;
        let mut cache = Cache::new();
        let mut total = 0.0;
        for chunk in targets.read().chunks(CHUNK) {
            let first = cache.len() + 1;
            let positions = targets.positions.iter().filter(|position| (first..first + chunk.len()).contains(position));
            let (rows, ids): (Vec<_>, Vec<_>) = positions.map(|&at| (at - first, targets.ids[at])).unzip();
            let x = self.inputs_keeping(&[chunk], &rows)?;
            let logits: Tensor = self.model.predict_cached(x, &Mode::predict(), &mut cache)?;
            let loss = cross_entropy(&logits, self.ragged(&[ids])?.data(), Reduction::Sum)?;
            total += loss.cast(DType::F64)?.item::<f64>()?;
        }
        if total.is_finite() { Ok(total) } else { Err(not_finite()) }
    }
}
