//! The model that scores an entity recognizer's actions.

use sinew_layers::{Initializer, Model, Pass, ShapeRule, Value, chain, linear, list2array};
use sinew_ops_core::{Result, Tensor};

use super::with_refs;

/// The tokens that describe a state: the next one, and the first and last of the open entity.
pub(crate) const SLOTS: usize = 3;

/// Alone, the model scores each token's actions as if no entity were open.
pub(super) fn model(tok2vec: Model, width: usize, pieces: usize, actions: Option<usize>) -> Result<Model> {
    let narrow = linear(width).inputs(tok2vec.maybe_dim("nO"));
    let pad = ShapeRule::from_fn(|model| Ok(vec![1, model.dim("nF")?, model.dim("nO")?, model.dim("nP")?]));
    let lower = Model::from_fn("precomputable_affine", hidden_outside)
        .with_dim("nO", width)
        .with_dim("nI", width)
        .with_dim("nF", SLOTS)
        .with_dim("nP", pieces)
        .with_param("W", ["nF", "nO", "nP", "nI"], Initializer::glorot_uniform())
        .with_param("b", ["nO", "nP"], Initializer::zeros())
        .with_param("pad", pad, Initializer::zeros());
    let model = chain((chain((tok2vec, list2array(), narrow)), lower, linear(actions).inputs(width)));
    with_refs(model.with_dim("nI", None), &[("tok2vec", "0"), ("lower", "1"), ("upper", "2")])
}

fn hidden_outside(vectors: &Value, pass: &Pass) -> Result<Value> {
    vectors.map_array(|x| Hidden::new(pass.param("W")?, pass.param("b")?, pass.param("pad")?, 1)?.apply(x))
}

/// The hidden layer, for states in which only the first few slots hold a token.
pub(crate) struct Hidden {
    weight: Tensor,
    bias: Tensor,
}

impl Hidden {
    /// An empty slot adds its part of `pad` in place of a product.
    pub(crate) fn new(weight: &Tensor, bias: &Tensor, pad: &Tensor, filled: usize) -> Result<Self> {
        let weight = weight.narrow(0, 0, filled)?.move_axis(0, 2)?.flatten(2, 3)?.contiguous()?;
        Ok(Self { weight, bias: (bias + pad.narrow(1, filled, SLOTS - filled)?.sum([0, 1]))? })
    }

    /// Each row of `slots` joins the vectors of a state's tokens.
    pub(crate) fn apply(&self, slots: &Tensor) -> Result<Tensor> {
        let largest = slots.linear_maxout(&self.weight, &self.bias)?;
        // With one piece, spaCy uses a ReLU instead.
        if self.bias.size(1)? == 1 { largest.relu() } else { Ok(largest) }
    }
}
