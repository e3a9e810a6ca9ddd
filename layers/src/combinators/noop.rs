//! The layer that does nothing.

use crate::{Init, Layer, Layers, Model, Pass, Result, Value};

pub(crate) struct Noop;

impl Layer for Noop {
    fn forward(&self, x: &Value, _: &Pass) -> Result<Value> {
        Ok(x.clone())
    }

    fn init(&self, _: &mut Model, _: &mut Init) -> Result<()> {
        Ok(())
    }

    fn keeps_width(&self, _: &Model) -> bool {
        true
    }

    fn takes_quantized(&self) -> bool {
        true
    }
}

/// Returns its input.
pub fn noop() -> Model {
    Model::built_in("noop", Noop, &[])
}

/// A [`noop`] that holds layers without running or initializing them, to switch part of a model off.
pub fn noop_holding(layers: impl Layers) -> Model {
    layers.into_models().into_iter().fold(noop(), Model::with_child)
}
