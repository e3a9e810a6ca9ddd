//! The int8 layers. They pass each other plain `u8` arrays, and know from their attributes what those stand for.

use sinew_layers::kinds::{Conv, Pool};
use sinew_layers::{FinalActivation, Following, Init, Initializer, Layer, Model, Pass, ShapeRule, Value};
use sinew_ops_core::{DType, Error, Result, Tensor};
use sinew_ops_cpu::toolkit::derived_on_reuse;

use super::affine::{Affine, with_dims_of};
use super::plan::{Edge, Operand, ProductSite, Site};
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
        Site::Fused => return Model::new(format!("fused_{}", original.name()), Fused),
        Site::Maximum { input } => (Model::new(name, Int8Pool(Pool::Max)), [Some(input), None, None]),
        Site::Mean { pool, input, output } => (Model::new(name, Int8Pool(*pool)), [Some(input), None, Some(output)]),
        Site::Product(site) => {
            let ports = [Some(site.input.edge()), site.residual.as_ref().map(Operand::edge), site.output.as_ref()];
            (Int8Product::model(name, site, original), ports)
        }
    };
    let mut layer = with_dims_of(layer, original);
    original.attrs().for_each(|(name, value)| layer.set_attr(name.to_owned(), value.clone()));
    for ([scale, zero_point], edge) in [INPUT, RESIDUAL, OUTPUT].into_iter().zip(ports) {
        if let Some(quantization) = edge.map(quantization) {
            layer.set_attr(scale, f64::from(quantization.scales()[0]));
            layer.set_attr(zero_point, quantization.zero_point());
        }
    }
    layer
}

/// A dense, maxout or convolution layer. Its state is the qint8 `W`, and a `scale` and a qint32 `b` for each channel.
pub(super) struct Int8Product {
    affine: Affine,
    activation: Activation,
    input: Operand,
    residual: Option<Operand>,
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
            activation: site.activation,
            input: site.input.clone(),
            residual: site.residual.clone(),
            gives_bytes: site.output.is_some(),
            final_activation: original.final_activation(),
        };
        let per_channel = ShapeRule::from_fn(|model| Ok(vec![channels(model)?]));
        Model::new(name, layer)
            .with_state("W", ShapeRule::from_fn(weight_shape), Initializer::zeros())
            .with_state("scale", per_channel.clone(), Initializer::zeros())
            .with_state("b", per_channel, Initializer::zeros())
    }

    fn product<O: Output>(&self, x: &QTensor, residual: Option<QTensor>, pass: &Pass, output: O) -> Result<O::Value> {
        // Scales are part of the op, like a stride, so they are read from the layer and not through the pass.
        let scales = weight_quantization(pass.model().param("scale")?)?;
        let bias = QTensor::new(pass.param("b")?.clone(), Quantization::for_bias(x.quantization(), &scales)?)?;
        let weight = QTensor::new(pass.param("W")?.clone(), scales)?;
        let epilogue = Epilogue::new().bias(&bias).activation(self.activation);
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

/// It is kept with the tensor, since reading that from a GPU would make every layer wait.
fn weight_quantization(scales: &Tensor) -> Result<Quantization> {
    let read = || Quantization::per_channel(QDType::QInt8, scales.to_vec()?, 0, 0);
    derived_on_reuse(scales, (), read)?.map_or_else(read, |kept| Ok(Quantization::clone(&kept)))
}

fn channels(layer: &Model) -> Result<usize> {
    Ok(layer.dim("nO")?.saturating_mul(layer.maybe_dim("nP").unwrap_or(1)))
}

fn take(operand: &Operand, x: &Value, layer: &Model, port: Port) -> Result<QTensor> {
    match operand {
        Operand::Bytes(_) => QTensor::new(x.array()?.clone(), read_port(layer, port)?),
        Operand::Floats(_) => quantize(x.array()?, &read_port(layer, port)?),
    }
}

impl Layer for Int8Product {
    fn forward(&self, x: &Value, pass: &Pass) -> Result<Value> {
        self.forward_fused(x, pass, &mut Following::default())
    }

    fn forward_fused(&self, x: &Value, pass: &Pass, following: &mut Following) -> Result<Value> {
        if pass.is_training() {
            return Err(Error::invalid("an int8 layer cannot be trained: freeze it, or train before quantizing"));
        }
        let (layer, x) = (pass.model(), take(&self.input, x, pass.model(), INPUT)?);
        let residual = self.residual.as_ref().map(|residual| {
            following.take_layer(|_: &Fused, _| true);
            let alone = || Error::invalid("this layer computes the sum of its branch, and runs only inside that");
            take(residual, following.take_addend(|_| true).ok_or_else(alone)?, layer, RESIDUAL)
        });
        let y = match self.gives_bytes {
            true => self.product(&x, residual.transpose()?, pass, &read_port(layer, OUTPUT)?)?.values,
            false => self.product(&x, residual.transpose()?, pass, Float)?,
        };
        Ok(Value::Array(match self.affine {
            Affine::Conv(Conv::Sequence) => y.squeeze(2)?,
            affine if affine.activation().is_none() => affine.finish(y, pass)?,
            _ => y,
        }))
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
}

struct Int8Pool(Pool);

impl Int8Pool {
    fn pool(&self, x: &Tensor, layer: &Model) -> Result<QTensor> {
        let x = QTensor::new(x.clone(), read_port(layer, INPUT)?)?;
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
        x.map_array(|x| Ok(self.pool(x, pass.model())?.values))
    }

    fn check(&self, model: &Model) -> Result<()> {
        self.0.check(model)
    }
}

/// Keeps the place of a layer whose work an earlier one does, so that every path stays what it was.
struct Fused;

impl Layer for Fused {
    fn forward(&self, x: &Value, _: &Pass) -> Result<Value> {
        Ok(x.clone())
    }
}
