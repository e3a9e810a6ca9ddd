//! Layer normalization.

use super::expect_input_width;
use crate::{Init, Initializer, Layer, Model, Pass, Result, Value};

/// Thinc's, and so that of every model it trained.
const EPSILON: f64 = 1e-8;

struct LayerNorm;

impl Layer for LayerNorm {
    fn forward(&self, x: &Value, pass: &Pass) -> Result<Value> {
        let (gain, bias) = (pass.param("G")?, pass.param("b")?);
        x.map_array(|x| expect_input_width(x, pass)?.layer_norm(gain.shape(), Some(gain), Some(bias), EPSILON))
    }

    fn init(&self, model: &mut Model, init: &mut Init) -> Result<()> {
        model.infer_dim("nI", init.input_width().or(model.maybe_dim("nI")).or(init.output_width()?))?;
        model.set_dim("nO", model.dim("nI")?)
    }
}

/// Gives each row mean 0 and variance 1, and then a learned gain and bias for each column: `G` and `b`.
pub fn layer_norm(width: impl Into<Option<usize>>) -> Model {
    let width = width.into();
    let model = Model::new("layer_norm", LayerNorm).with_dim("nI", width).with_dim("nO", width);
    model.with_param("G", ["nI"], Initializer::constant(1.0)).with_param("b", ["nI"], Initializer::zeros())
}
