//! The architectures, one in each file.

mod bert;
mod dinov2;
mod distilbert;
mod gpt2;
mod llama;
mod modernbert;
mod mpnet;
mod qwen2;
mod qwen3;
mod roberta;
mod rope;
mod vit;
#[cfg(feature = "speech")]
pub(crate) mod whisper;

use std::collections::BTreeMap;

use sinew_registry::prelude::*;

use crate::Weights;
use crate::folder::Settings;

const MAX_LAYERS: usize = 4096;
const MAX_LABELS: usize = 1 << 20;

const KNOWN: &[Architecture] = &[
    bert::BERT,
    distilbert::DISTILBERT,
    roberta::ROBERTA,
    roberta::XLM_ROBERTA,
    mpnet::MPNET,
    modernbert::MODERNBERT,
    vit::VIT,
    dinov2::DINOV2,
    gpt2::GPT2,
    llama::LLAMA,
    qwen2::QWEN2,
    qwen3::QWEN3,
];

/// What a `model_type` stands for.
pub(crate) struct Architecture {
    pub(crate) model_type: &'static str,
    /// How the names of its Python classes start.
    pub(crate) class: &'static str,
    /// The name of the base model inside one with a head.
    pub(crate) prefix: &'static str,
    /// How the names of tensors start that only pretraining or another head reads.
    pub(crate) unused: &'static [&'static str],
    pub(crate) input: Input,
    build: fn(&Settings, Top) -> Result<Network>,
}

/// What an architecture reads.
pub(crate) enum Input {
    /// Tokens. Unless a folder names the class of its tokenizer, they come from this one.
    Text {
        tokenizer_class: &'static str,
    },
    Image,
}

/// What follows the base model.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Top {
    /// Nothing, so the output is a vector for each token.
    None,
    /// So many logits for each input.
    Classes(usize),
    /// So many logits for each token.
    TokenClasses(usize),
}

/// Layers, and the sizes that their callers must know.
pub(crate) struct Network {
    pub(crate) model: Model,
    /// The width of the base model's output.
    pub(crate) width: usize,
    /// The longest sequence that there are positions for.
    pub(crate) max_tokens: usize,
}

impl Architecture {
    pub(crate) fn of(config: &Settings) -> Result<&'static Self> {
        let model_type: String = config.require("model_type")?;
        if model_type == "whisper" {
            let remedy = "Whisper only transcribes, with `sinew predict` or the feature `speech`";
            return Err(config.error("model_type", remedy));
        }
        KNOWN.iter().find(|known| known.model_type == model_type).ok_or_else(|| {
            let known: Vec<_> = KNOWN.iter().map(|known| known.model_type).collect();
            config.unimplemented("model_type", format_args!("one of {}", known.join(", ")))
        })
    }

    /// The layers, without parameters. So a config that is refused costs no download of weights.
    pub(crate) fn build(&self, config: &Settings, top: Top) -> Result<Network> {
        config.expect("is_decoder", false)?;
        config.expect("is_causal", false)?;
        config.expect("add_cross_attention", false)?;
        config.expect("position_embedding_type", "absolute")?;
        config.expect("pruned_heads", sinew_registry::json!({}))?;
        Weights::of(config)?;
        if config.section("auto_map")?.has("AutoModel") {
            return Err(config.error("auto_map", "the model is defined by Python code of its own, which is never run"));
        }
        (self.build)(config, top)
    }
}

impl Top {
    /// The head of the Python class that the checkpoint was saved from, and its labels.
    pub(crate) fn of(config: &Settings) -> Result<(Self, Vec<String>)> {
        if is_language_model(config)? {
            let remedy = "this is a language model; run it with `sinew generate` or `LanguageModel`";
            return Err(config.error("architectures", remedy));
        }
        let classes: Vec<String> = config.get("architectures")?.unwrap_or_default();
        let head = classes.first().and_then(|class| class.split_once("For"));
        let top = match head.map(|(_, head)| head) {
            None | Some("MaskedLM" | "PreTraining") => return Ok((Self::None, Vec::new())),
            Some("SequenceClassification" | "ImageClassification") => Self::Classes,
            Some("TokenClassification") => Self::TokenClasses,
            Some(_) => {
                let known = "a base model, or a classifier of sequences, tokens or images";
                return Err(config.unimplemented("architectures", known));
            }
        };
        let labels = labels(config)?;
        Ok((top(labels.len()), labels))
    }
}

/// Whether the checkpoint was saved with the head that scores the next token.
pub(crate) fn is_language_model(config: &Settings) -> Result<bool> {
    let classes: Vec<String> = config.get("architectures")?.unwrap_or_default();
    Ok(classes.first().is_some_and(|class| class.ends_with("ForCausalLM") || class.ends_with("LMHeadModel")))
}

/// Refuses what no decoder implements.
fn expect_base(config: &Settings, top: Top) -> Result<()> {
    if top != Top::None {
        return Err(config.unimplemented("architectures", "a language model or a base model"));
    }
    config.expect("is_causal", true)
}

fn labels(config: &Settings) -> Result<Vec<String>> {
    let Some(names) = config.get::<BTreeMap<usize, String>>("id2label")? else {
        return Ok((0..config.size_up_to("num_labels", 2, MAX_LABELS)?).map(|id| format!("LABEL_{id}")).collect());
    };
    if names.is_empty() || !names.keys().copied().eq(0..names.len()) {
        return Err(config.error("id2label", "expected a label for each number from 0 on"));
    }
    Ok(names.into_values().collect())
}

/// The number of heads under `key`, which must divide the model's `width`.
fn heads(config: &Settings, key: &str, width: usize) -> Result<usize> {
    match config.size(key, 12)? {
        heads if width.is_multiple_of(heads) => Ok(heads),
        heads => Err(config.error(key, format_args!("{heads} heads don't divide the width, {width}"))),
    }
}
