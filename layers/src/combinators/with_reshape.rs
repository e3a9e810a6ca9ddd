//! A layer for matrices, over an array with more axes.

use super::{init_wrapped, sample};
use crate::{Init, Layer, Model, Pass, Result, Value};

struct WithReshape;

fn as_matrix(x: &Value) -> Result<Value> {
    x.map_array(|array| if array.rank() < 2 { Err(x.mismatch("at least two axes")) } else { array.flatten(0, -2) })
}

impl Layer for WithReshape {
    fn forward(&self, x: &Value, pass: &Pass) -> Result<Value> {
        let (y, x) = (pass.child(0)?.forward(&as_matrix(x)?)?, x.array()?);
        y.map_array(|y| y.reshape([&x.shape()[..x.rank() - 1], y.shape().get(1..).unwrap_or_default()].concat()))
    }

    fn init(&self, model: &mut Model, init: &mut Init) -> Result<()> {
        init_wrapped(model, init, sample(init, as_matrix)?, init.y_for(model.child(0)?))
    }

    fn output_child(&self, _: &Model) -> Option<usize> {
        Some(0)
    }
}

/// Merges all axes but the last into the rows of a matrix for a layer, and splits them again in its output.
pub fn with_reshape(layer: impl Into<Model>) -> Model {
    Model::new("with_reshape", WithReshape).with_dim("nO", None).with_dim("nI", None).with_child(layer)
}
