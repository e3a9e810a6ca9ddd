//! Layer normalization.

use super::{eps, expect_input_width, infer_width};
use crate::setting::Setting;
use crate::{Init, Initializer, Layer, Model, Pass, Result, Value};

/// Thinc's, and so that of every model it trained.
const DEFAULT_EPS: f64 = 1e-8;

const SETTINGS: &[Setting] = &[Setting::of::<f64>("eps").or(|| DEFAULT_EPS.into())];

pub(crate) struct LayerNorm;

impl Layer for LayerNorm {
    fn forward(&self, x: &Value, pass: &Pass) -> Result<Value> {
        let (gain, bias) = (pass.param("G")?, pass.param("b")?);
        let eps = eps(pass.model())?;
        x.map_array(|x| expect_input_width(x, pass)?.layer_norm(gain.shape(), Some(gain), Some(bias), eps))
    }

    fn init(&self, model: &mut Model, init: &mut Init) -> Result<()> {
        infer_width(model, init).map(drop)
    }

    fn check(&self, model: &Model) -> Result<()> {
        eps(model).map(drop)
    }

    fn keeps_width(&self, _: &Model) -> bool {
        true
    }
}

/// Gives each row mean 0 and variance 1, and then a learned gain and bias for each column: `G` and `b`. As in
/// Thinc, it adds 1e-8 to the variance; the attribute `eps` changes that.
pub fn layer_norm(width: impl Into<Option<usize>>) -> Model {
    let width = width.into();
    let model = Model::built_in("layer_norm", LayerNorm, SETTINGS).with_dim("nI", width).with_dim("nO", width);
    model.with_param("G", ["nI"], Initializer::constant(1.0)).with_param("b", ["nI"], Initializer::zeros())
}

/// A [`layer_norm`] that adds `eps` to the variance. PyTorch's is 1e-5.
pub fn layer_norm_with(width: impl Into<Option<usize>>, eps: f64) -> Model {
    layer_norm(width).with_attr("eps", eps)
}

/// The `eps` of `layer`, if it is a layer norm with another than Thinc's.
pub(crate) fn own_eps(layer: &Model) -> Option<f64> {
    layer.downcast::<LayerNorm>().and(layer.attr("eps").ok()).filter(|&eps| eps != DEFAULT_EPS)
}
