//! The layers that have an int8 form: a product with a weight, and what they do with its result.

use sinew_layers::kinds::{Conv, Dense, Maxout, Softmax};
use sinew_layers::{self as layers, Model, Pass};
use sinew_ops_core::{Result, Tensor};

use crate::Activation;

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Affine {
    Dense(layers::Activation),
    Softmax,
    Maxout,
    Conv(Conv),
}

impl Affine {
    pub(super) fn of(layer: &Model) -> Option<Self> {
        // The int8 layers have no place for an adapter, so its layer stays in floats.
        if layer.has_adapter() {
            return None;
        }
        let dense = layer.downcast::<Dense>().and_then(|dense| dense.activation(layer).ok()).map(Self::Dense);
        let conv = layer.downcast::<Conv>().filter(|conv| matches!(conv, Conv::Image | Conv::Sequence));
        let softmax = layer.downcast::<Softmax>().map(|_| Self::Softmax);
        dense.or(conv.copied().map(Self::Conv)).or(softmax).or(layer.downcast::<Maxout>().map(|_| Self::Maxout))
    }

    /// All that the layer does after its product, if an int8 kernel can do that.
    pub(super) fn activation(self) -> Option<Activation> {
        match self {
            Self::Dense(activation) => Activation::of(activation),
            Self::Conv(_) => Some(Activation::Identity),
            Self::Softmax | Self::Maxout => None,
        }
    }

    /// What the layer makes of its product in floats. A maxout's pieces are each a stretch of the last axis.
    pub(super) fn finish(self, y: Tensor, pass: &Pass) -> Result<Tensor> {
        match self {
            Self::Dense(activation) if !pass.wants_logits() => activation.apply(&y),
            Self::Dense(_) | Self::Conv(_) => Ok(y),
            Self::Softmax => Softmax::finish(y, pass),
            Self::Maxout => {
                let pieces = y.split_evenly(pass.dim("nP")?, -1)?;
                pieces[1..].iter().try_fold(pieces[0].clone(), |largest, piece| largest.maximum(piece))
            }
        }
    }

    /// A weight or a bias with one output channel for each position of its first axis.
    pub(super) fn by_channel(self, parameter: &Tensor) -> Result<Tensor> {
        if self == Self::Maxout { parameter.transpose(0, 1)?.flatten(0, 1) } else { Ok(parameter.clone()) }
    }
}

pub(super) fn has_bias(layer: &Model) -> bool {
    layer.param_names().any(|name| name == "b")
}

/// `model` with the dimensions of `like`.
pub(super) fn with_dims_of(model: Model, like: &Model) -> Model {
    like.dims().fold(model, |model, (name, value)| model.with_dim(name.to_owned(), value))
}

/// Puts `new` in the place of the layer at `path`, whose widths and device it has.
pub(super) fn substitute(model: &mut Model, path: &str, mut new: Model) -> Result<()> {
    let old = model.at_mut(path)?;
    new.to_device(old.device())?;
    if old.is_frozen() {
        new.freeze();
    }
    *old = new;
    Ok(())
}
