//! Qwen2: Llama with biases on the queries, keys and values, whose later blocks may attend only to a window.

use sinew_registry::Result;

use super::llama::Variant;
use super::{Architecture, Input, MAX_LAYERS};
use crate::folder::Settings;

pub(super) const QWEN2: Architecture = Architecture {
    model_type: "qwen2",
    class: "Qwen2",
    prefix: "model",
    unused: &["lm_head."],
    input: Input::Text { tokenizer_class: "Qwen2Tokenizer" },
    build: |config, top| variant(config)?.build(config, top),
};

pub(super) fn variant(config: &Settings) -> Result<Variant> {
    Ok(Variant {
        vocabulary: config.size("vocab_size", 151_936)?,
        positions: config.size("max_position_embeddings", 32_768)?,
        hidden: config.size("intermediate_size", 22_016)?,
        key_heads: Some(32),
        head_width: None,
        has_qkv_bias: true,
        has_output_bias: false,
        has_mlp_bias: false,
        normalizes_heads: false,
        windows: windows(config)?,
    })
}

fn windows(config: &Settings) -> Result<Vec<Option<usize>>> {
    let count = config.size_up_to("num_hidden_layers", 32, MAX_LAYERS)?;
    let mut window = None;
    if config.get_or("use_sliding_window", false)? {
        // To Python a null is no window, but an absent one is 4,096 wide.
        window = Some(config.size("sliding_window", config.require("sliding_window")?)?);
    }
    let Some(kinds) = config.get::<Vec<String>>("layer_types")? else {
        let first: usize = config.get_or("max_window_layers", 28_usize)?;
        return Ok((0..count).map(|index| window.filter(|_| index >= first)).collect());
    };
    let of_kind = |kind: &String| match &**kind {
        "full_attention" if kinds.len() == count => Ok(None),
        "sliding_attention" if kinds.len() == count && window.is_some() => Ok(window),
        _ => Err(unknown_kinds(config)),
    };
    if kinds.is_empty() { Err(unknown_kinds(config)) } else { kinds.iter().map(of_kind).collect() }
}

fn unknown_kinds(config: &Settings) -> sinew_registry::Error {
    config
        .unimplemented("layer_types", "for each layer full_attention or, with `use_sliding_window`, sliding_attention")
}
