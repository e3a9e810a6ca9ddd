//! What a model's output means.

use serde::{Deserialize, Serialize};
use sinew_registry::Result;
use sinew_registry::layers::Activation;

use crate::architectures::Top;
use crate::folder::Settings;

/// What a [`TextModel`](crate::TextModel) gives.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Head {
    /// A vector for each text.
    Embedding,
    /// The logits of classes, of which a text has one.
    Classes,
    /// The logits of labels, of which a text may have any number. The sigmoid of each is its probability.
    Labels,
    /// One number, such as the relevance of a passage to a query.
    Score {
        /// Whether the score is the sigmoid of the output, rather than the output itself.
        is_sigmoid: bool,
    },
    /// The logits of classes for each token.
    Tokens,
}

/// What an [`Encoder`](crate::Encoder) is fine-tuned to give. A config spells it in lower case.
#[derive(Clone, Copy, Debug, Deserialize, PartialEq, Eq, Serialize)]
#[serde(rename_all = "lowercase")]
#[non_exhaustive]
pub enum NewHead {
    /// A vector for each text or image, as the pretrained model gives it.
    Embedding,
    /// The logits of classes for each text, pair or image.
    Classes,
    /// The logits of classes for each token.
    Tokens,
}

impl Head {
    /// `usage` is the file of sentence-transformers that says how the model is used.
    pub(crate) fn read(top: Top, config: &Settings, usage: &Settings) -> Result<Self> {
        match (top, config.get::<String>("problem_type")?.as_deref()) {
            (Top::None, _) => Ok(Self::Embedding),
            (Top::TokenClasses(_), _) => Ok(Self::Tokens),
            (Top::Classes(1), problem) => {
                Ok(Self::Score { is_sigmoid: states_sigmoid(config, usage)?.unwrap_or(problem != Some("regression")) })
            }
            (Top::Classes(_), None | Some("single_label_classification")) => Ok(Self::Classes),
            (Top::Classes(_), Some("multi_label_classification")) => Ok(Self::Labels),
            (Top::Classes(_), Some(_)) => Err(config.unimplemented("problem_type", "classification, or one output")),
        }
    }
}

/// Whether a reranker ends in a sigmoid, if it says so in any of the places where sentence-transformers has put that.
fn states_sigmoid(config: &Settings, usage: &Settings) -> Result<Option<bool>> {
    let section = config.section("sentence_transformers")?;
    let places =
        [(usage, "activation_fn"), (&section, "activation_fn"), (config, "sbert_ce_default_activation_function")];
    for (settings, key) in places {
        match settings.activation_class(key)? {
            Some(Activation::Identity) => return Ok(Some(false)),
            Some(Activation::Sigmoid) => return Ok(Some(true)),
            Some(_) => return Err(settings.unimplemented(key, "torch.nn's Identity or Sigmoid")),
            None => {}
        }
    }
    Ok(None)
}
