//! A linear map, with the activation or the residual that follows it.

use sinew_registry::layers::{Activation, Epilogue};
use sinew_registry::prelude::*;
use sinew_registry::quant::{Bits, BlockWeight, NarrowWeight, dynamic_weight, narrow_linears};

use super::{blocks, small_weights};

/// How a linear map holds its weight.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Form {
    /// In the dtype of its input, or in half precision.
    Float,
    /// In `bf16`, to which its input is rounded too.
    Bf16,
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
            Form::Bf16 => model.with_state("W", ["nO", "nI"], small_weights()),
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
            Form::Bf16 => model.set_param("W", weight.cast(DType::BF16)?)?,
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
        let plain = |pass: &Pass| {
            pass.model().downcast::<Self>().copied().filter(|it| it.dropout == 0.0 && it.is_narrow(x, pass))
        };
        // A transform is shown each layer, since one may be marked for recomputing.
        let layers = parts.iter().map(plain).collect::<Option<Vec<_>>>().filter(|_| x.tracer().is_none());
        let Some(layers) = layers else { return Ok(None) };
        let operands = layers.iter().zip(parts).map(|(layer, pass)| layer.operands(x, None, pass));
        let operands = operands.collect::<Result<Vec<_>>>()?;
        narrow_linears(x, &Vec::from_iter(operands.iter().map(Operands::narrow))).map(Some)
    }

    fn is_narrow(&self, x: &Tensor, pass: &Pass) -> bool {
        self.form != Form::Float
            || (!x.dtype().is_half() && pass.param("W").is_ok_and(|weight| weight.dtype().is_half()))
    }

    /// `activation(x · Wᵀ + b + residual)`, in one kernel.
    fn multiply(&self, x: &Tensor, residual: Option<&Tensor>, pass: &Pass) -> Result<Tensor> {
        let operands = self.operands(x, residual, pass)?;
        match operands.weight {
            Weight::Float(weight) if !self.is_narrow(x, pass) => x.linear_with(weight, operands.epilogue()),
            _ => Ok(narrow_linears(x, &[operands.narrow()])?.remove(0)),
        }
    }

    fn operands<'a>(&self, x: &Tensor, residual: Option<&Tensor>, pass: &Pass<'a>) -> Result<Operands<'a>> {
        let weight = match self.form {
            Form::Float => Weight::Float(pass.param("W")?),
            // Casting a model widens the weight too, and loses nothing.
            Form::Bf16 => Weight::Bf16(pass.param("W")?.cast(DType::BF16)?),
            Form::Rows => Weight::Rows { values: pass.param("W")?, scale: pass.param("scale")?.cast(x.dtype())? },
            Form::Blocks(_) => Weight::Blocks(blocks::weight(pass.model())?),
        };
        Ok(Operands {
            weight,
            bias: pass.maybe_param("b")?,
            residual: pass.adapter_output(x, residual)?,
            activation: self.activation,
        })
    }
}

/// Whether the parameter at this `path` of `model` is the weight of a linear map in [`Form::Bf16`].
pub(crate) fn is_bf16_weight(model: &Model, path: &str) -> bool {
    let layer = path.strip_suffix(".W").and_then(|layer| model.at(layer).ok());
    layer.and_then(Model::downcast::<Linear>).is_some_and(|layer| layer.form == Form::Bf16)
}

/// Whether a linear map inside `model` rounds its input to 8 bits.
pub(crate) fn has_integer_maps(model: &Model) -> bool {
    match model.downcast::<Linear>() {
        Some(layer) => matches!(layer.form, Form::Rows | Form::Blocks(_)),
        None => model.children().iter().any(has_integer_maps),
    }
}

/// The tensors of each [`Form`].
enum Weight<'a> {
    Float(&'a Tensor),
    Bf16(Tensor),
    Rows { values: &'a Tensor, scale: Tensor },
    Blocks(BlockWeight),
}

/// What one call multiplies its input by, and does to the result.
struct Operands<'a> {
    weight: Weight<'a>,
    bias: Option<&'a Tensor>,
    residual: Option<Tensor>,
    activation: Activation,
}

impl Operands<'_> {
    fn epilogue(&self) -> Epilogue<'_> {
        Epilogue::new().bias(self.bias).residual(&self.residual).activation(self.activation)
    }

    fn narrow(&self) -> (NarrowWeight<'_>, Epilogue<'_>) {
        match &self.weight {
            Weight::Float(weight) => (NarrowWeight::Half(weight), self.epilogue()),
            Weight::Bf16(weight) => (NarrowWeight::Bf16(weight), self.epilogue()),
            Weight::Rows { values, scale } => (NarrowWeight::Rows(values), self.epilogue().scale(scale)),
            Weight::Blocks(blocks) => (NarrowWeight::Blocks(blocks), self.epilogue()),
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
            Form::Bf16 => model.param("W")?.cast(DType::F32)?,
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
