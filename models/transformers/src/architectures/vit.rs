//! ViT: pre-norm blocks over an image's patches, which follow a class token.

use sinew_registry::layers::{Activation, chain, reduce_first};
use sinew_registry::ops::spatial::ConvOptions;
use sinew_registry::prelude::*;
use sinew_registry::vision::{Interpolation, Resize, interpolate};

use super::{Architecture, Input, MAX_LAYERS, Network, Top, heads};
use crate::folder::Settings;
use crate::layers::{Attention, Linear, Parts, assemble, layer_norm, small_weights};

pub(super) const VIT: Architecture =
    Architecture { model_type: "vit", class: "ViT", prefix: "vit", unused: &["pooler."], input: Input::Image, build };

/// What ViT and DINOv2 have in common.
pub(super) struct Vit {
    pub(super) width: usize,
    pub(super) layers: usize,
    pub(super) activation: Activation,
    pub(super) eps: f64,
    pub(super) dropout: f64,
    patch: usize,
    /// The patches along each side of the images that the positions were learnt for.
    grid: usize,
    has_qkv_bias: bool,
    pub(super) attention: Attention,
}

fn build(config: &Settings, top: Top) -> Result<Network> {
    let vit = Vit::read(config, 16, 1e-12)?;
    let hidden = config.size("intermediate_size", 3072)?;
    // A classifier reads only the class token, so its last block computes no other's output.
    let keeps_first = |number: usize| number == vit.layers && matches!(top, Top::Classes(_));
    let base = vit.base(|number| block(&vit, hidden, vit.attention.first_only(keeps_first(number))));
    vit.network(top, base, "vit", (reduce_first(), vit.width))
}

fn block(vit: &Vit, hidden: usize, attention: Attention) -> Model {
    let parts = [
        ("layernorm_before", vit.norm()),
        ("attention", vit.attention_layer(attention)),
        ("layernorm_after", vit.norm()),
        ("intermediate.dense", Linear::new(vit.width, hidden).activation(vit.activation).build()),
        ("output.dense", Linear::new(hidden, vit.width).dropout(vit.dropout).build()),
    ];
    assemble("block", parts, move |x, pass| {
        let mixed = pass.run(["layernorm_before", "attention"], x)?;
        mixed.add(&attention.attending(x.ragged()?)?.into())?.map(|x| {
            let hidden = pass.call("intermediate.dense", &pass.call("layernorm_after", x)?)?;
            pass.call_adding("output.dense", &hidden, x)
        })
    })
}

impl Vit {
    pub(super) fn read(config: &Settings, default_patch: usize, default_eps: f64) -> Result<Self> {
        config.expect("num_channels", 3)?;
        let width = config.size("hidden_size", 768)?;
        let patch = config.size("patch_size", default_patch)?;
        let attention_dropout = config.get_or("attention_probs_dropout_prob", 0.0)?;
        Ok(Self {
            width,
            layers: config.size_up_to("num_hidden_layers", 12, MAX_LAYERS)?,
            activation: config.activation("hidden_act")?,
            eps: config.get_or("layer_norm_eps", default_eps)?,
            dropout: config.get_or("hidden_dropout_prob", 0.0)?,
            patch,
            grid: config.size_up_to("image_size", 224, 1 << 14)? / patch,
            has_qkv_bias: config.get_or("qkv_bias", true)?,
            attention: Attention::new(heads(config, "num_attention_heads", width)?, attention_dropout),
        })
    }

    /// `block` is given numbers from 1 on.
    pub(super) fn base(&self, block: impl Fn(usize) -> Model) -> Model {
        let blocks = chain(Vec::from_iter((1..=self.layers).map(block)));
        let encoder = chain(vec![blocks.named("layer")]);
        chain((self.embeddings().named("embeddings"), encoder.named("encoder"), self.norm().named("layernorm")))
    }

    /// A classifier reads the `features`, which have the width that is given with them.
    pub(super) fn network(
        &self,
        top: Top,
        base: Model,
        name: &'static str,
        features: (Model, usize),
    ) -> Result<Network> {
        let (features, width) = features;
        let model = match top {
            Top::None => chain((base.named(name), reduce_first())),
            Top::Classes(count) => {
                chain((base.named(name), features, Linear::new(width, count).build().named("classifier")))
            }
            Top::TokenClasses(_) => return Err(Error::invalid("a model of images has no tokens to classify")),
        };
        Ok(Network { model, width: self.width, max_tokens: usize::MAX })
    }

    pub(super) fn norm(&self) -> Model {
        layer_norm(self.width, self.eps, true)
    }

    pub(super) fn attention_layer(&self, attention: Attention) -> Model {
        let square = Linear::new(self.width, self.width);
        let inputs = ["attention.query", "attention.key", "attention.value"];
        let parts = inputs.map(|name| (name, square.bias(self.has_qkv_bias).build()));
        let output = ("output.dense", square.dropout(self.dropout).build());
        assemble("attention", parts.into_iter().chain([output]), move |x, pass| {
            pass.part("output.dense")?.forward(&attention.project_and_apply(inputs, x.ragged()?, pass)?.into())
        })
    }

    /// From `[images, 3, height, width]` to a sequence for each image.
    fn embeddings(&self) -> Model {
        let Self { width, grid, dropout, .. } = *self;
        let embeddings =
            assemble("embeddings", [("patch_embeddings.projection", self.projection())], move |x, pass| {
                let patches = pass.call("patch_embeddings.projection", x.array()?)?;
                let [images, rows, columns] = [patches.size(0)?, patches.size(2)?, patches.size(3)?];
                let class = pass.param("cls_token")?.broadcast_to([images, 1, width])?;
                let tokens = Tensor::concat(&[class, patches.permute([0, 2, 3, 1])?.flatten(1, 2)?], 1)?;
                let tokens = tokens.add(&resized(pass.param("position_embeddings")?, grid, [rows, columns])?)?;
                Ragged::new(pass.dropout(&tokens.flatten(0, 1)?, dropout)?, vec![1 + rows * columns; images])
                    .map(Value::from)
            });
        let sized = embeddings.with_dim("one", 1).with_dim("positions", 1 + grid * grid).with_dim("width", width);
        let with_class = sized.with_param("cls_token", ["one", "one", "width"], small_weights());
        with_class.with_param("position_embeddings", ["one", "positions", "width"], small_weights())
    }

    fn projection(&self) -> Model {
        let options = ConvOptions::default().stride(self.patch);
        let forward =
            move |x: &Value, pass: &Pass| x.map_array(|x| x.conv2d(pass.param("W")?, Some(pass.param("b")?), options));
        let model = Model::from_fn("patches", forward).with_dim("nO", self.width);
        let model = model.with_dim("channels", 3).with_dim("patch", self.patch);
        let model = model.with_param("W", ["nO", "channels", "patch", "patch"], small_weights());
        model.with_param("b", ["nO"], Initializer::zeros())
    }
}

/// The table of positions for another number of patches than it was learnt for.
fn resized(table: &Tensor, grid: usize, size: [usize; 2]) -> Result<Tensor> {
    if size == [grid, grid] {
        return Ok(table.clone());
    }
    let square = table.narrow(1, 1, grid * grid)?.reshape([1, grid, grid, table.size(2)?])?.permute([0, 3, 1, 2])?;
    let patches = interpolate(&square, &Resize::size(size).mode(Interpolation::Bicubic))?;
    Tensor::concat(&[table.narrow(1, 0, 1)?, patches.permute([0, 2, 3, 1])?.flatten(1, 2)?], 1)
}
