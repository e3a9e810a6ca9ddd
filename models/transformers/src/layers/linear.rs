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
        let [weight, scale] = dynamic_weight(float.param("W")?)?;
        let mut model = Self { is_quantized: true, ..layer }.in_place_of(float)?;
        model.set_param("W", weight)?;
        model.set_param("scale", scale.cast(float.param("W")?.dtype())?)?;
        Ok(Some(model))
    }

    /// This layer with all that `other` has beside its weight.
    fn in_place_of(self, other: &Model) -> Result<Model> {
        let mut model = self.build();
        model.to_device(other.device())?;
        if other.is_frozen() {
            model.freeze();
        }
        if self.has_bias {
            model.set_param("b", other.param("b")?.clone())?;
            if other.is_param_frozen("b")? {
                model.freeze_param("b")?;
            }
        }
        if self.dropout != 0.0 {
            model.set_attr("dropout_rate", other.attr::<f64>("dropout_rate")?)?;
        }
        Ok(model.with_adapter_of(other))
    }

    fn compute(&self, x: &Tensor, residual: Option<&Tensor>, pass: &Pass) -> Result<Tensor> {
        let rate = if self.dropout != 0.0 && pass.is_training() { pass.attr("dropout_rate")? } else { 0.0 };
        // An epilogue adds its residual before the activation.
        if rate == 0.0 && self.activation == Activation::Identity {
            return self.multiply(x, residual, pass);
        }
        let y = pass.dropout(&self.multiply(x, None, pass)?, rate)?;
        match residual {
            Some(residual) => y.add(residual),
            None => Ok(y),
        }
    }

    /// `activation(x · Wᵀ + b + residual)`, in one kernel.
    fn multiply(&self, x: &Tensor, residual: Option<&Tensor>, pass: &Pass) -> Result<Tensor> {
        let residual = pass.adapter_output(x, residual)?;
        let epilogue = Epilogue::new().scale(pass.maybe_param("scale")?).bias(pass.maybe_param("b")?);
        let multiply = if self.is_quantized { dynamic_linear } else { Tensor::linear_with };
        multiply(x, pass.param("W")?, epilogue.residual(&residual).activation(self.activation))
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

    fn takes_adapter(&self) -> bool {
        true
    }

    fn dequantized(&self, model: &Model) -> Result<Model> {
        if !self.is_quantized {
            return Ok(model.clone());
        }
        let scale = model.param("scale")?;
        let mut float = Self { is_quantized: false, ..*self }.in_place_of(model)?;
        float.set_param("W", model.param("W")?.cast(scale.dtype())?.mul(&scale.unsqueeze(1)?)?)?;
        Ok(float)
    }
}
