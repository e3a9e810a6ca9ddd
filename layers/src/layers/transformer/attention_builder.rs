//! The options of multi-head attention.

use std::borrow::Cow;

use super::attention::{MultiHeadAttention, SETTINGS};
use crate::{Attr, Model, linear};

/// Attention with `heads` heads, between the linear children `query`, `key` and `value` and the child `output`.
///
/// It takes an array `[…, time, width]` or any batch of sequences, and keeps its keys and values in a
/// [`Cache`](crate::Cache) if it is given one. From the [`Context`](crate::Context) it reads:
///
/// - `positions`, for [rotary](AttentionBuilder::rotary) positions other than each step's number;
/// - `mask`, which is `[…, keys]` or `[…, queries, keys]` with the array's leading axes, and false for hidden keys;
/// - `memory`, in place of both, if it is [cross](AttentionBuilder::cross) attention.
pub fn multi_head_attention(width: impl Into<Option<usize>>, heads: usize) -> AttentionBuilder {
    let width = width.into();
    let model = Model::built_in("multi_head_attention", MultiHeadAttention, SETTINGS);
    let mut model = model.with_dim("nI", width).with_dim("nO", width).with_attr("heads", heads);
    for name in ["key_heads", "head_width", "window", "rotary_base"] {
        model = model.with_attr(name, Attr::None);
    }
    let model = model.with_attr("causal", false).with_attr("cross", false).with_attr("dropout_rate", 0.0);
    AttentionBuilder { model, bias: true }
}

/// [`multi_head_attention`] with options still to choose. Combinators take it as it is; [`build`](Self::build) gives
/// the model.
#[derive(Clone, Debug)]
#[must_use]
pub struct AttentionBuilder {
    model: Model,
    bias: bool,
}

impl AttentionBuilder {
    /// Has fewer heads of keys and values, each of which serves a group of the queries' heads.
    pub fn key_heads(self, heads: impl Into<Option<usize>>) -> Self {
        self.with_attr("key_heads", heads.into())
    }

    /// The width of each head. By default the heads share out the layer's width.
    pub fn head_width(self, width: impl Into<Option<usize>>) -> Self {
        self.with_attr("head_width", width.into())
    }

    /// Whether the four linear maps have a bias, as they do by default.
    pub fn bias(self, bias: bool) -> Self {
        Self { bias, ..self }
    }

    /// Hides the later steps from each step.
    pub fn causal(self, causal: bool) -> Self {
        self.with_attr("causal", causal)
    }

    /// Hides the steps that are more than `distance` away.
    pub fn window(self, distance: impl Into<Option<usize>>) -> Self {
        self.with_attr("window", distance.into())
    }

    /// Gives queries and keys [rotary](crate::Tensor::rotary) positions. The usual `base` is 10,000.
    pub fn rotary(self, base: impl Into<Option<f64>>) -> Self {
        self.with_attr("rotary_base", base.into())
    }

    /// In training, drops this share of the attention weights.
    pub fn dropout(self, rate: f64) -> Self {
        self.with_attr("dropout_rate", rate)
    }

    /// Takes keys and values from the context's `memory`, which has a sequence for each of the input's.
    ///
    /// Its width is the dimension `nM`. By default that is the width of the sample's memory, or else the layer's own.
    pub fn cross(self, memory_width: impl Into<Option<usize>>) -> Self {
        Self { model: self.model.with_dim("nM", memory_width), ..self }.with_attr("cross", true)
    }

    /// The layer.
    pub fn build(self) -> Model {
        self.model
            .with_children(["query", "key", "value", "output"].map(|name| linear(None).bias(self.bias).named(name)))
    }

    /// [Builds](Self::build) the layer, and [names](Model::named) it.
    pub fn named(self, name: impl Into<Cow<'static, str>>) -> Model {
        self.build().named(name)
    }

    fn with_attr(self, name: &'static str, value: impl Into<Attr>) -> Self {
        Self { model: self.model.with_attr(name, value), ..self }
    }
}

impl From<AttentionBuilder> for Model {
    fn from(builder: AttentionBuilder) -> Self {
        builder.build()
    }
}
