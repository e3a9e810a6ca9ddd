//! The options that dense layers share.

use std::borrow::Cow;

use crate::{Initializer, Model, chain, dropout, layer_norm, layer_norm_with};

/// A dense layer with options still to choose. Combinators take it as it is; [`build`](Self::build) gives the model.
#[derive(Clone, Debug)]
#[must_use]
pub struct DenseBuilder {
    model: Model,
    bias: bool,
    normalize: bool,
    eps: Option<f64>,
    dropout: Option<f64>,
}

impl DenseBuilder {
    /// `model` has `nO`, `nI`, and the parameters `W` and `b` in that order.
    pub(super) fn new(model: Model) -> Self {
        Self { model, bias: true, normalize: false, eps: None, dropout: None }
    }

    /// The width of the input, `nI`. By default it is inferred.
    pub fn inputs(self, width: impl Into<Option<usize>>) -> Self {
        Self { model: self.model.with_dim("nI", width), ..self }
    }

    /// How the weights `W` are drawn. `None` keeps the layer's default.
    pub fn init_weights(self, initializer: impl Into<Option<Initializer>>) -> Self {
        self.init_slot(0, initializer.into())
    }

    /// How the bias `b` is drawn. `None` keeps it zero.
    pub fn init_bias(self, initializer: impl Into<Option<Initializer>>) -> Self {
        self.init_slot(1, initializer.into())
    }

    /// Whether the layer has the bias `b`, as it does by default.
    pub fn bias(self, bias: bool) -> Self {
        Self { bias, ..self }
    }

    /// Follows the layer with a [`layer_norm`].
    pub fn normalize(self, normalize: bool) -> Self {
        Self { normalize, ..self }
    }

    /// Follows the layer with a [`layer_norm_with`] this `eps`.
    pub fn normalize_with(self, eps: f64) -> Self {
        Self { normalize: true, eps: Some(eps), ..self }
    }

    /// Follows the layer, and its normalization, with a [`dropout`].
    pub fn dropout(self, rate: impl Into<Option<f64>>) -> Self {
        Self { dropout: rate.into(), ..self }
    }

    /// The layer, in a chain with its normalization and dropout if it has them.
    pub fn build(self) -> Model {
        let (width, mut model) = (self.model.maybe_dim("nO"), self.model);
        if !self.bias {
            model.slots.remove(1);
        }
        if self.normalize {
            let norm = self.eps.map_or_else(|| layer_norm(width), |eps| layer_norm_with(width, eps));
            model = chain((model.inline(), norm.named("norm")));
        }
        match self.dropout {
            Some(rate) => chain((model.inline(), dropout(rate).named("dropout"))),
            None => model,
        }
    }

    /// [Builds](Self::build) the layer, and [names](Model::named) it.
    pub fn named(self, name: impl Into<Cow<'static, str>>) -> Model {
        self.build().named(name)
    }

    fn init_slot(mut self, index: usize, initializer: Option<Initializer>) -> Self {
        if let Some(initializer) = initializer {
            self.model.slots[index].initializer = initializer;
        }
        self
    }
}

impl From<DenseBuilder> for Model {
    fn from(builder: DenseBuilder) -> Self {
        builder.build()
    }
}
