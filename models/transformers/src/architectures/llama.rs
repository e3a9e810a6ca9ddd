//! Llama: pre-norm blocks with RMS norms, grouped heads, rotary positions and a gated MLP.

use sinew_registry::layers::{chain, rms_norm_with};
use sinew_registry::prelude::*;

use super::{Architecture, Input, MAX_LAYERS, Network, Top, expect_base, rope};
use crate::folder::Settings;
use crate::layers::{CausalAttention, Linear, Parts, States, assemble, table};

pub(super) const LLAMA: Architecture = Architecture {
    model_type: "llama",
    class: "Llama",
    prefix: "model",
    unused: &["lm_head."],
    input: Input::Text { tokenizer_class: "PreTrainedTokenizerFast" },
    build,
};

/// What differs between Llama and its descendants.
pub(super) struct Variant {
    pub(super) vocabulary: usize,
    pub(super) positions: usize,
    pub(super) hidden: usize,
    /// By default, as many as there are heads of queries.
    pub(super) key_heads: Option<usize>,
    /// By default, the heads share out the model's width.
    pub(super) head_width: Option<usize>,
    pub(super) has_qkv_bias: bool,
    pub(super) has_output_bias: bool,
    pub(super) has_mlp_bias: bool,
    /// Whether each head of the queries and keys is normalized.
    pub(super) normalizes_heads: bool,
    /// For each block, the most tokens that one attends to.
    pub(super) windows: Vec<Option<usize>>,
}

fn build(config: &Settings, top: Top) -> Result<Network> {
    // Python's Llama would use a window for new tokens, but not for the prompt.
    config.expect("sliding_window", ())?;
    let has_bias = config.get_or("attention_bias", false)?;
    let variant = Variant {
        vocabulary: config.size("vocab_size", 32_000)?,
        positions: config.size("max_position_embeddings", 2048)?,
        hidden: config.size("intermediate_size", 11_008)?,
        key_heads: None,
        head_width: None,
        has_qkv_bias: has_bias,
        has_output_bias: has_bias,
        has_mlp_bias: config.get_or("mlp_bias", false)?,
        normalizes_heads: false,
        windows: vec![None; config.size_up_to("num_hidden_layers", 32, MAX_LAYERS)?],
    };
    variant.build(config, top)
}

impl Variant {
    pub(super) fn build(&self, config: &Settings, top: Top) -> Result<Network> {
        expect_base(config, top)?;
        let width = config.size("hidden_size", 4096)?;
        let blocks = (0..self.windows.len()).map(|index| self.block(config, width, index));
        let parts = [
            ("embed_tokens", table(self.vocabulary, width)),
            ("layers", chain(blocks.collect::<Result<Vec<_>>>()?)),
            ("norm", norm(config, width)?),
        ];
        let model = assemble("decoder", parts, |x, pass| {
            let embedded = x.field("input_ids")?.map(|ids| pass.embed("embed_tokens", ids, "norm"))?;
            pass.run(["layers"], &States::first(embedded, x))?.map(|x| pass.call("norm", x))
        });
        Ok(Network { model, width, max_tokens: self.positions })
    }

    fn block(&self, config: &Settings, width: usize, index: usize) -> Result<Model> {
        let window = self.windows[index];
        let is_last = index + 1 == self.windows.len();
        let Heads { queries, keys, width: head_width } = self.heads(config, width)?;
        let frequencies = rope::frequencies(config, head_width, self.positions)?;
        let dropout = config.get_or("attention_dropout", 0.0)?;
        let attention = CausalAttention { head_width, scale: None, window, dropout };
        let projection = |heads: usize| Linear::new(width, heads * head_width).bias(self.has_qkv_bias).build();
        let up = Linear::new(width, self.hidden).bias(self.has_mlp_bias);
        let mut parts = vec![
            ("input_layernorm", norm(config, width)?),
            ("self_attn.q_proj", projection(queries)),
            ("self_attn.k_proj", projection(keys)),
            ("self_attn.v_proj", projection(keys)),
            ("self_attn.o_proj", Linear::new(queries * head_width, width).bias(self.has_output_bias).build()),
            ("post_attention_layernorm", norm(config, width)?),
            ("mlp.gate_proj", up.activation(config.activation_or("hidden_act", "silu")?).build()),
            ("mlp.up_proj", up.build()),
            ("mlp.down_proj", Linear::new(self.hidden, width).bias(self.has_mlp_bias).build()),
        ];
        let normalizes_heads = self.normalizes_heads;
        if normalizes_heads {
            parts.push(("self_attn.q_norm", norm(config, head_width)?));
            parts.push(("self_attn.k_norm", norm(config, head_width)?));
        }
        Ok(assemble("block", parts, move |x, pass| {
            let states = States::of(x, is_last)?;
            let sequences = states.sequences;
            let x = sequences.data();
            let normed = pass.call("input_layernorm", x)?;
            let projections = pass.call_each(["self_attn.q_proj", "self_attn.k_proj", "self_attn.v_proj"], &normed)?;
            let [queries, keys, values] = projections.map(|rows| attention.split_heads(&rows));
            let (mut queries, mut keys) = (queries?, keys?);
            if normalizes_heads {
                queries = pass.call("self_attn.q_norm", &queries)?;
                keys = pass.call("self_attn.k_norm", &keys)?;
            }
            let positions = pass.positions(sequences.lengths())?;
            let queries = queries.rotary(&positions, &frequencies)?;
            let keys = keys.rotary(&positions, &frequencies)?;
            let mixed = attention.apply([&queries, &keys, &values?], sequences.lengths(), pass)?;
            let x = pass.call_adding("self_attn.o_proj", &states.needed(&mixed)?, &states.needed(x)?)?;

            let normed = pass.call("post_attention_layernorm", &x)?;
            let [gate, up] = pass.call_each(["mlp.gate_proj", "mlp.up_proj"], &normed)?;
            states.output(pass.call_adding("mlp.down_proj", &gate.mul(&up)?, &x)?)
        }))
    }

    fn heads(&self, config: &Settings, width: usize) -> Result<Heads> {
        const MOST: usize = 1 << 14;
        let queries = config.size_up_to("num_attention_heads", 32, MOST)?;
        let keys = config.size("num_key_value_heads", self.key_heads.unwrap_or(queries))?;
        if !queries.is_multiple_of(keys) {
            return Err(config.error("num_key_value_heads", format_args!("{keys} doesn't divide the {queries} heads")));
        }
        match config.size_up_to("head_dim", self.head_width.unwrap_or(width / queries), MOST)? {
            width if width.is_multiple_of(2) => Ok(Heads { queries, keys, width }),
            width => Err(config.error("head_dim", format_args!("rotary positions need an even width, not {width}"))),
        }
    }
}

struct Heads {
    queries: usize,
    keys: usize,
    width: usize,
}

fn norm(config: &Settings, width: usize) -> Result<Model> {
    let norm = rms_norm_with(width, config.get_or("rms_norm_eps", 1e-6)?);
    norm.check().map(|()| norm).map_err(|error| config.error("rms_norm_eps", error))
}
