//! A linear map, with the activation or the residual that follows it.

use sinew_registry::layers::{Activation, Epilogue};
use sinew_registry::prelude::*;
use sinew_registry::quant::{
    Bits, NarrowWeight, block_linear, dynamic_linear, dynamic_weight, half_linear, narrow_linears,
};

use super::{blocks, small_weights};

/// How a linear map holds its weight.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Form {
    /// In the dtype of its input, or in half precision.
    Float,
    /// In int8, with a `scale` for each output.
    Rows,
    Blocks(Bits),
}

/// `dropout(activation(x · Wᵀ + b))`, of an array or a ragged batch. Given a pair, it adds the second to that.
#[derive(Clone, Copy)]
pub(crate) struct Linear {
    inputs: usize,
    outputs: usize,
    has_bias: bool,
    activation: Activation,
    dropout: f64,
    form: Form,
}

impl Linear {
    pub(crate) fn new(inputs: usize, outputs: usize) -> Self {
        Self { inputs, outputs, has_bias: true, activation: Activation::Identity, dropout: 0.0, form: Form::Float }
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
        model = match self.form {
            Form::Float => model.with_param("W", ["nO", "nI"], small_weights()),
            Form::Rows => {
                model.with_state("W", ["nO", "nI"], small_weights()).with_state("scale", ["nO"], Initializer::zeros())
            }
            Form::Blocks(bits) => blocks::declare(model, bits),
        };
        if self.has_bias {
            model = model.with_param("b", ["nO"], Initializer::zeros());
        }
        if self.dropout != 0.0 {
            model = model.with_attr("dropout_rate", self.dropout);
        }
        model
    }

    /// `float` in another `form`, if it is a linear map in floats. It need not have its parameters yet.
    pub(crate) fn converted(float: &Model, form: Form) -> Result<Option<Model>> {
        let Some(&layer) = float.downcast::<Self>().filter(|layer| layer.form == Form::Float) else { return Ok(None) };
        let mut model = Self { form, ..layer }.in_place_of(float)?;
        let Ok(weight) = float.param("W") else { return Ok(Some(model)) };
        match form {
            Form::Float => model.set_param("W", weight.clone())?,
            Form::Rows => {
                let [values, scale] = dynamic_weight(weight)?;
                model.set_param("W", values)?;
                model.set_param("scale", scale)?;
            }
            Form::Blocks(bits) => blocks::set(&mut model, weight, bits)?,
        }
        Ok(Some(model))
    }

    /// This layer with all that `other` has beside its weight.
    fn in_place_of(self, other: &Model) -> Result<Model> {
        let mut model = self.build();
        model.to_device(other.device())?;
        if other.is_frozen() {
            model.freeze();
        }
        if let Ok(bias) = other.param("b") {
            model.set_param("b", bias.clone())?;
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

    /// The outputs of several layers for one `x`, from one op. `None` unless all are plain maps with narrow weights.
    pub(super) fn together(parts: &[Pass], x: &Tensor) -> Result<Option<Vec<Tensor>>> {
        // A transform is shown each layer, since one may be marked for recomputing.
        if x.dtype().is_half() || x.tracer().is_some() {
            return Ok(None);
        }
        let mut owned = Vec::with_capacity(parts.len());
        for pass in parts {
            let Some(layer) = pass.model().downcast::<Self>().filter(|it| it.dropout == 0.0) else { return Ok(None) };
            let blocks = match layer.form {
                Form::Blocks(_) => Some(blocks::weight(pass.model())?),
                Form::Float if pass.param("W")?.dtype().is_half() => None,
                _ => return Ok(None),
            };
            owned.push((blocks, layer.activation));
        }
        let residuals = parts.iter().map(|pass| pass.adapter_output(x, None)).collect::<Result<Vec<_>>>()?;
        let mut maps = Vec::with_capacity(parts.len());
        for ((pass, (blocks, activation)), residual) in parts.iter().zip(&owned).zip(&residuals) {
            let weight = match blocks {
                Some(blocks) => NarrowWeight::Blocks(blocks),
                None => NarrowWeight::Half(pass.param("W")?),
            };
            maps.push((
                weight,
                Epilogue::new().bias(pass.maybe_param("b")?).residual(residual).activation(*activation),
            ));
        }
        narrow_linears(x, &maps).map(Some)
    }

    /// `activation(x · Wᵀ + b + residual)`, in one kernel.
    fn multiply(&self, x: &Tensor, residual: Option<&Tensor>, pass: &Pass) -> Result<Tensor> {
        let residual = pass.adapter_output(x, residual)?;
        let epilogue = Epilogue::new().bias(pass.maybe_param("b")?).residual(&residual).activation(self.activation);
        let weight = pass.param("W")?;
        match self.form {
            Form::Float if weight.dtype().is_half() && !x.dtype().is_half() => half_linear(x, weight, epilogue),
            Form::Float => x.linear_with(weight, epilogue),
            Form::Rows => dynamic_linear(x, weight, epilogue.scale(&pass.param("scale")?.cast(x.dtype())?)),
            Form::Blocks(_) => block_linear(x, &blocks::weight(pass.model())?, epilogue),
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

    fn takes_adapter(&self) -> bool {
        true
    }

    fn dequantized(&self, model: &Model) -> Result<Model> {
        let weight = match self.form {
            Form::Float => return Ok(model.clone()),
            Form::Rows => {
                let scale = model.param("scale")?;
                model.param("W")?.cast(scale.dtype())?.mul(&scale.unsqueeze(1)?)?
            }
            Form::Blocks(_) => blocks::weight(model)?.dequantize()?,
        };
        let mut float = Self { form: Form::Float, ..*self }.in_place_of(model)?;
        float.set_param("W", weight)?;
        Ok(float)
    }
}
