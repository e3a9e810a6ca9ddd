//! A feed-forward layer with a gate: SwiGLU, GeGLU and their like.

use super::{infer_width, init_projections, run};
use crate::{Activation, Init, Layer, Model, Pass, Result, Value, dense, linear};

struct GatedMlp;

impl Layer for GatedMlp {
    fn forward(&self, x: &Value, pass: &Pass) -> Result<Value> {
        x.map_array(|x| run(pass, ["down"], &(run(pass, ["gate"], x)? * run(pass, ["up"], x)?)?))
    }

    fn init(&self, model: &mut Model, init: &mut Init) -> Result<()> {
        let (width, hidden) = (infer_width(model, init)?, model.dim("nH")?);
        init_projections(model, init, [[width, hidden], [width, hidden], [hidden, width]])
    }

    fn keeps_width(&self, _: &Model) -> bool {
        true
    }
}

/// `down(gate(x) * up(x))`, where `gate` and `up` are `hidden` wide and `gate` ends in `activation`. With
/// [`Activation::Swish`] it is SwiGLU. None of the three has a bias.
pub fn gated_mlp(width: impl Into<Option<usize>>, hidden: usize, activation: Activation) -> Model {
    let width = width.into();
    let model = Model::built_in("gated_mlp", GatedMlp, &[]).with_dim("nI", width).with_dim("nO", width);
    let children = [("gate", dense(None, activation)), ("up", linear(None)), ("down", linear(None))];
    model.with_dim("nH", hidden).with_children(children.map(|(name, layer)| layer.bias(false).named(name)))
}
