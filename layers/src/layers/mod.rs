//! The layers that compute something themselves.

pub(crate) mod activation;
mod builder;
mod cauchy_similarity;
pub(crate) mod containers;
pub(crate) mod dense;
pub(crate) mod dropout;
pub(crate) mod embed;
pub(crate) mod expand_window;
pub(crate) mod layer_norm;
pub(crate) mod lstm;
pub(crate) mod maxout;
mod multi_softmax;
mod parametric_attention;
mod reduce;
pub(crate) mod remap_ids;
mod rms_norm;
pub(crate) mod softmax;
mod sparse_linear;
pub(crate) mod spatial;
mod strings2arrays;
pub(crate) mod torch_lstm;
mod transformer;

use sinew_ops_core::Tensor;

pub use self::activation::{activation, logistic, sigmoid_activation};
pub use self::builder::DenseBuilder;
pub use self::cauchy_similarity::cauchy_similarity;
pub use self::containers::{list2array, list2padded, list2ragged, padded2list, ragged2list};
pub use self::dense::{
    clipped_linear, dense, dish, gelu, hard_sigmoid, hard_swish, hard_swish_mobilenet, hard_tanh, linear, mish, relu,
    relu_k, sigmoid, swish,
};
pub use self::dropout::dropout;
pub use self::embed::{EmbedBuilder, embed, hash_embed, take_column};
pub use self::expand_window::expand_window;
pub use self::layer_norm::{layer_norm, layer_norm_with};
pub use self::lstm::{LstmBuilder, lstm};
pub use self::maxout::maxout;
pub use self::multi_softmax::multi_softmax;
pub use self::parametric_attention::{parametric_attention, parametric_attention_with};
pub use self::reduce::{reduce_first, reduce_last, reduce_max, reduce_mean, reduce_sum};
pub use self::remap_ids::{premap_ids, remap_ids, remap_ids_v1};
pub use self::rms_norm::{rms_norm, rms_norm_with};
pub use self::softmax::{SoftmaxBuilder, softmax, softmax_activation};
pub use self::sparse_linear::{sparse_linear, sparse_linear_v1};
pub use self::spatial::batch_norm::{batch_norm, batch_norm_with};
pub use self::spatial::{
    ConvBuilder, ResNet, adaptive_avg_pool2d, avg_pool2d, conv_transpose2d, conv1d, conv2d, flatten, max_pool2d,
    reshape,
};
pub use self::strings2arrays::strings2arrays;
pub use self::torch_lstm::torch_lstm;
pub use self::transformer::{AttentionBuilder, BlockBuilder, gated_mlp, multi_head_attention, transformer_block};
use crate::setting::Setting;
use crate::{Error, Model, Pass, Result};

const DROPOUT_RATE: Setting = Setting::of::<Option<f64>>("dropout_rate").or(|| 0.0.into());

/// An error unless the last axis of `x` is the layer's `nI`.
fn expect_input_width<'a>(x: &'a Tensor, pass: &Pass) -> Result<&'a Tensor> {
    match pass.model().maybe_dim("nI") {
        Some(width) if x.shape().last() != Some(&width) => {
            Err(Error::invalid(format!("expected an input {width} wide, got shape {:?}", x.shape())))
        }
        _ => Ok(x),
    }
}

fn dropout_rate(model: &Model) -> Result<f64> {
    match model.attr("dropout_rate")? {
        rate @ 0.0..=1.0 => Ok(rate),
        rate => Err(Error::argument(model.name(), "dropout", "a rate from 0 to 1", rate)),
    }
}

/// What a normalization adds to the variance.
fn eps(model: &Model) -> Result<f64> {
    match model.attr::<f64>("eps")? {
        eps if eps >= 0.0 && eps.is_finite() => Ok(eps),
        eps => Err(Error::argument(model.name(), "eps", "a finite number that isn't negative", eps)),
    }
}

/// An error if a dimension is set to 0.
fn expect_positive(model: &Model, dim: &str) -> Result<()> {
    if model.maybe_dim(dim) == Some(0) { Err(Error::argument(model.name(), dim, "at least 1", 0)) } else { Ok(()) }
}
