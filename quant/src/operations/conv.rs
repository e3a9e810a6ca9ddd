//! Quantized convolution, and the two ways to arrange its channels.

use sinew_ops_core::spatial::ConvOptions;
use sinew_ops_core::{Error, Result, Tensor};

use super::product::Product;
use crate::{Epilogue, Output, QTensor};

const OP: &str = "conv_bias_activation";

/// The axes of the images and the weight of a convolution.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Format {
    /// `[batch, channels, height, width]`
    #[default]
    Nchw,
    /// `[batch, channels / 4, height, width, 4]`. See [`QTensor::to_nchw4`].
    Nchw4,
}

/// Convolves 8-bit images with a qint8 weight of `[outputs, inputs / groups, height, width]`. The sums are exact, and
/// padding adds nothing to them. The weight has zero point 0, and one scale or one per output channel.
///
/// The weight, the residual and the result are in the same `format` as `x`. A bias is `[outputs]`, or
/// `[1, outputs, 1, 1]` in that format. On the CPU the result lies channels last in memory, and a weight that is used
/// again is packed once.
///
/// Other shapes or quantizations are errors. So is a sum of more than 65,793 terms, which could overflow `i32`.
///
/// ```
/// use sinew_quant::{Activation, Epilogue, Format, QDType, Quantization, conv_bias_activation, quantize};
/// use sinew_quant::{ConvOptions, DType, Tensor, cpu};
///
/// let halves = Quantization::new(QDType::QInt8, 0.5, 0)?;
/// let x = quantize(&Tensor::ones([1, 2, 3, 3], DType::F32, cpu())?, &halves)?;
/// let weight = quantize(&Tensor::ones([4, 2, 3, 3], DType::F32, cpu())?, &halves)?;
/// let relu = Epilogue::new().activation(Activation::Relu);
/// let y = conv_bias_activation(&x, &weight, Format::Nchw, ConvOptions::new(), relu, &halves)?;
/// assert_eq!(y.values().to_vec::<i8>()?, [36; 4]);
/// # Ok::<(), sinew_quant::Error>(())
/// ```
pub fn conv_bias_activation<O: Output>(
    x: &QTensor,
    weight: &QTensor,
    format: Format,
    options: ConvOptions,
    epilogue: Epilogue<'_>,
    output: O,
) -> Result<O::Value> {
    let mut op = Product::new(OP, [x, weight], epilogue, output.quantization())?;
    (op.format, op.options) = (format, options);
    format.sizes(OP, "x", x.shape())?;
    let [outputs, ..] = format.sizes(OP, "weight", weight.shape())?;
    if format == Format::Nchw4 && outputs % 4 != 0 {
        return Err(Error::argument(OP, "weight", "a multiple of 4 output channels in NCHW4", outputs));
    }
    let nchw = |x: &QTensor| format.sizes(OP, "residual", x.shape()).and_then(|_| format.to_nchw(&x.values));
    let residual = epilogue.residual.map(nchw).transpose()?;
    let y = op.run([&x.values, &weight.values], epilogue.bias, residual.as_ref())?;
    Ok(output.wrap(if format == Format::Nchw4 { in_fours(&y)? } else { y }))
}

impl Format {
    /// The shape that a tensor in this format has in NCHW.
    pub(crate) fn sizes(self, op: &str, argument: &str, shape: &[usize]) -> Result<[usize; 4]> {
        match (self, shape) {
            (Self::Nchw, &[count, channels, height, width]) => Ok([count, channels, height, width]),
            (Self::Nchw4, &[count, fours, height, width, 4]) => Ok([count, 4 * fours, height, width]),
            (Self::Nchw, _) => Err(Error::argument(op, argument, "shape [n, channels, height, width]", shape)),
            (Self::Nchw4, _) => Err(Error::argument(op, argument, "shape [n, channels / 4, height, width, 4]", shape)),
        }
    }

    pub(crate) fn to_nchw(self, x: &Tensor) -> Result<Tensor> {
        match self {
            Self::Nchw => Ok(x.clone()),
            Self::Nchw4 => x.permute([0, 1, 4, 2, 3])?.flatten(1, 2),
        }
    }
}

fn in_fours(x: &Tensor) -> Result<Tensor> {
    x.reshape(x.meta().shape.splice(1, &[x.shape()[1] / 4, 4]))?.permute([0, 1, 3, 4, 2])
}

/// # Formats
///
/// Scales may vary along the first axis only.
impl QTensor {
    /// Images or a weight of `[n, channels, height, width]` as `[n, channels / 4, height, width, 4]`. Channels
    /// that aren't a multiple of 4 are an error.
    pub fn to_nchw4(&self) -> Result<Self> {
        match self.sizes_in(Format::Nchw, "to_nchw4")? {
            [_, channels, ..] if channels % 4 == 0 => Ok(self.with_values(in_fours(&self.values)?)),
            [_, channels, ..] => Err(Error::argument("to_nchw4", "self", "a multiple of 4 channels", channels)),
        }
    }

    /// Undoes [`to_nchw4`](Self::to_nchw4).
    pub fn to_nchw(&self) -> Result<Self> {
        self.sizes_in(Format::Nchw4, "to_nchw")?;
        Ok(self.with_values(Format::Nchw4.to_nchw(&self.values)?))
    }

    fn sizes_in(&self, format: Format, op: &str) -> Result<[usize; 4]> {
        if self.quantization.axis().is_some_and(|axis| axis != 0) {
            let got = format_args!("{}", self.quantization);
            return Err(Error::argument(op, "self", "one scale, or scales along axis 0", got));
        }
        format.sizes(op, "self", self.shape())
    }
}
