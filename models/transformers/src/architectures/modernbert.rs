//! ModernBERT: pre-norm blocks with rotary positions and a gated MLP, of which most attend only to a window.

use sinew_registry::layers::{chain, dropout, noop, reduce_first, reduce_mean};
use sinew_registry::prelude::*;

use super::{Architecture, Input, MAX_LAYERS, Network, Top, heads};
use crate::folder::Settings;
use crate::layers::{Attention, Linear, Parts, assemble, layer_norm, table};

pub(super) const MODERNBERT: Architecture = Architecture {
    model_type: "modernbert",
    class: "ModernBert",
    prefix: "model",
    unused: &["head.", "decoder."],
    input: Input::Text { tokenizer_class: "PreTrainedTokenizerFast" },
    build,
};

fn build(config: &Settings, top: Top) -> Result<Network> {
    let width = config.size("hidden_size", 768)?;
    let norm = layer_norm(width, config.get_or("norm_eps", 1e-5)?, config.get_or("norm_bias", false)?);
    let parts = [
        ("tok_embeddings", table(config.size("vocab_size", 50368)?, width)),
        ("norm", norm.clone()),
        ("drop", dropout(config.get_or("embedding_dropout", 0.0)?)),
    ];
    let embeddings = assemble("embeddings", parts, |x, pass| {
        pass.run(["norm", "drop"], &x.field("input_ids")?.map(|ids| pass.call("tok_embeddings", ids))?)
    });
    let mut blocks = Vec::new();
    for attention in attentions(config, width)? {
        // The embeddings have just been normalized.
        let attention_norm = if blocks.is_empty() { noop() } else { norm.clone() };
        blocks.push(block(config, width, attention, [attention_norm, norm.clone()])?);
    }
    let base = chain((embeddings.named("embeddings"), chain(blocks).named("layers"), norm.clone().named("final_norm")));

    let classifier = |base: Model, pooling: Model, classes: usize| {
        let dense = Linear::new(width, width).bias(config.get_or("classifier_bias", false)?);
        let dense = dense.activation(config.activation("classifier_activation")?).build();
        Ok::<_, Error>(chain((
            base.named("model"),
            pooling,
            chain((dense.named("dense"), norm.named("norm"))).named("head"),
            dropout(config.get_or("classifier_dropout", 0.0)?),
            Linear::new(width, classes).build().named("classifier"),
        )))
    };
    let model = match (top, &*config.get_or::<String>("classifier_pooling", "cls")?) {
        (Top::None, _) => base,
        (Top::TokenClasses(classes), _) => classifier(base, noop(), classes)?,
        (Top::Classes(classes), "cls") => classifier(base, reduce_first(), classes)?,
        (Top::Classes(classes), "mean") => classifier(base, reduce_mean(), classes)?,
        (Top::Classes(_), _) => return Err(config.unimplemented("classifier_pooling", "cls or mean")),
    };
    Ok(Network { model, width, max_tokens: config.size("max_position_embeddings", 8192)? })
}

fn block(config: &Settings, width: usize, attention: Attention, norms: [Model; 2]) -> Result<Model> {
    let [attention_norm, mlp_norm] = norms;
    let hidden = config.size("intermediate_size", 1152)?;
    let activation = config.activation("hidden_activation")?;
    let attention_bias = config.get_or("attention_bias", false)?;
    let mlp_bias = config.get_or("mlp_bias", false)?;
    let output = Linear::new(width, width).bias(attention_bias).dropout(config.get_or("attention_dropout", 0.0)?);
    let parts = [
        ("attn_norm", attention_norm),
        ("attn.Wqkv", Linear::new(width, 3 * width).bias(attention_bias).build()),
        ("attn.Wo", output.build()),
        ("mlp_norm", mlp_norm),
        ("mlp.Wi", Linear::new(width, 2 * hidden).bias(mlp_bias).build()),
        ("mlp.drop", dropout(config.get_or("mlp_dropout", 0.0)?)),
        ("mlp.Wo", Linear::new(hidden, width).bias(mlp_bias).build()),
    ];
    Ok(assemble("block", parts, move |x, pass| {
        let sequences = x.ragged()?;
        let x = sequences.data();
        let joined = pass.call("attn.Wqkv", &pass.call("attn_norm", x)?)?;
        let third = |index: usize| joined.narrow(1, index * width, width);
        let lengths = sequences.lengths();
        let mixed = attention.apply([third(0)?, third(1)?, third(2)?], lengths, lengths, pass)?;
        let x = pass.call_adding("attn.Wo", &mixed, x)?;
        let joined = pass.call("mlp.Wi", &pass.call("mlp_norm", &x)?)?;
        let gated = activation.apply(&joined.narrow(1, 0, hidden)?)?.mul(&joined.narrow(1, hidden, hidden)?)?;
        sequences.with_data(pass.call_adding("mlp.Wo", &pass.call("mlp.drop", &gated)?, &x)?).map(Value::from)
    }))
}

/// The attention of each block.
fn attentions(config: &Settings, width: usize) -> Result<Vec<Attention>> {
    let plain = Attention::new(heads(config, "num_attention_heads", width)?, config.get_or("attention_dropout", 0.0)?);
    let full = plain.rotary(rope_theta(config, "full_attention", "global_rope_theta", 160_000.0)?);
    let sliding = plain.rotary(rope_theta(config, "sliding_attention", "local_rope_theta", 10_000.0)?);
    let window = config.size("local_attention", 128)? / 2;
    config.expect("sliding_window", window)?;
    let sliding = sliding.window(window);
    let count = config.size_up_to("num_hidden_layers", 22, MAX_LAYERS)?;
    let Some(kinds) = config.get::<Vec<String>>("layer_types")? else {
        let period = config.size("global_attn_every_n_layers", 3)?;
        return Ok((0..count).map(|index| if index % period == 0 { full } else { sliding }).collect());
    };
    let of_kind = |kind: &String| match &**kind {
        "full_attention" if kinds.len() == count => Ok(full),
        "sliding_attention" if kinds.len() == count => Ok(sliding),
        _ => Err(config.unimplemented("layer_types", "full_attention or sliding_attention for each layer")),
    };
    kinds.iter().map(of_kind).collect()
}

fn rope_theta(config: &Settings, kind: &str, older_key: &str, default: f64) -> Result<f64> {
    let rope = config.section("rope_parameters")?.section(kind)?;
    for rope in [&rope, &config.section("rope_parameters")?, &config.section("rope_scaling")?] {
        rope.expect("rope_type", "default")?;
        rope.expect("type", "default")?;
    }
    rope.get_or("rope_theta", config.get_or::<f64>(older_key, default)?)
}
