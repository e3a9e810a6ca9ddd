//! The parts of a transformer.

use sinew_layers::{self as layers, Model};

use super::checked;
use super::spatial::activation_named;
use crate::{Error, Registry, register};

type Width = Option<usize>;

pub(super) fn register(registry: &mut Registry) {
    register! { registry,
        /// Divides each row by its root mean square, then applies a learned gain.
        "RMSNorm.v1"(nI: Width = null, eps: f64 = 1e-6) -> Model { checked(layers::rms_norm_with(nI, eps)) }
        /// Attention with `heads` heads. `rotary_base` adds rotary positions, and `cross` attends to a memory `nM` wide.
        "MultiHeadAttention.v1"(
            heads: usize, nO: Width = null, key_heads: Width = null, head_width: Width = null,
            causal: bool = false, window: Width = null, rotary_base: Option<f64> = null,
            cross: bool = false, nM: Width = null, bias: bool = true, dropout: f64 = 0.0,
        ) -> Model {
            if nM.is_some() && !cross {
                return Err(Error::argument("multi_head_attention", "nM", "null, unless `cross` is true", nM));
            }
            let layer = layers::multi_head_attention(nO, heads).key_heads(key_heads).head_width(head_width);
            let layer = layer.causal(causal).window(window).rotary(rotary_base).bias(bias).dropout(dropout);
            checked(if cross { layer.cross(nM) } else { layer })
        }
        /// `down(activation(gate(x)) · up(x))`, with `nH` hidden units and no biases. The default is SwiGLU.
        "GatedMLP.v1"(nH: usize, nO: Width = null, activation: String = "swish") -> Model {
            checked(layers::gated_mlp(nO, nH, activation_named("gated_mlp", "activation", &activation)?))
        }
        /// `attention` and then `mlp`, each with a skip connection and a copy of `norm`, by default a LayerNorm.
        "TransformerBlock.v1"(
            attention: Model, mlp: Model, norm: Option<Model> = null, pre_norm: bool = true,
            cross_attention: Option<Model> = null, dropout: f64 = 0.0,
        ) -> Model {
            let mut block = layers::transformer_block(attention, mlp).pre_norm(pre_norm).dropout(dropout);
            if let Some(norm) = norm {
                block = block.norm(norm);
            }
            if let Some(layer) = cross_attention {
                block = block.cross_attention(layer);
            }
            checked(block)
        }
    }
}
