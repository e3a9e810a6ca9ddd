//! The typed calls of pretrained transformers.

use sinew_registry::{Error, Result};
use sinew_transformers::Encoder;

use super::{Network, Pipeline, is_no};
use crate::{Answer, Embedding, Input, Ranked, Scored, Weights};

/// # Pretrained transformers
impl Pipeline {
    /// The vector of a text or an image.
    pub fn embed(&self, input: impl Into<Input>) -> Result<Embedding> {
        as_embedding(self.predict(input)?)
    }

    /// The vector of each. For more than fit in memory, use [`predict_all`](Self::predict_all).
    pub fn embed_all(&self, inputs: impl IntoIterator<Item = impl Into<Input>>) -> Result<Vec<Embedding>> {
        self.predict_all(inputs).map(|answer| as_embedding(answer?)).collect()
    }

    /// The score of a text or a pair, from a model with one output.
    pub fn score(&self, input: impl Into<Input>) -> Result<Scored> {
        as_scored(self.predict(input)?)
    }

    /// The passages by their relevance to `query`, from the best down.
    pub fn rerank(&self, query: &str, passages: impl IntoIterator<Item = impl AsRef<str>>) -> Result<Vec<Ranked>> {
        let pairs = passages.into_iter().map(|passage| Input::from((query, passage.as_ref())));
        let scores = self.predict_all(pairs).map(|answer| as_scored(answer?));
        let mut scores: Vec<_> = scores.collect::<Result<Vec<_>>>()?.into_iter().enumerate().collect();
        // A sigmoid rounds all large logits to 1.
        scores.sort_by(|(_, a), (_, b)| b.logit.total_cmp(&a.logit));
        let ranked = |(index, Scored { score, is_truncated, .. })| Ranked { index, score, is_truncated };
        Ok(scores.into_iter().map(ranked).collect())
    }

    /// The same model with another of its folder's prompts, such as `query`, before each text. The two share their
    /// weights.
    pub fn with_prompt_name(&self, name: &str) -> Result<Self> {
        let Some(network) = self.transformer().filter(|network| network.task_state()["processor"].is_object()) else {
            return Err(Error::invalid("only the models of sentence-transformers have prompts"));
        };
        let mut saved = network.saved.clone();
        saved.preprocessing["state"]["processor"]["prompt_name"] = name.into();
        Network::restore(saved, &network.registry).map(Self::from)
    }

    /// The same model with the weights of its linear maps in fewer bits, which is faster and, in int8, nearly as exact.
    pub fn with_weights(&self, weights: Weights) -> Result<Self> {
        #[cfg(feature = "speech")]
        if let Some(model) = self.speech_model() {
            return model.with_weights(weights).map(Self::from);
        }
        let mut network = self.transformer().ok_or_else(needs_calibration)?.clone();
        weights.convert(&mut network.saved.model)?;
        Ok(network.into())
    }

    pub(super) fn transformer(&self) -> Option<&Network> {
        self.network().ok().filter(|network| matches!(Encoder::in_config(&network.saved.config), Ok(Some(_))))
    }
}

pub(super) fn needs_calibration() -> Error {
    Error::invalid("only a transformer's weights can be converted without calibration data")
}

fn as_embedding(answer: Answer) -> Result<Embedding> {
    if let Answer::Embedding(embedding) = answer { Ok(embedding) } else { Err(is_no("embedding model")) }
}

fn as_scored(answer: Answer) -> Result<Scored> {
    if let Answer::Scored(scored) = answer { Ok(scored) } else { Err(is_no("reranker")) }
}
