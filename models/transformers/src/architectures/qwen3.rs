//! Qwen3: Qwen2 without its biases, whose heads have a width of their own and are normalized in the queries and keys.

use sinew_registry::Result;

use super::llama::Variant;
use super::{Architecture, Input, Network, Top, qwen2};
use crate::folder::Settings;

pub(super) const QWEN3: Architecture = Architecture {
    model_type: "qwen3",
    class: "Qwen3",
    prefix: "model",
    unused: &["lm_head."],
    input: Input::Text { tokenizer_class: "Qwen2Tokenizer" },
    build,
};

fn build(config: &Settings, top: Top) -> Result<Network> {
    let has_bias = config.get_or("attention_bias", false)?;
    let variant = Variant {
        head_width: Some(128),
        has_qkv_bias: has_bias,
        has_output_bias: has_bias,
        normalizes_heads: true,
        ..qwen2::variant(config)?
    };
    variant.build(config, top)
}
