//! A skip connection.

use super::{init_wrapped, width_wrapper};
use crate::{Init, Layer, Model, Pass, Result, Value};

/// The layer that [`residual`] makes.
#[derive(Debug)]
#[non_exhaustive]
pub struct Residual;

impl Layer for Residual {
    fn forward(&self, x: &Value, pass: &Pass) -> Result<Value> {
        pass.run_steps(x)
    }

    fn init(&self, model: &mut Model, init: &mut Init) -> Result<()> {
        let y = init.x().or(init.y()).filter(|_| model.children[0].needs_output_width());
        init_wrapped(model, init, init.x(), y)
    }

    fn keeps_width(&self, _: &Model) -> bool {
        true
    }
}

/// `x + layer(x)`, for any container. The layer must keep the shape, so an unset `nO` is the width of the input.
pub fn residual(layer: impl Into<Model>) -> Model {
    width_wrapper("residual", Residual, layer.into())
}
