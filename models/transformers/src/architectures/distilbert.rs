//! DistilBERT: BERT without token types, under other names.

use sinew_registry::layers::{Activation, chain, dropout, reduce_first};
use sinew_registry::prelude::*;

use super::bert::{Bert, Names};
use super::{Architecture, Input, MAX_LAYERS, Network, Top, heads};
use crate::folder::Settings;
use crate::layers::Linear;

pub(super) const DISTILBERT: Architecture = Architecture {
    model_type: "distilbert",
    class: "DistilBert",
    prefix: "distilbert",
    unused: &["vocab_transform.", "vocab_layer_norm.", "vocab_projector."],
    input: Input::Text { tokenizer_class: "DistilBertTokenizer" },
    build,
};

const NAMES: Names = Names {
    query: "attention.q_lin",
    key: "attention.k_lin",
    value: "attention.v_lin",
    attention_output: "attention.out_lin",
    attention_norm: "sa_layer_norm",
    intermediate: "ffn.lin1",
    output: "ffn.lin2",
    output_norm: "output_layer_norm",
};

fn build(config: &Settings, top: Top) -> Result<Network> {
    let width = config.size("dim", 768)?;
    let rate = config.get_or("dropout", 0.1)?;
    // `sinusoidal_pos_embds` only says how the table was filled before it was saved.
    let bert = Bert {
        vocabulary: config.size("vocab_size", 30522)?,
        positions: config.size("max_position_embeddings", 512)?,
        token_types: None,
        padding_id: None,
        width,
        intermediate_width: config.size("hidden_dim", 3072)?,
        layers: config.size_up_to("n_layers", 6, MAX_LAYERS)?,
        heads: heads(config, "n_heads", width)?,
        activation: config.activation("activation")?,
        eps: 1e-12,
        dropout: rate,
        attention_dropout: config.get_or("attention_dropout", 0.1)?,
        classifier_dropout: rate,
    };
    let base = chain((bert.embeddings(), chain(vec![bert.blocks(&NAMES, top).named("layer")]).named("transformer")));
    Ok(bert.network(match top {
        Top::None => base,
        Top::TokenClasses(classes) => bert.with_classifier(base.named("distilbert"), classes),
        Top::Classes(classes) => chain((
            base.named("distilbert"),
            reduce_first(),
            Linear::new(width, width).activation(Activation::Relu).build().named("pre_classifier"),
            dropout(config.get_or("seq_classif_dropout", 0.2)?),
            Linear::new(width, classes).build().named("classifier"),
        )),
    }))
}
