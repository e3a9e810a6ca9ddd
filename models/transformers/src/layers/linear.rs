//! A linear map, with the activation or the residual that follows it.

use sinew_registry::layers::{Activation, Epilogue};
use sinew_registry::prelude::*;

use super::small_weights;

/// `dropout(activation(x · Wᵀ + b))`, of an array or a ragged batch. Given a pair, it adds the second to that.
#[derive(Clone, Copy)]
pub(crate) struct Linear {
    inputs: usize,
    outputs: usize,
    has_bias: bool,
    activation: Activation,
    dropout: f64,
}

impl Linear {
    pub(crate) fn new(inputs: usize, outputs: usize) -> Self {
        Self { inputs, outputs, has_bias: true, activation: Activation::Identity, dropout: 0.0 }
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
        model = model.with_param("W", ["nO", "nI"], small_weights());
        if self.has_bias {
            model = model.with_param("b", ["nO"], Initializer::zeros());
        }
        if self.dropout != 0.0 {
            model = model.with_attr("dropout_rate", self.dropout);
        }
        model
    }

    fn compute(&self, x: &Tensor, residual: Option<&Tensor>, pass: &Pass) -> Result<Tensor> {
        let bias = if self.has_bias { Some(pass.param("b")?) } else { None };
        let weight = pass.param("W")?;
        let epilogue = Epilogue::new().bias(bias).activation(self.activation);
        let rate = if self.dropout != 0.0 && pass.is_training() { pass.attr("dropout_rate")? } else { 0.0 };
        // An epilogue adds its residual before the activation.
        if rate == 0.0 && self.activation == Activation::Identity {
            return x.linear_with(weight, epilogue.residual(residual));
        }
        let y = pass.dropout(&x.linear_with(weight, epilogue)?, rate)?;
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
