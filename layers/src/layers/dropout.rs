//! Dropout.

use super::dropout_rate;
use crate::{Layer, Model, Pass, Result, Value};

/// The layer that [`dropout`] makes. It has the attributes `dropout_rate` and `is_enabled`.
#[derive(Debug)]
#[non_exhaustive]
pub struct Dropout;

impl Layer for Dropout {
    fn forward(&self, x: &Value, pass: &Pass) -> Result<Value> {
        let rate = if pass.is_training() && pass.attr("is_enabled")? { dropout_rate(pass.model())? } else { 0.0 };
        x.map(|x| pass.dropout(x, rate))
    }

    fn check(&self, model: &Model) -> Result<()> {
        dropout_rate(model).map(drop)
    }
}

/// In training, zeroes each element with probability `rate` and scales up the rest. It takes any container.
pub fn dropout(rate: f64) -> Model {
    Model::new("dropout", Dropout).with_attr("dropout_rate", rate).with_attr("is_enabled", true)
}
