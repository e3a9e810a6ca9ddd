//! Dropout.

use super::{DROPOUT_RATE, dropout_rate};
use crate::setting::Setting;
use crate::{Layer, Model, Pass, Result, Value};

const SETTINGS: &[Setting] = &[DROPOUT_RATE, Setting::of::<bool>("is_enabled")];

/// The layer that [`dropout`] makes. It has the attributes `dropout_rate` and `is_enabled`.
#[derive(Debug)]
#[non_exhaustive]
pub struct Dropout;

impl Layer for Dropout {
    fn forward(&self, x: &Value, pass: &Pass) -> Result<Value> {
        let rate = if pass.is_training() && pass.attr("is_enabled")? { dropout_rate(pass.model())? } else { 0.0 };
        if rate == 0.0 {
            return Ok(x.clone());
        }
        x.clone().dequantized()?.map(|x| pass.dropout(x, rate))
    }

    fn check(&self, model: &Model) -> Result<()> {
        dropout_rate(model).map(drop)
    }

    fn takes_quantized(&self) -> bool {
        true
    }
}

/// In training, zeroes each element with probability `rate` and scales up the rest. It takes any container.
pub fn dropout(rate: f64) -> Model {
    Model::built_in("dropout", Dropout, SETTINGS).with_attr("dropout_rate", rate).with_attr("is_enabled", true)
}
