//! A linear map, with the activation or the residual that follows it.

use sinew_registry::prelude::*;

use super::small_weights;
use crate::folder::Settings;

/// A function that a config can name.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Activation {
    Identity,
    Gelu,
    GeluTanh,
    Relu,
    Sigmoid,
    Silu,
    Tanh,
}

impl Activation {
    /// By its name in transformers. The default is GELU.
    pub(crate) fn read(config: &Settings, key: &str) -> Result<Self> {
        match &*config.get_or::<String>(key, "gelu")? {
            "gelu" | "gelu_python" => Ok(Self::Gelu),
            "gelu_new" | "gelu_pytorch_tanh" | "gelu_fast" => Ok(Self::GeluTanh),
            "relu" => Ok(Self::Relu),
            "silu" | "swish" => Ok(Self::Silu),
            "tanh" => Ok(Self::Tanh),
            _ => Err(config.unimplemented(key, "gelu, gelu_new, gelu_pytorch_tanh, relu, silu or tanh")),
        }
    }

    /// By the path of its class in PyTorch, as sentence-transformers saves it.
    pub(crate) fn read_class(config: &Settings, key: &str) -> Result<Option<Self>> {
        let Some(path) = config.get::<String>(key)? else { return Ok(None) };
        Ok(Some(match path.strip_prefix("torch.nn.").and_then(|path| path.rsplit('.').next()) {
            Some("Identity") => Self::Identity,
            Some("GELU") => Self::Gelu,
            Some("ReLU") => Self::Relu,
            Some("Sigmoid") => Self::Sigmoid,
            Some("SiLU") => Self::Silu,
            Some("Tanh") => Self::Tanh,
            _ => return Err(config.unimplemented(key, "torch.nn's Identity, GELU, ReLU, Sigmoid, SiLU or Tanh")),
        }))
    }

    pub(crate) fn apply(self, x: &Tensor) -> Result<Tensor> {
        match self {
            Self::Identity => Ok(x.clone()),
            Self::Gelu => x.gelu(),
            Self::GeluTanh => x.gelu_approx(),
            Self::Relu => x.relu(),
            Self::Sigmoid => x.sigmoid(),
            Self::Silu => x.swish(),
            Self::Tanh => x.tanh(),
        }
    }
}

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
        let mut y = self.activation.apply(&x.linear(pass.param("W")?, bias)?)?;
        if self.dropout != 0.0 && pass.is_training() {
            y = pass.dropout(&y, pass.attr("dropout_rate")?)?;
        }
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
