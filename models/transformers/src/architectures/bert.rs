//! BERT, and the parts of it that its descendants keep under other names.

use sinew_registry::layers::{Activation, chain, dropout, reduce_first};
use sinew_registry::prelude::*;

use super::{Architecture, Input, MAX_LAYERS, Network, Top, heads};
use crate::folder::Settings;
use crate::layers::{Attention, Linear, Parts, assemble, layer_norm, table};

pub(super) const BERT: Architecture = Architecture {
    model_type: "bert",
    class: "Bert",
    prefix: "bert",
    unused: &["pooler.", "cls."],
    input: Input::Text { tokenizer_class: "BertTokenizer" },
    build,
};

/// Where a checkpoint keeps the parts of a block.
pub(super) struct Names {
    pub(super) query: &'static str,
    pub(super) key: &'static str,
    pub(super) value: &'static str,
    pub(super) attention_output: &'static str,
    pub(super) attention_norm: &'static str,
    pub(super) intermediate: &'static str,
    pub(super) output: &'static str,
    pub(super) output_norm: &'static str,
}

pub(super) const NAMES: Names = Names {
    query: "attention.self.query",
    key: "attention.self.key",
    value: "attention.self.value",
    attention_output: "attention.output.dense",
    attention_norm: "attention.output.LayerNorm",
    intermediate: "intermediate.dense",
    output: "output.dense",
    output_norm: "output.LayerNorm",
};

pub(super) struct Bert {
    pub(super) vocabulary: usize,
    pub(super) positions: usize,
    /// How many kinds of token there are, if the model tells the texts of a pair apart.
    pub(super) token_types: Option<usize>,
    /// If there is one, positions are counted from just after this id, and skip tokens that have it.
    pub(super) padding_id: Option<usize>,
    pub(super) width: usize,
    pub(super) intermediate_width: usize,
    pub(super) layers: usize,
    pub(super) heads: usize,
    pub(super) activation: Activation,
    pub(super) eps: f64,
    pub(super) dropout: f64,
    pub(super) attention_dropout: f64,
    pub(super) classifier_dropout: f64,
}

fn build(config: &Settings, top: Top) -> Result<Network> {
    let bert = Bert::read(config, 30522)?;
    let base = chain((bert.embeddings(), bert.encoder(top)));
    Ok(bert.network(match top {
        Top::None => base,
        Top::TokenClasses(classes) => bert.with_classifier(base.named("bert"), classes),
        Top::Classes(classes) => {
            let dense = Linear::new(bert.width, bert.width).activation(Activation::Tanh).build();
            let pooler = chain((reduce_first(), dense.named("dense"))).named("pooler");
            bert.with_classifier(chain((bert.embeddings(), bert.encoder(top), pooler)).named("bert"), classes)
        }
    }))
}

impl Bert {
    pub(super) fn read(config: &Settings, default_vocabulary: usize) -> Result<Self> {
        let width = config.size("hidden_size", 768)?;
        let dropout = config.get_or("hidden_dropout_prob", 0.1)?;
        Ok(Self {
            vocabulary: config.size("vocab_size", default_vocabulary)?,
            positions: config.size("max_position_embeddings", 512)?,
            token_types: Some(config.size("type_vocab_size", 2)?),
            padding_id: None,
            width,
            intermediate_width: config.size("intermediate_size", 3072)?,
            layers: config.size_up_to("num_hidden_layers", 12, MAX_LAYERS)?,
            heads: heads(config, "num_attention_heads", width)?,
            activation: config.activation("hidden_act")?,
            eps: config.get_or("layer_norm_eps", 1e-12)?,
            dropout,
            attention_dropout: config.get_or("attention_probs_dropout_prob", 0.1)?,
            classifier_dropout: config.get_or("classifier_dropout", dropout)?,
        })
    }

    pub(super) fn embeddings(&self) -> Model {
        let Self { padding_id, token_types, .. } = *self;
        let mut parts = vec![
            ("word_embeddings", table(self.vocabulary, self.width)),
            ("position_embeddings", table(self.positions, self.width)),
            ("LayerNorm", layer_norm(self.width, self.eps, true)),
            ("dropout", dropout(self.dropout)),
        ];
        parts.extend(token_types.map(|count| ("token_type_embeddings", table(count, self.width))));
        let embeddings = assemble("embeddings", parts, move |x, pass| {
            let ids = x.field("input_ids")?.ragged()?;
            let mut sum = pass.call("word_embeddings", ids.data())?;
            if let Some(count) = token_types {
                let types = if count == 1 { &ids.data().zeros_like()? } else { x.field("token_type_ids")?.array()? };
                sum = sum.add(&pass.call("token_type_embeddings", types)?)?;
            }
            sum = sum.add(&pass.call("position_embeddings", &positions(ids, padding_id)?)?)?;
            pass.run(["LayerNorm", "dropout"], &ids.with_data(sum)?.into())
        });
        embeddings.named("embeddings")
    }

    pub(super) fn encoder(&self, top: Top) -> Model {
        chain(vec![self.blocks(&NAMES, top).named("layer")]).named("encoder")
    }

    /// A classifier of sequences reads only the first token, so its last block computes no other's output.
    pub(super) fn blocks(&self, names: &'static Names, top: Top) -> Model {
        let keeps_first = |number: usize| number == self.layers && matches!(top, Top::Classes(_));
        chain(Vec::from_iter((1..=self.layers).map(|number| self.block(names, keeps_first(number)))))
    }

    /// Attention and an MLP, each added to its input and then normalized.
    fn block(&self, names: &'static Names, keeps_first: bool) -> Model {
        let attention = Attention::new(self.heads, self.attention_dropout).first_only(keeps_first);
        let square = Linear::new(self.width, self.width);
        let parts = [
            (names.query, square.build()),
            (names.key, square.build()),
            (names.value, square.build()),
            (names.attention_output, square.dropout(self.dropout).build()),
            (names.attention_norm, layer_norm(self.width, self.eps, true)),
            (names.intermediate, Linear::new(self.width, self.intermediate_width).activation(self.activation).build()),
            (names.output, Linear::new(self.intermediate_width, self.width).dropout(self.dropout).build()),
            (names.output_norm, layer_norm(self.width, self.eps, true)),
        ];
        assemble("block", parts, move |x, pass| {
            let mixed = attention.project_and_apply([names.query, names.key, names.value], x.ragged()?, pass)?;
            let sequences = attention.attending(x.ragged()?)?;
            let x = pass.call_adding(names.attention_output, mixed.data(), sequences.data())?;
            let x = pass.call(names.attention_norm, &x)?;
            let hidden = pass.call(names.intermediate, &x)?;
            let x = pass.call(names.output_norm, &pass.call_adding(names.output, &hidden, &x)?)?;
            sequences.with_data(x).map(Value::from)
        })
    }

    pub(super) fn with_classifier(&self, base: Model, classes: usize) -> Model {
        chain((base, dropout(self.classifier_dropout), Linear::new(self.width, classes).build().named("classifier")))
    }

    pub(super) fn network(&self, model: Model) -> Network {
        let skipped = self.padding_id.map_or(0, |id| id + 1);
        Network { model, width: self.width, max_tokens: self.positions.saturating_sub(skipped) }
    }
}

fn positions(ids: &Ragged, padding_id: Option<usize>) -> Result<Tensor> {
    let places = ids.lengths().positions(ids.data().device())?;
    let Some(padding_id) = padding_id else { return Ok(places) };
    let is_counted = ids.data().ne(padding_id as i64)?.cast(DType::I64)?;
    let count = is_counted.cumsum(0)?;
    let first_rows = Tensor::iota(count.len(), count.device())?.sub(&places)?;
    let in_earlier_texts = count.sub(&is_counted)?.take(&first_rows, 0)?;
    count.sub(&in_earlier_texts)?.mul(&is_counted)?.add(padding_id as i64)
}
