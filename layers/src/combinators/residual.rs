//! A skip connection.

use super::{init_wrapped, width_wrapper};
use crate::{Following, Init, Layer, Model, Pass, Result, Value};

/// The layer that [`residual`] makes.
#[derive(Debug)]
#[non_exhaustive]
pub struct Residual;

impl Layer for Residual {
    fn forward(&self, x: &Value, pass: &Pass) -> Result<Value> {
        self.forward_fused(x, pass, &mut Following::default())
    }

    fn forward_fused(&self, x: &Value, pass: &Pass, following: &mut Following) -> Result<Value> {
        pass.child(0)?.forward_adding(x, Some(x), following)
    }

    fn init(&self, model: &mut Model, init: &mut Init) -> Result<()> {
        let y = init.x().or(init.y()).filter(|_| model.children[0].needs_output_width());
        init_wrapped(model, init, init.x(), y)
    }

    fn keeps_width(&self, _: &Model) -> bool {
        true
    }

    fn takes_quantized(&self) -> bool {
        true
    }
}

/// `x + layer(x)`, for any container. The layer must keep the shape, so an unset `nO` is the width of the input.
pub fn residual(layer: impl Into<Model>) -> Model {
    width_wrapper("residual", Residual, layer.into())
}
