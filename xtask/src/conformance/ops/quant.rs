//! The family `quant`.

use serde::Deserialize;
use sinew_ops_core::{DType, Error, Result, Tensor};
use sinew_quant::{Activation, Epilogue, Format, QDType, QTensor, Quantization};
use sinew_quant::{conv_bias_activation, fake_quant, quantize, quantized_linear};

use super::Found;
use super::spatial::conv_options;
use crate::conformance::case::{Failure, Outcome};
use crate::conformance::op::Call;

#[derive(Deserialize)]
#[serde(untagged)]
enum Scale {
    One(f32),
    PerChannel(Vec<f32>),
}

impl Scale {
    fn with(self, dtype: QDType, zero_point: i32, axis: usize) -> Result<Quantization> {
        match self {
            Self::One(scale) => Quantization::new(dtype, scale, zero_point),
            Self::PerChannel(scales) => Quantization::per_channel(dtype, scales, zero_point, axis),
        }
    }
}

pub(super) fn call(name: &str, call: &Call<'_>) -> Found {
    let Some(x) = call.optional(0) else { return Ok(None) };
    let zero_point = || call.arg_or("zero_point", 0);
    let quantization =
        |dtype| Outcome::Ok(call.arg::<Scale>("scale")?.with(dtype, zero_point()?, call.arg_or("axis", 0)?)?);
    let output = match name {
        "quantize" => quantize(x, &quantization(call.arg::<String>("dtype")?.parse()?)?)?.values().clone(),
        "dequantize" => QTensor::new(x.clone(), quantization(dtype_of(x)?)?)?.dequantize()?,
        "fake_quant" => fake_quant(x, call.arg("scale")?, zero_point()?, call.arg("qmin")?..=call.arg("qmax")?)?,
        "conv_bias_activation" | "quantized_linear" => product(name, x, call)?.values().clone(),
        _ => return Ok(None),
    };
    Ok(Some(vec![output.into()]))
}

fn dtype_of(x: &Tensor) -> Result<QDType> {
    match x.dtype() {
        DType::I8 => Ok(QDType::QInt8),
        DType::U8 => Ok(QDType::QUInt8),
        DType::I32 => Ok(QDType::QInt32),
        other => Err(Error::invalid(format_args!("no quantized dtype is stored as {other}"))),
    }
}

fn product(name: &str, x: &Tensor, call: &Call<'_>) -> Outcome<QTensor> {
    // Every argument is read before any can be refused.
    let (input_scale, input_zero) = (call.arg("input_scale")?, call.arg_or("input_zero_point", 0)?);
    let (output_scale, output_zero) = (call.arg("output_scale")?, call.arg_or("output_zero_point", 0)?);
    let (weight_scale, dtype) = (call.arg::<Scale>("weight_scale")?, call.arg_or("dtype", "qint8".to_owned())?);
    let activation = call.arg_or("nonlinear_mode", "identity".to_owned())?;
    let conv = match name {
        "quantized_linear" => None,
        _ => Some((format(call)?, conv_options(call)?)),
    };

    let x = QTensor::new(x.clone(), Quantization::new(dtype_of(x)?, input_scale, input_zero)?)?;
    let weight = QTensor::new(call.tensor(1)?.clone(), weight_scale.with(QDType::QInt8, 0, 0)?)?;
    let of_bias = Quantization::for_bias(x.quantization(), weight.quantization())?;
    // Scales along the channels need those on one axis.
    let shaped = |bias: &Tensor| if of_bias.axis().is_some() { bias.flatten(0, -1) } else { Ok(bias.clone()) };
    let bias = call.optional(2).map(|bias| QTensor::new(shaped(bias)?, of_bias.clone())).transpose()?;
    let epilogue = Epilogue::new().bias(&bias).activation(activation.parse::<Activation>()?);
    let output = Quantization::new(dtype.parse()?, output_scale, output_zero)?;
    Ok(match conv {
        Some((format, options)) => conv_bias_activation(&x, &weight, format, options, epilogue, &output),
        None => quantized_linear(&x, &weight, epilogue, &output),
    }?)
}

fn format(call: &Call<'_>) -> Outcome<Format> {
    match call.arg::<Option<String>>("format")?.as_deref() {
        None | Some("NCHW") => Ok(Format::Nchw),
        Some("NCHW4") => Ok(Format::Nchw4),
        Some(other) => Err(Failure::lacking(format_args!("the format {other:?}"))),
    }
}
