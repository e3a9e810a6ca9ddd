//! RoBERTa and XLM-R: BERT with positions that start after the id of padding, and another head.

use sinew_registry::layers::{Activation, chain, dropout, reduce_first};
use sinew_registry::prelude::*;

use super::bert::Bert;
use super::{Architecture, Input, Network, Top};
use crate::folder::Settings;
use crate::layers::Linear;

pub(super) const ROBERTA: Architecture = Architecture {
    model_type: "roberta",
    class: "Roberta",
    prefix: "roberta",
    unused: &["pooler.", "lm_head."],
    input: Input::Text { tokenizer_class: "RobertaTokenizer" },
    build: |config, top| build(Bert::read(config, 50265)?, config, top),
};

pub(super) const XLM_ROBERTA: Architecture = Architecture {
    model_type: "xlm-roberta",
    class: "XLMRoberta",
    input: Input::Text { tokenizer_class: "XLMRobertaTokenizer" },
    build: |config, top| build(Bert::read(config, 30522)?, config, top),
    ..ROBERTA
};

fn build(bert: Bert, config: &Settings, top: Top) -> Result<Network> {
    let bert = Bert { padding_id: Some(config.get_or::<u16>("pad_token_id", 1u16)?.into()), ..bert };
    Ok(with_top(&bert, chain((bert.embeddings(), bert.encoder(top))), "roberta", top))
}

pub(super) fn with_top(bert: &Bert, base: Model, prefix: &'static str, top: Top) -> Network {
    bert.network(match top {
        Top::None => base,
        Top::TokenClasses(classes) => bert.with_classifier(base.named(prefix), classes),
        Top::Classes(classes) => {
            let classifier = chain((
                reduce_first(),
                dropout(bert.classifier_dropout),
                Linear::new(bert.width, bert.width).activation(Activation::Tanh).build().named("dense"),
                dropout(bert.classifier_dropout),
                Linear::new(bert.width, classes).build().named("out_proj"),
            ));
            chain((base.named(prefix), classifier.named("classifier")))
        }
    })
}
