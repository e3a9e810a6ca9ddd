//! The int8 layers. They pass each other quantized arrays, and take floats too, so that any part runs alone.

use sinew_layers::kinds::{Activate, BatchNorm, Conv, Pool};
use sinew_layers::{FinalActivation, Init, Initializer, Layer, Model, Pass, Quantized, Role, ShapeRule, Tail, Value};
use sinew_ops_core::{DType, Error, Result, Tensor, fusion};
use sinew_ops_cpu::toolkit::derived_on_reuse;

use super::affine::{Affine, with_dims_of};
use super::plan::Form;
use crate::operations::quantize::quantize_input;
use crate::{Activation, Epilogue, Float, Format, Output, QDType, QTensor, Quantization};
use crate::{conv_bias_activation, quantized_linear};

/// The names of the attributes that hold a scale and a zero point.
type Attrs = [&'static str; 2];

const INPUT: Attrs = ["input_scale", "input_zero_point"];
const RESIDUAL: Attrs = ["residual_scale", "residual_zero_point"];
const OUTPUT: Attrs = ["output_scale", "output_zero_point"];

fn quantization(layer: &Model, [scale, zero_point]: Attrs) -> Result<Quantization> {
    Quantization::new(QDType::QUInt8, layer.attr::<f64>(scale)? as f32, layer.attr(zero_point)?)
}

/// The layer that takes the place of `original`, still without weights. `quantizations` are those of its input, its
/// residual and its output.
pub(super) fn int8_layer(form: Form, original: &Model, quantizations: [Option<&Quantization>; 3]) -> Result<Model> {
    let misfit = || Error::invalid(format_args!("a {} layer cannot become `{form}`", original.name()));
    if form.is_fused {
        let fused = match original.downcast::<Activate>() {
            Some(layer) => Fused::Activation(layer.function()),
            None => original.downcast::<BatchNorm>().map(|_| Fused::Norm).ok_or_else(misfit)?,
        };
        return Ok(Model::new(format!("fused_{}", original.name()), fused).with_fixed_attrs());
    }
    let name = format!("int8_{}", original.name());
    let layer = match original.downcast::<Pool>() {
        Some(&pool) => Model::new(name, Int8Pool(pool)),
        None => Int8Affine::model(name, Affine::of(original).ok_or_else(misfit)?, form, original),
    };
    let mut layer = with_dims_of(layer, original);
    for (name, value) in original.attrs() {
        layer = layer.with_attr(name.to_owned(), value.clone());
    }
    for ([scale, zero_point], quantization) in [INPUT, RESIDUAL, OUTPUT].into_iter().zip(quantizations) {
        if let Some(quantization) = quantization {
            layer = layer.with_data_attr(scale, f64::from(quantization.scales()[0]));
            layer = layer.with_data_attr(zero_point, quantization.zero_point());
        }
    }
    Ok(layer.with_fixed_attrs())
}

/// A dense, maxout or convolution layer. Its state is the qint8 `W`, and a `scale` and a qint32 `b` for each channel.
pub(super) struct Int8Affine {
    affine: Affine,
    form: Form,
    role: Role,
    final_activation: Option<FinalActivation>,
}

impl Int8Affine {
    fn model(name: String, affine: Affine, form: Form, original: &Model) -> Model {
        let mut twin = original.clone();
        twin.reset();
        let weight_shape = move |model: &Model| match affine {
            Affine::Maxout => Ok(vec![channels(model)?, model.dim("nI")?]),
            _ => with_dims_of(twin.clone(), model).param_shape("W"),
        };
        // A maxout's role is to read windows of floats.
        let role = if affine == Affine::Maxout { Role::Other } else { original.role() };
        let layer = Self { affine, form, role, final_activation: original.final_activation() };
        let per_channel = ShapeRule::from_fn(|model| Ok(vec![channels(model)?]));
        Model::new(name, layer)
            .with_state("W", ShapeRule::from_fn(weight_shape), Initializer::zeros())
            .with_state("scale", per_channel.clone(), Initializer::zeros())
            .with_state("b", per_channel, Initializer::zeros())
    }

    /// Takes out of `tail` the steps that this layer was converted with, as far as they are there.
    fn take_steps(&self, pass: &Pass, tail: &mut Tail) -> Result<Taken> {
        let is_folded = |next: &mut Pass| next.model().downcast() == Some(&Fused::Norm);
        if self.form.folds_batch_norm && tail.layer.take_if(is_folded).is_none() && !pass.is_sample() {
            return Err(Error::invalid("the batch norm after this layer is folded into it, so they run only together"));
        }
        let residual = tail.residual.take_if(|_| self.form.adds_residual && tail.layer.is_none());
        let has_sum = residual.is_some() == self.form.adds_residual;
        let is_next = has_sum && tail.layer.is_none() && tail.residual.is_none();
        let absorbed = self.form.activation.filter(|&planned| is_next && tail.activation == planned.into());
        if absorbed.is_some() {
            tail.activation = fusion::Activation::Identity;
        }
        Ok(Taken {
            residual: residual.map(|residual| quantized(residual, pass.model(), RESIDUAL)).transpose()?,
            activation: absorbed.or(self.affine.activation()).unwrap_or(Activation::Identity),
            is_whole: has_sum && absorbed == self.form.activation,
        })
    }

    fn compute<O: Output>(&self, x: &QTensor, taken: Taken, pass: &Pass, output: O) -> Result<O::Value> {
        let Taken { residual, activation, .. } = taken;
        // Scales are part of the op, like a stride, so they are read from the layer and not through the pass.
        let scales = weight_quantization(pass.model().param("scale")?)?;
        let bias = QTensor::new(pass.param("b")?.clone(), Quantization::for_bias(x.quantization(), &scales)?)?;
        let weight = QTensor::new(pass.param("W")?.clone(), scales)?;
        let epilogue = Epilogue::new().bias(&bias).activation(activation);
        let Affine::Conv(conv) = self.affine else {
            return quantized_linear(x, &weight, epilogue.residual(&residual), output);
        };
        let options = conv.options(pass.model())?;
        if conv == Conv::Image {
            return conv_bias_activation(x, &weight, Format::Nchw, options, epilogue.residual(&residual), output);
        }
        let as_row = |x: &QTensor| match x.shape() {
            [_, _, _] => Ok(x.with_values(x.values.unsqueeze(2)?)),
            shape => Err(Error::invalid(format!("expected shape [batch, channels, length], got {shape:?}"))),
        };
        let options =
            options.stride([1, options.stride[1]]).padding([0, options.padding[1]]).dilation([1, options.dilation[1]]);
        let residual = residual.as_ref().map(as_row).transpose()?;
        conv_bias_activation(
            &as_row(x)?,
            &as_row(&weight)?,
            Format::Nchw,
            options,
            epilogue.residual(&residual),
            output,
        )
    }
}

/// The work that a layer does besides its own.
struct Taken {
    residual: Option<QTensor>,
    activation: Activation,
    /// Whether that is all it was calibrated with. Otherwise the output's range is not known.
    is_whole: bool,
}

/// It is kept with the tensor, since reading that from a GPU would make every layer wait.
fn weight_quantization(scales: &Tensor) -> Result<Quantization> {
    let read = || Quantization::per_channel(QDType::QInt8, scales.to_vec()?, 0, 0);
    derived_on_reuse(scales, (), read)?.map_or_else(read, |kept| Ok(Quantization::clone(&kept)))
}

fn channels(layer: &Model) -> Result<usize> {
    Ok(layer.dim("nO")?.saturating_mul(layer.maybe_dim("nP").unwrap_or(1)))
}

/// `x` in the quantization that `attrs` hold.
fn quantized(x: &Value, layer: &Model, attrs: Attrs) -> Result<QTensor> {
    let wanted = quantization(layer, attrs)?;
    match x {
        Value::Quantized(x) if [x.scale] == wanted.scales() && x.zero_point == wanted.zero_point() => {
            QTensor::new(x.values.clone(), wanted)
        }
        Value::Quantized(x) => quantize_input(&x.dequantize()?, &wanted),
        _ => quantize_input(x.array()?, &wanted),
    }
}

fn as_value(QTensor { values, quantization }: QTensor) -> Value {
    Value::Quantized(Quantized { values, scale: quantization.scales()[0], zero_point: quantization.zero_point() })
}

impl Layer for Int8Affine {
    fn forward(&self, x: &Value, pass: &Pass) -> Result<Value> {
        self.forward_with(x, pass, Tail::default())
    }

    fn role(&self, _: &Model) -> Role {
        self.role
    }

    fn forward_with(&self, x: &Value, pass: &Pass, mut tail: Tail) -> Result<Value> {
        if pass.is_training() {
            return Err(Error::invalid("an int8 layer cannot be trained: freeze it, or train before quantizing"));
        }
        let x = quantized(x, pass.model(), INPUT)?;
        let taken = self.take_steps(pass, &mut tail)?;
        let y = match self.form.gives_quantized && taken.is_whole {
            true => as_value(self.compute(&x, taken, pass, &quantization(pass.model(), OUTPUT)?)?),
            false => self.compute(&x, taken, pass, Float)?.into(),
        };
        tail.finish(match self.affine {
            Affine::Conv(Conv::Sequence) => y.map(|y| y.squeeze(2)),
            affine if affine.activation().is_none() => y.map_array(|y| affine.finish(y.clone(), pass)),
            _ => Ok(y),
        }?)
    }

    fn init(&self, model: &mut Model, _: &mut Init) -> Result<()> {
        let untrained =
            || Error::invalid("an int8 layer gets its weights by quantizing a trained model, or by loading");
        model.is_initialized().then_some(()).ok_or_else(untrained)
    }

    fn check(&self, model: &Model) -> Result<()> {
        if let Some(scale) = model.param("scale").ok().filter(|scale| scale.dtype() != DType::F32) {
            return Err(Error::argument(model.name(), "scale", "f32, the only floats of an int8 layer", scale.dtype()));
        }
        let mut present = [INPUT, RESIDUAL, OUTPUT].into_iter().filter(|[scale, _]| model.has_attr(scale));
        present.try_for_each(|attrs| quantization(model, attrs).map(drop))
    }

    fn final_activation(&self) -> Option<FinalActivation> {
        self.final_activation
    }

    fn needs_plain_rows(&self) -> bool {
        matches!(self.affine, Affine::Conv(_))
    }

    fn takes_quantized(&self) -> bool {
        true
    }
}

struct Int8Pool(Pool);

impl Int8Pool {
    fn pool(&self, x: &Value, layer: &Model) -> Result<QTensor> {
        let x = quantized(x, layer, INPUT)?;
        match self.0 {
            Pool::Max => x.max_pool2d(self.0.options(layer)?),
            Pool::Average => x.avg_pool2d(self.0.options(layer)?, &quantization(layer, OUTPUT)?),
            _ => {
                let size = <[usize; 2]>::try_from(layer.attr::<Vec<usize>>("output_shape")?);
                let size = size.map_err(|size| Error::argument(layer.name(), "output_shape", "two numbers", size))?;
                x.adaptive_avg_pool2d(size, &quantization(layer, OUTPUT)?)
            }
        }
    }
}

impl Layer for Int8Pool {
    fn forward(&self, x: &Value, pass: &Pass) -> Result<Value> {
        self.pool(x, pass.model()).map(as_value)
    }

    fn check(&self, model: &Model) -> Result<()> {
        self.0.check(model)
    }

    fn needs_plain_rows(&self) -> bool {
        true
    }

    fn takes_quantized(&self) -> bool {
        true
    }
}

/// Keeps the place of a layer whose work an earlier one does, so that every path stays what it was. It runs only where
/// that earlier one is missing.
#[derive(PartialEq)]
enum Fused {
    Norm,
    Activation(sinew_layers::Activation),
}

impl Layer for Fused {
    fn forward(&self, x: &Value, pass: &Pass) -> Result<Value> {
        match self {
            Self::Activation(function) => x.map_array(|x| function.apply(x)),
            Self::Norm if pass.is_sample() => Ok(x.clone()),
            Self::Norm => {
                Err(Error::invalid("this is folded into the convolution before it, so they run only together"))
            }
        }
    }

    fn role(&self, _: &Model) -> Role {
        match *self {
            Self::Norm => Role::BatchNorm { training: false },
            Self::Activation(function) => Role::Activation(function),
        }
    }
}
