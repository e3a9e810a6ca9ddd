//! The model that scores the actions of a parser or an entity recognizer.

use sinew_layers::{Initializer, Model, Pass, ShapeRule, Value, chain, linear, list2array, noop};
use sinew_ops_core::{Error, Result};

use super::with_refs;

pub(super) struct Sizes {
    /// How many tokens describe a state.
    pub(super) slots: usize,
    pub(super) width: usize,
    pub(super) pieces: usize,
    pub(super) actions: Option<usize>,
}

pub(super) fn count_slots(state_type: &str, has_extra_tokens: bool) -> Result<usize> {
    match state_type {
        "parser" => Ok(if has_extra_tokens { 13 } else { 8 }),
        "ner" => Ok(if has_extra_tokens { 6 } else { 3 }),
        _ => Err(Error::argument("spacy.TransitionBasedParser.v2", "state_type", "\"parser\" or \"ner\"", state_type)),
    }
}

/// Alone, the model scores each token's actions as if it were the next, and all other slots were empty.
pub(super) fn model(tok2vec: Model, sizes: Sizes, has_upper: bool) -> Result<Model> {
    let projection = linear(sizes.width).inputs(tok2vec.maybe_dim("nO"));
    let pad = ShapeRule::from_fn(|model| Ok(vec![1, model.dim("nF")?, model.dim("nO")?, model.dim("nP")?]));
    let lower = Model::from_fn("precomputable_affine", first_slot_only)
        .with_dim("nO", if has_upper { Some(sizes.width) } else { sizes.actions })
        .with_dim("nI", sizes.width)
        .with_dim("nF", sizes.slots)
        .with_dim("nP", sizes.pieces)
        .with_param("W", ["nF", "nO", "nP", "nI"], Initializer::glorot_uniform())
        .with_param("b", ["nO", "nP"], Initializer::zeros())
        .with_param("pad", pad, Initializer::zeros());
    let upper = if has_upper { linear(sizes.actions).inputs(sizes.width).build() } else { noop() };
    let model = chain((chain((tok2vec, list2array(), projection)), lower, upper));
    with_refs(model.with_dim("nI", None), &[("tok2vec", "0"), ("lower", "1"), ("upper", "2")])
}

/// An empty slot adds its part of `pad` in place of a product.
fn first_slot_only(vectors: &Value, pass: &Pass) -> Result<Value> {
    let weight = pass.param("W")?.narrow(0, 0, 1)?.flatten(0, 1)?;
    let padding = pass.param("pad")?.narrow(1, 1, pass.dim("nF")? - 1)?.sum([0, 1])?;
    let bias = pass.param("b")?.add(&padding)?;
    vectors.map_array(|x| x.linear_maxout(&weight, &bias))
}
