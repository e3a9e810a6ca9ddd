//! GPT-2: learned positions, and pre-norm blocks with one projection for the queries, keys and values.

use sinew_registry::layers::{chain, dropout};
use sinew_registry::prelude::*;

use super::{Architecture, Input, MAX_LAYERS, Network, Top, expect_base, heads};
use crate::folder::Settings;
use crate::layers::{CausalAttention, Linear, Parts, States, assemble, layer_norm, table};

pub(super) const GPT2: Architecture = Architecture {
    model_type: "gpt2",
    class: "GPT2",
    prefix: "transformer",
    unused: &["lm_head."],
    input: Input::Text { tokenizer_class: "GPT2Tokenizer" },
    build,
};

fn build(config: &Settings, top: Top) -> Result<Network> {
    expect_base(config, top)?;
    let width = config.size("n_embd", 768)?;
    let max_tokens = config.size("n_positions", 1024)?;
    let norm = layer_norm(width, config.get_or("layer_norm_epsilon", 1e-5)?, true);
    let count = config.size_up_to("n_layer", 12, MAX_LAYERS)?;
    let blocks = (0..count).map(|index| block(config, width, &norm, index, index + 1 == count));
    let parts = [
        ("wte", table(config.size("vocab_size", 50_257)?, width)),
        ("wpe", table(max_tokens, width)),
        ("drop", dropout(config.get_or("embd_pdrop", 0.1)?)),
        ("h", chain(blocks.collect::<Result<Vec<_>>>()?)),
        ("ln_f", norm.clone()),
    ];
    let model = assemble("decoder", parts, |x, pass| {
        let ids = x.field("input_ids")?.ragged()?;
        let positions = pass.embed("wpe", &pass.positions(ids.lengths())?, "ln_f")?;
        let embedded = pass.embed("wte", ids.data(), "ln_f")?.add(&positions)?;
        let embedded = pass.run(["drop"], &ids.with_data(embedded)?.into())?;
        pass.run(["h", "ln_f"], &States::first(embedded, x))
    });
    Ok(Network { model, width, max_tokens })
}

fn block(config: &Settings, width: usize, norm: &Model, index: usize, is_last: bool) -> Result<Model> {
    let attention = attention(config, width, index)?;
    let hidden = config.size("n_inner", 4 * width)?;
    let activation = config.activation_or("activation_function", "gelu_new")?;
    let dropout = config.get_or("resid_pdrop", 0.1)?;
    let parts = [
        ("ln_1", norm.clone()),
        ("attn.c_attn", Linear::new(width, 3 * width).build()),
        ("attn.c_proj", Linear::new(width, width).dropout(dropout).build()),
        ("ln_2", norm.clone()),
        ("mlp.c_fc", Linear::new(width, hidden).activation(activation).build()),
        ("mlp.c_proj", Linear::new(hidden, width).dropout(dropout).build()),
    ];
    Ok(assemble("block", parts, move |x, pass| {
        let states = States::of(x, is_last)?;
        let sequences = states.sequences;
        let x = sequences.data();
        let joined = pass.call("attn.c_attn", &pass.call("ln_1", x)?)?;
        let third = |index: usize| attention.split_heads(&joined.narrow(1, index * width, width)?);
        let mixed = attention.apply([&third(0)?, &third(1)?, &third(2)?], sequences.lengths(), pass)?;
        let x = pass.call_adding("attn.c_proj", &states.needed(&mixed)?, &states.needed(x)?)?;

        let hidden = pass.call("mlp.c_fc", &pass.call("ln_2", &x)?)?;
        states.output(pass.call_adding("mlp.c_proj", &hidden, &x)?)
    }))
}

fn attention(config: &Settings, width: usize, index: usize) -> Result<CausalAttention> {
    let head_width = width / heads(config, "n_head", width)?;
    let mut scale = if config.get_or("scale_attn_weights", true)? { (head_width as f64).sqrt().recip() } else { 1.0 };
    if config.get_or("scale_attn_by_inverse_layer_idx", false)? {
        scale /= (index + 1) as f64;
    }
    Ok(CausalAttention { head_width, scale: Some(scale), window: None, dropout: config.get_or("attn_pdrop", 0.1)? })
}
