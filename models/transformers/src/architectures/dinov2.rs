//! DINOv2: ViT with a learnt scale on each branch, and in the largest model a gated MLP.

use sinew_registry::layers::chain;
use sinew_registry::prelude::*;

use super::vit::Vit;
use super::{Architecture, Input, Network, Top};
use crate::folder::Settings;
use crate::layers::{Linear, Parts, assemble};

pub(super) const DINOV2: Architecture = Architecture {
    model_type: "dinov2",
    class: "Dinov2",
    prefix: "dinov2",
    unused: &["embeddings.mask_token"],
    input: Input::Image,
    build,
};

fn build(config: &Settings, top: Top) -> Result<Network> {
    let vit = Vit::read(config, 14, 1e-6)?;
    let hidden = (vit.width as f64 * config.get_or::<f64>("mlp_ratio", 4.0)?) as u32 as usize;
    let mlp = if config.get_or("use_swiglu_ffn", false)? { gated_mlp(vit.width, hidden) } else { mlp(&vit, hidden) };
    let scale = layer_scale(vit.width, config.get_or("layerscale_value", 1.0)?);
    let base = vit.base(|_| {
        let parts = [
            ("norm1", vit.norm()),
            ("attention", vit.attention_layer(vit.attention)),
            ("layer_scale1", scale.clone()),
            ("norm2", vit.norm()),
            ("mlp", mlp.clone()),
            ("layer_scale2", scale.clone()),
        ];
        assemble("block", parts, |x, pass| {
            let x = x.add(&pass.run(["norm1", "attention", "layer_scale1"], x)?)?;
            x.add(&pass.run(["norm2", "mlp", "layer_scale2"], &x)?)
        })
    });
    vit.network(top, base, "dinov2", (Model::from_fn("class_and_mean", class_and_mean), 2 * vit.width))
}

fn mlp(vit: &Vit, hidden: usize) -> Model {
    let first = Linear::new(vit.width, hidden).activation(vit.activation).build();
    chain((first.named("fc1"), Linear::new(hidden, vit.width).build().named("fc2")))
}

/// It has about as many weights as a plain MLP of this `hidden` width.
fn gated_mlp(width: usize, hidden: usize) -> Model {
    let hidden = (hidden * 2 / 3).next_multiple_of(8);
    let parts =
        [("weights_in", Linear::new(width, 2 * hidden).build()), ("weights_out", Linear::new(hidden, width).build())];
    assemble("gated_mlp", parts, move |x, pass| {
        x.map(|x| {
            let joined = pass.call("weights_in", x)?;
            pass.call("weights_out", &joined.narrow(1, 0, hidden)?.swish()?.mul(&joined.narrow(1, hidden, hidden)?)?)
        })
    })
}

fn layer_scale(width: usize, start: f64) -> Model {
    let model = Model::from_fn("layer_scale", |x, pass| x.map(|x| x.mul(pass.param("lambda1")?)));
    model.with_dim("nI", width).with_param("lambda1", ["nI"], Initializer::constant(start))
}

/// Each image's class token, beside the mean of its patches.
fn class_and_mean(x: &Value, _: &Pass) -> Result<Value> {
    let x = x.ragged()?;
    let tokens = x.data().reshape([x.len(), x.lengths().longest(), x.data().size(1)?])?;
    Tensor::concat(&[tokens.at(1, 0)?, tokens.slice(1, 1..)?.mean(1)?], 1).map(Value::from)
}
