//! A linear map, with the activation or the residual that follows it.

use sinew_registry::layers::{Activation, Epilogue};
use sinew_registry::prelude::*;
use sinew_registry::quant::{dynamic_linear, dynamic_weight};

use super::small_weights;

/// `dropout(activation(x · Wᵀ + b))`, of an array or a ragged batch. Given a pair, it adds the second to that.
#[derive(Clone, Copy)]
pub(crate) struct Linear {
    inputs: usize,
    outputs: usize,
    has_bias: bool,
    activation: Activation,
    dropout: f64,
    /// Whether `W` is int8, with a `scale` for each output.
    is_quantized: bool,
}

impl Linear {
    pub(crate) fn new(inputs: usize, outputs: usize) -> Self {
        Self { inputs, outputs, has_bias: true, activation: Activation::Identity, dropout: 0.0, is_quantized: false }
    }

    pub(crate) fn bias(self, has_bias: bool) -> Self {
        Self { has_bias, ..self }
    }

    pub(crate) fn activation(self, activation: Activation) -> Self {
        Self { activation, ..self }
    }

    pub(crate) fn dropout(self, dropout: f64) -> Self {
        Self { dropout, ..self }
    }

    pub(crate) fn build(self) -> Model {
        let mut model = Model::new("linear", self).with_dim("nO", self.outputs).with_dim("nI", self.inputs);
        model = match self.is_quantized {
            true => {
                model.with_state("W", ["nO", "nI"], small_weights()).with_state("scale", ["nO"], Initializer::zeros())
            }
            false => model.with_param("W", ["nO", "nI"], small_weights()),
        };
        if self.has_bias {
            model = model.with_param("b", ["nO"], Initializer::zeros());
        }
        if self.dropout != 0.0 {
            model = model.with_attr("dropout_rate", self.dropout);
        }
        model
    }

    /// The int8 form of `float`, if that is a linear map in floats.
    pub(crate) fn quantized(float: &Model) -> Result<Option<Model>> {
        let Some(&layer) = float.downcast::<Self>().filter(|layer| !layer.is_quantized) else { return Ok(None) };
        let mut model = Self { is_quantized: true, ..layer }.build();
        model.to_device(float.device())?;
        let [weight, scale] = dynamic_weight(float.param("W")?)?;
        model.set_param("W", weight)?;
        model.set_param("scale", scale.cast(float.param("W")?.dtype())?)?;
        if layer.has_bias {
            model.set_param("b", float.param("b")?.clone())?;
        }
        if layer.dropout != 0.0 {
            model.set_attr("dropout_rate", float.attr::<f64>("dropout_rate")?)?;
        }
        if float.is_frozen() {
            model.freeze();
        }
        Ok(Some(model))
    }

    fn compute(&self, x: &Tensor, residual: Option<&Tensor>, pass: &Pass) -> Result<Tensor> {
        let bias = if self.has_bias { Some(pass.param("b")?) } else { None };
        let weight = pass.param("W")?;
        let multiply = if self.is_quantized { dynamic_linear } else { Tensor::linear_with };
        let epilogue = Epilogue::new().scale(pass.maybe_param("scale")?).bias(bias).activation(self.activation);
        let rate = if self.dropout != 0.0 && pass.is_training() { pass.attr("dropout_rate")? } else { 0.0 };
        // An epilogue adds its residual before the activation.
        if rate == 0.0 && self.activation == Activation::Identity {
            return multiply(x, weight, epilogue.residual(residual));
        }
        let y = pass.dropout(&multiply(x, weight, epilogue)?, rate)?;
        match residual {
            Some(residual) => y.add(residual),
            None => Ok(y),
        }
    }
}

impl Layer for Linear {
    fn forward(&self, x: &Value, pass: &Pass) -> Result<Value> {
        if let Value::Tuple(_) = x {
            let [x, residual] = x.tuple()?;
            return self.compute(x.array()?, Some(residual.array()?), pass).map(Value::from);
        }
        x.map(|x| self.compute(x, None, pass))
    }
}
