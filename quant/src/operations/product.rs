//! The one primitive behind quantized convolutions and linear layers.

use sinew_ops_core::extend::{Meta, Primitive, apply_one};
use sinew_ops_core::spatial::ConvOptions;
use sinew_ops_core::{DType, Error, Result, Tensor};
use sinew_ops_cpu::Cpu;

use super::finish::Finish;
use super::quantize::centred;
use crate::{Activation, Format, QDType, QTensor, Quantization, kernels};

/// The most terms that one sum of a product may have. Each can reach 255 × 128, so one more could overflow `i32`.
const MAX_TERMS: usize = i32::MAX as usize / (255 * 128);

/// What a convolution or a linear map does to its exact sum before rounding it: `activation(sum + bias + residual)`.
///
/// The bias has one number per output channel, quantized as [`Quantization::for_bias`] says. The residual has the shape
/// of the result, 8 bits and one scale. The activation is one of [`Activation`]. A scale belongs in the weight's
/// quantization.
pub type Epilogue<'a> = sinew_ops_core::fusion::Epilogue<'a, QTensor>;

/// Takes images and a weight in `format`, then a `[outputs]` bias and an NCHW residual if it has them. Gives NCHW.
#[derive(Clone, Debug, PartialEq)]
pub(crate) struct Product {
    name: &'static str,
    pub(crate) format: Format,
    pub(crate) options: ConvOptions,
    pub(crate) input: Quantization,
    weight: Quantization,
    bias: bool,
    pub(crate) finish: Finish,
}

impl Product {
    /// Checks the quantizations. The shapes are left to `infer`.
    pub(super) fn new(
        name: &'static str,
        [x, weight]: [&QTensor; 2],
        epilogue: Epilogue<'_>,
        output: Option<&Quantization>,
    ) -> Result<Self> {
        let (input, weight) = (x.quantization.clone(), weight.quantization.clone());
        input.expect_activation(name, "x")?;
        if weight.dtype() != QDType::QInt8 || weight.zero_point() != 0 || weight.axis().is_some_and(|axis| axis != 0) {
            let expected = "qint8 with zero point 0, and one scale or one per output channel";
            return Err(Error::argument(name, "weight", expected, format_args!("{weight}")));
        }
        if epilogue.scale.is_some() {
            return Err(Error::argument(name, "epilogue", "no scale, which the weight's quantization holds", epilogue));
        }
        let Some(activation) = Activation::of(epilogue.activation) else {
            return Err(Error::argument(name, "epilogue", "the activation identity, relu or h_swish", epilogue));
        };
        let finish = Finish::new(name, activation, output)?.adding(name, "residual", epilogue.residual)?;
        let (format, options, bias) = (Format::Nchw, ConvOptions::new(), epilogue.bias.is_some());
        Ok(Self { name, format, options, input, weight, bias, finish })
    }

    pub(super) fn run(
        &self,
        [x, weight]: [&Tensor; 2],
        bias: Option<&QTensor>,
        residual: Option<&Tensor>,
    ) -> Result<Tensor> {
        let bias = bias.map(|bias| self.flat_bias(bias, weight.shape()[0])).transpose()?;
        let inputs: Vec<_> = [x, weight].into_iter().chain(&bias).chain(residual).collect();
        apply_one(self, &inputs)
    }

    fn flat_bias(&self, bias: &QTensor, outputs: usize) -> Result<Tensor> {
        let (name, given) = (self.name, &bias.quantization);
        let shaped = matches!(bias.shape(), [_] | [1, _, 1, 1] | [1, _, 1, 1, 4]) && bias.values.len() == outputs;
        if !shaped {
            return Err(Error::argument(name, "bias", format_args!("shape [{outputs}]"), bias.shape()));
        }
        let per_output = given.axis().is_none() || given.scales().len() == outputs;
        if given.dtype() != QDType::QInt32 || given.zero_point() != 0 || !per_output {
            let expected = "qint32 with zero point 0, and one scale or one per output channel";
            return Err(Error::argument(name, "bias", expected, format_args!("{given}")));
        }
        // The slack allows for a product that was rounded in another order.
        let differs = |at: &usize| (f64::from(given.scale_at(*at)) - self.scale(*at)).abs() > 1e-6 * self.scale(*at);
        let input = self.input.scales()[0];
        let is_product = |(given, weight): (&f32, &f32)| (*given == input * weight) & given.is_normal();
        let pairs = given.scales().iter().zip(self.weight.scales());
        let exact =
            given.scales().len() == self.weight.scales().len() && pairs.fold(true, |all, pair| all & is_product(pair));
        if !exact && let Some(at) = (0..outputs).find(differs) {
            let expected =
                format_args!("scale {} in channel {at}, the input's times the weight's", self.scale(at) as f32);
            return Err(Error::argument(name, "bias", expected, given.scale_at(at)));
        }
        bias.values.flatten(0, -1)
    }

    /// What 1 stands for in the sum of an output channel.
    fn scale(&self, channel: usize) -> f64 {
        f64::from(self.input.scales()[0]) * f64::from(self.weight.scale_at(channel))
    }

    pub(crate) fn factors(&self, outputs: usize) -> impl Iterator<Item = f64> {
        (0..outputs).map(|channel| self.finish.factor(self.scale(channel)))
    }

    /// The bias and the residual among the inputs.
    pub(crate) fn extras<T: Copy>(&self, inputs: &[T]) -> (Option<T>, Option<T>) {
        (self.bias.then(|| inputs[2]), inputs.get(2 + usize::from(self.bias)).copied())
    }

    /// Finishes exact sums, which lack the bias, with plain ops.
    pub(crate) fn finish_sums(&self, sums: &Tensor, inputs: &[&Tensor]) -> Result<Tensor> {
        let ((bias, residual), column) = (self.extras(inputs), [sums.shape()[1], 1, 1]);
        let mut sums = sums.cast(DType::F64)?;
        if let Some(bias) = bias {
            sums = sums.add(&bias.cast(DType::F64)?.reshape(column)?)?;
        }
        let factors = Tensor::from_vec(self.factors(column[0]).collect(), column, sums.device())?;
        self.finish.apply(&sums, &factors, residual)
    }
}

impl Primitive for Product {
    fn name(&self) -> &'static str {
        self.name
    }

    fn infer(&self, inputs: &[&Meta]) -> Result<Vec<Meta>> {
        let (name, groups) = (self.name, self.options.groups);
        let [batch, channels, height, width] = self.format.sizes(name, "x", &inputs[0].shape)?;
        let [outputs, seen, kernel @ ..] = self.format.sizes(name, "weight", &inputs[1].shape)?;
        if groups == 0 || channels % groups != 0 || outputs % groups != 0 {
            let expected = format_args!("a divisor of the {channels} input and {outputs} output channels");
            return Err(Error::argument(name, "groups", expected, groups));
        }
        if seen != channels / groups {
            let expected = format!("{} input channels", channels / groups);
            return Err(Error::argument(
                name,
                "weight",
                expected,
                format_args!("{seen} in shape {:?}", inputs[1].shape),
            ));
        }
        let terms = seen * kernel[0] * kernel[1];
        if terms > MAX_TERMS {
            let expected = format_args!("at most {MAX_TERMS} terms in a sum, as more could overflow i32");
            return Err(Error::argument(name, "weight", expected, terms));
        }
        let [height, width] = self.options.output_size(name, [height, width], kernel)?;
        let shape = [batch, outputs, height, width];
        if let Some(residual) = self.extras(inputs).1.filter(|residual| residual.shape[..] != shape) {
            return Err(Error::argument(
                name,
                "residual",
                format_args!("the result's shape {shape:?}"),
                &residual.shape,
            ));
        }
        Ok(vec![Meta::new(shape, self.finish.dtype(), inputs[0].device)])
    }

    fn kernel(&self, inputs: &[&Tensor], outputs: &[Meta]) -> Result<Option<Vec<Tensor>>> {
        #[cfg(feature = "cuda")]
        if let Some(gpu) = sinew_ops_cuda::Cuda::of(inputs[0].device()).filter(|_| !inputs[0].is_empty()) {
            return Ok(crate::cuda::product(gpu, self, inputs, &outputs[0])?.map(|y| vec![y]));
        }
        let served = inputs[0].device().is::<Cpu>() && !inputs[0].is_empty();
        served.then(|| Ok(vec![kernels::product(self, inputs, &outputs[0])?])).transpose()
    }

    fn decompose(&self, inputs: &[&Tensor]) -> Result<Vec<Tensor>> {
        let x = centred(&self.format.to_nchw(inputs[0])?, &self.input)?;
        let weight = self.format.to_nchw(inputs[1])?.cast(DType::F64)?;
        Ok(vec![self.finish_sums(&x.conv2d(&weight, None, self.options)?.round()?, inputs)?])
    }

    fn batch(&self, inputs: &[&Tensor], mapped: &[bool]) -> Result<Vec<Tensor>> {
        let (bias, residual) = self.extras(mapped);
        if mapped[1] || bias == Some(true) || !mapped[0] || residual == Some(false) {
            return Err(Error::unsupported(self.name, "batching rule"));
        }
        let join = |(&x, &mapped): (&&Tensor, &bool)| if mapped { x.flatten(0, 1) } else { Ok(x.clone()) };
        let joined = inputs.iter().zip(mapped).map(join).collect::<Result<Vec<_>>>()?;
        let y = apply_one(self, &joined.iter().collect::<Vec<_>>())?;
        Ok(vec![y.reshape(y.meta().shape.splice(0, &inputs[0].shape()[..2]))?])
    }
}
