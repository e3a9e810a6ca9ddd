//! The int8 layers. They pass each other quantized arrays, and take floats too, so that any part runs alone.

use sinew_layers::kinds::{Activate, Conv, Pool};
use sinew_layers::{FinalActivation, Following, Init, Initializer, Layer, Model, Pass, Quantized, ShapeRule, Value};
use sinew_ops_core::{DType, Error, Result, Tensor};
use sinew_ops_cpu::toolkit::derived_on_reuse;

use super::affine::{Affine, in_kernel, with_dims_of};
use super::plan::{Edge, ProductSite, Site};
use crate::{Activation, Epilogue, Float, Format, Output, QDType, QTensor, Quantization};
use crate::{conv_bias_activation, quantize, quantized_linear};

/// The names of the attributes that hold a scale and a zero point.
type Port = [&'static str; 2];

const INPUT: Port = ["input_scale", "input_zero_point"];
const RESIDUAL: Port = ["residual_scale", "residual_zero_point"];
const OUTPUT: Port = ["output_scale", "output_zero_point"];

fn read_port(layer: &Model, [scale, zero_point]: Port) -> Result<Quantization> {
    Quantization::new(QDType::QUInt8, layer.attr::<f64>(scale)? as f32, layer.attr(zero_point)?)
}

/// The layer for a site, still without weights. It takes the place of `original`.
pub(super) fn int8_layer(site: &Site, original: &Model, quantization: &dyn Fn(&Edge) -> Quantization) -> Model {
    let name = format!("int8_{}", original.name());
    let (layer, ports) = match site {
        Site::Fused => {
            let fused =
                original.downcast::<Activate>().map_or(Fused::Norm, |layer| Fused::Activation(layer.function()));
            return Model::new(format!("fused_{}", original.name()), fused).with_fixed_attrs();
        }
        Site::Maximum { input } => (Model::new(name, Int8Pool(Pool::Max)), [Some(input), None, None]),
        Site::Mean { pool, input, output } => (Model::new(name, Int8Pool(*pool)), [Some(input), None, Some(output)]),
        Site::Product(site) => {
            let ports = [Some(&site.input), site.residual.as_ref(), site.closing.output.as_ref()];
            (Int8Product::model(name, site, original), ports)
        }
    };
    let mut layer = with_dims_of(layer, original);
    for (name, value) in original.attrs() {
        layer = layer.with_attr(name.to_owned(), value.clone());
    }
    for ([scale, zero_point], edge) in [INPUT, RESIDUAL, OUTPUT].into_iter().zip(ports) {
        if let Some(quantization) = edge.map(quantization) {
            layer = layer.with_data_attr(scale, f64::from(quantization.scales()[0]));
            layer = layer.with_data_attr(zero_point, quantization.zero_point());
        }
    }
    layer.with_fixed_attrs()
}

/// A dense, maxout or convolution layer. Its state is the qint8 `W`, and a `scale` and a qint32 `b` for each channel.
pub(super) struct Int8Product {
    affine: Affine,
    holds_norm: bool,
    adds: bool,
    absorbed: Option<Activation>,
    gives_bytes: bool,
    final_activation: Option<FinalActivation>,
}

impl Int8Product {
    fn model(name: String, site: &ProductSite, original: &Model) -> Model {
        let (affine, mut twin) = (site.affine, original.clone());
        twin.reset();
        let weight_shape = move |model: &Model| match affine {
            Affine::Maxout => Ok(vec![channels(model)?, model.dim("nI")?]),
            _ => with_dims_of(twin.clone(), model).param_shape("W"),
        };
        let layer = Self {
            affine,
            holds_norm: site.norm.is_some(),
            adds: site.residual.is_some(),
            absorbed: site.closing.absorbed,
            gives_bytes: site.closing.output.is_some(),
            final_activation: original.final_activation(),
        };
        let per_channel = ShapeRule::from_fn(|model| Ok(vec![channels(model)?]));
        Model::new(name, layer)
            .with_state("W", ShapeRule::from_fn(weight_shape), Initializer::zeros())
            .with_state("scale", per_channel.clone(), Initializer::zeros())
            .with_state("b", per_channel, Initializer::zeros())
    }

    /// Takes from `following` the steps that this layer was converted with, as far as they are there.
    fn take_steps(&self, pass: &Pass, following: &mut Following) -> Result<Taken> {
        let took_norm = self.holds_norm && following.take_layer(|next: &Fused, _| *next == Fused::Norm).is_some();
        if self.holds_norm && !took_norm && !pass.is_sample() {
            return Err(Error::invalid("the batch norm after this layer is folded into it, so they run only together"));
        }
        let addend = if self.adds { following.take_addend(|_| true) } else { None };
        let has_sum = addend.is_some() == self.adds;
        let is_absorbed = |next: &Fused, _: &Pass| match *next {
            Fused::Activation(function) => has_sum && self.absorbed.is_some() && in_kernel(function) == self.absorbed,
            Fused::Norm => false,
        };
        let absorbed = following.take_layer(is_absorbed).and(self.absorbed);
        Ok(Taken {
            residual: addend.map(|addend| quantized(addend, pass.model(), RESIDUAL)).transpose()?,
            activation: absorbed.or(self.affine.activation()).unwrap_or(Activation::Identity),
            is_whole: has_sum && absorbed == self.absorbed,
        })
    }

    fn product<O: Output>(&self, x: &QTensor, taken: Taken, pass: &Pass, output: O) -> Result<O::Value> {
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

/// The work that a product does besides its own.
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

/// `x` in the quantization of `port`.
fn quantized(x: &Value, layer: &Model, port: Port) -> Result<QTensor> {
    let wanted = read_port(layer, port)?;
    match x {
        Value::Quantized(x) if [x.scale] == wanted.scales() && x.zero_point == wanted.zero_point() => {
            QTensor::new(x.values.clone(), wanted)
        }
        Value::Quantized(x) => quantize(&x.dequantize()?, &wanted),
        _ => quantize(x.array()?, &wanted),
    }
}

fn as_value(QTensor { values, quantization }: QTensor) -> Value {
    Value::Quantized(Quantized { values, scale: quantization.scales()[0], zero_point: quantization.zero_point() })
}

impl Layer for Int8Product {
    fn forward(&self, x: &Value, pass: &Pass) -> Result<Value> {
        self.forward_fused(x, pass, &mut Following::default())
    }

    fn forward_fused(&self, x: &Value, pass: &Pass, following: &mut Following) -> Result<Value> {
        if pass.is_training() {
            return Err(Error::invalid("an int8 layer cannot be trained: freeze it, or train before quantizing"));
        }
        let x = quantized(x, pass.model(), INPUT)?;
        let taken = self.take_steps(pass, following)?;
        let y = match self.gives_bytes && taken.is_whole {
            true => as_value(self.product(&x, taken, pass, &read_port(pass.model(), OUTPUT)?)?),
            false => self.product(&x, taken, pass, Float)?.into(),
        };
        match self.affine {
            Affine::Conv(Conv::Sequence) => y.map(|y| y.squeeze(2)),
            affine if affine.activation().is_none() => y.map_array(|y| affine.finish(y.clone(), pass)),
            _ => Ok(y),
        }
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
        let mut ports = [INPUT, RESIDUAL, OUTPUT].into_iter().filter(|[scale, _]| model.has_attr(scale));
        ports.try_for_each(|port| read_port(model, port).map(drop))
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
            Pool::Average => x.avg_pool2d(self.0.options(layer)?, &read_port(layer, OUTPUT)?),
            _ => {
                let size = <[usize; 2]>::try_from(layer.attr::<Vec<usize>>("output_shape")?);
                let size = size.map_err(|size| Error::argument(layer.name(), "output_shape", "two numbers", size))?;
                x.adaptive_avg_pool2d(size, &read_port(layer, OUTPUT)?)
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
}
