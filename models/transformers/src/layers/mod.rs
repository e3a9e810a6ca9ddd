//! The layers that the architectures share.

mod attention;
mod blocks;
mod causal;
mod linear;
mod parts;
mod states;
mod words;

use sinew_registry::prelude::*;

pub(crate) use self::attention::Attention;
pub(crate) use self::blocks::{block_table, is_scales};
pub(crate) use self::causal::CausalAttention;
pub(crate) use self::linear::{Form, Linear, has_integer_maps, is_bf16_weight};
pub(crate) use self::parts::{Parts, assemble};
pub(crate) use self::states::States;
pub(crate) use self::words::{FIRST_TOKENS, first_tokens_of};

/// Transformers' `initializer_range`.
pub(crate) fn small_weights() -> Initializer {
    Initializer::normal(0.02)
}

/// A vector for each of so many ids.
pub(crate) fn table(rows: usize, width: usize) -> Model {
    layers::embed(width, rows).init_weights(small_weights()).build()
}

/// A layer norm of an array or of the rows of a ragged batch.
pub(crate) fn layer_norm(width: usize, eps: f64, has_bias: bool) -> Model {
    let forward = move |x: &Value, pass: &Pass| {
        let bias = if has_bias { Some(pass.param("b")?) } else { None };
        x.map(|x| x.layer_norm([width], Some(pass.param("G")?), bias, eps))
    };
    let model = Model::from_fn("layer_norm", forward).with_dim("nI", width);
    let model = model.with_param("G", ["nI"], Initializer::constant(1.0));
    if has_bias { model.with_param("b", ["nI"], Initializer::zeros()) } else { model }
}
