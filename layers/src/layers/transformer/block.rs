//! Attention and a feed-forward layer, each with a skip connection and a normalization.

use std::borrow::Cow;

use sinew_ops_core::Tensor;

use super::{infer_width, map_steps, run};
use crate::layers::{DROPOUT_RATE, dropout_rate};
use crate::setting::Setting;
use crate::{Init, Initializer, Layer, Model, Pass, Result, Value, layer_norm_with};

const SETTINGS: &[Setting] = &[Setting::of::<bool>("pre_norm"), DROPOUT_RATE];

/// The names of each sublayer and of its normalization, in the order in which they run.
const ATTENTION: [&str; 2] = ["attention", "attention_norm"];
const CROSS_ATTENTION: [&str; 2] = ["cross_attention", "cross_attention_norm"];
const MLP: [&str; 2] = ["mlp", "mlp_norm"];

struct Block {
    has_cross_attention: bool,
}

impl Layer for Block {
    fn forward(&self, x: &Value, pass: &Pass) -> Result<Value> {
        map_steps(x, pass, |x, pass| {
            let mut x = sublayer(pass, ATTENTION, x)?;
            if self.has_cross_attention {
                x = sublayer(pass, CROSS_ATTENTION, &x)?;
            }
            sublayer(pass, MLP, &x)
        })
    }

    fn init(&self, model: &mut Model, init: &mut Init) -> Result<()> {
        let known = model.children().iter().find_map(|child| child.maybe_dim("nI"));
        model.infer_dim("nI", known)?;
        let width = infer_width(model, init)?;
        // Only the width of the sample matters, and the children get theirs even if the block has none.
        let sample = Value::from(init.draw(&Initializer::zeros(), &[1, width])?);
        for index in 0..model.children().len() {
            let y = Some(sample.clone()).filter(|_| model.children()[index].needs_output_width());
            init.child(model, index, Some(sample.clone()), y)?;
        }
        Ok(())
    }

    fn check(&self, model: &Model) -> Result<()> {
        dropout_rate(model).map(drop)
    }

    fn keeps_width(&self, _: &Model) -> bool {
        true
    }
}

fn sublayer(pass: &Pass, [layer, norm]: [&str; 2], x: &Tensor) -> Result<Tensor> {
    let added_to_x = |y: Tensor| {
        y.meta().expect_like(pass.name(), layer, x.meta())?;
        x.add(&pass.dropout(&y, dropout_rate(pass.model())?)?)
    };
    if pass.attr("pre_norm")? {
        added_to_x(run(pass, [norm, layer], x)?)
    } else {
        run(pass, [norm], &added_to_x(run(pass, [layer], x)?)?)
    }
}

/// `x + attention(norm(x))`, and then the same with `mlp`. Both must keep the width.
///
/// It takes what [`multi_head_attention`](crate::multi_head_attention) takes. The children are `attention`, `mlp`,
/// `attention_norm` and `mlp_norm`.
pub fn transformer_block(attention: impl Into<Model>, mlp: impl Into<Model>) -> BlockBuilder {
    let (attention, mlp, norm) = (attention.into(), mlp.into(), layer_norm_with(None, 1e-5));
    BlockBuilder { attention, cross_attention: None, mlp, norm, pre_norm: true, dropout: 0.0 }
}

/// A [`transformer_block`] with options still to choose. Combinators take it as it is; [`build`](Self::build) gives the
/// model.
#[derive(Clone, Debug)]
#[must_use]
pub struct BlockBuilder {
    attention: Model,
    cross_attention: Option<Model>,
    mlp: Model,
    norm: Model,
    pre_norm: bool,
    dropout: f64,
}

impl BlockBuilder {
    /// The layer of which each normalization is a copy. The default is a layer norm with an `eps` of 1e-5.
    pub fn norm(self, norm: impl Into<Model>) -> Self {
        Self { norm: norm.into(), ..self }
    }

    /// Whether a normalization comes before its sublayer, as it does by default, or after the sum, as in BERT.
    pub fn pre_norm(self, pre_norm: bool) -> Self {
        Self { pre_norm, ..self }
    }

    /// Adds `cross_attention` and `cross_attention_norm` after the attention, as in a decoder.
    pub fn cross_attention(self, layer: impl Into<Model>) -> Self {
        Self { cross_attention: Some(layer.into()), ..self }
    }

    /// In training, drops this share of each sublayer's output.
    pub fn dropout(self, rate: f64) -> Self {
        Self { dropout: rate, ..self }
    }

    /// The block.
    pub fn build(self) -> Model {
        let block = Block { has_cross_attention: self.cross_attention.is_some() };
        let model = Model::built_in("transformer_block", block, SETTINGS).with_dim("nI", None).with_dim("nO", None);
        let mut model = model.with_attr("pre_norm", self.pre_norm).with_attr("dropout_rate", self.dropout);
        let sublayers =
            [(ATTENTION, Some(self.attention)), (CROSS_ATTENTION, self.cross_attention), (MLP, Some(self.mlp))];
        for ([name, norm_name], layer) in sublayers {
            if let Some(layer) = layer {
                let mut norm = self.norm.clone();
                norm.reset();
                model = model.with_children([layer.named(name), norm.named(norm_name)]);
            }
        }
        model
    }

    /// [Builds](Self::build) the block, and [names](Model::named) it.
    pub fn named(self, name: impl Into<Cow<'static, str>>) -> Model {
        self.build().named(name)
    }
}

impl From<BlockBuilder> for Model {
    fn from(builder: BlockBuilder) -> Self {
        builder.build()
    }
}
