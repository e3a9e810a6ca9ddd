//! Quantized graphs. Products of integers are summed exactly, in floats.

use sinew_ops_core::fusion::Epilogue;
use sinew_ops_core::{DType, Error, Result, Tensor};

use super::conv::Convolution;
use super::{Op, along, axis_in, many, one, product, size};
use crate::attributes::{Attributes, unsupported};
use crate::plan::Kernel;
use crate::run::Inputs;

pub(super) const OPS: &[Op] = &[
    ("QuantizeLinear", 3, quantize_linear),
    ("DequantizeLinear", 3, dequantize_linear),
    ("DynamicQuantizeLinear", 1, |_| many(quantize_dynamically)),
    ("MatMulInteger", 4, |_| one(|inputs| integer_matmul(inputs, [0, 2], [1, 3]))),
    ("QLinearMatMul", 8, |_| one(quantized_matmul)),
    ("ConvInteger", 4, |attributes| {
        let conv = Convolution::new(attributes, false)?;
        one(move |inputs| integer_conv(&conv, inputs, [0, 2], [1, 3]))
    }),
    ("QLinearConv", 9, quantized_conv),
];

/// How many products of two differences of bytes an `f32` can sum exactly.
const EXACT_TERMS: usize = 256;

/// Which elements of a tensor share a scale and a zero point.
struct Granularity {
    axis: i64,
    block: usize,
}

impl Granularity {
    fn new(attributes: &Attributes) -> Result<Self> {
        Ok(Self {
            axis: attributes.int_or("axis", 1)?,
            block: size("block_size", attributes.int_or("block_size", 0)?)?,
        })
    }

    /// A scale or a zero point, shaped to broadcast with `x`.
    fn spread(&self, numbers: &Tensor, x: &Tensor) -> Result<Tensor> {
        if numbers.len() == 1 {
            return numbers.squeeze(..);
        }
        let axis = axis_in(self.axis, x.rank())?;
        if self.block == 0 {
            return along(numbers, axis, x.rank());
        }
        numbers.take(&Tensor::iota(x.shape()[axis], x.device())?.floor_div(self.block)?, axis)
    }
}

/// Rounds `steps`, adds `zero`, and saturates to the dtype of that.
fn saturate(steps: &Tensor, zero: &Tensor) -> Result<Tensor> {
    if !zero.dtype().is_integer() {
        return Err(Error::invalid(format!("quantizing to {} is not supported", zero.dtype())));
    }
    let steps = steps.cast(steps.dtype().computed_in())?;
    formula!(|steps, zero| (steps.round() + zero.cast(steps.dtype())).cast(zero.dtype()); &steps, zero)
}

fn quantize_linear(attributes: &Attributes) -> Result<Kernel> {
    attributes.ignore(&["saturate"]);
    let granularity = Granularity::new(attributes)?;
    let precision = attributes.dtype("precision")?;
    let dtype = attributes.dtype("output_dtype")?.unwrap_or(DType::U8);
    if !dtype.is_integer() {
        return Err(unsupported("output_dtype", dtype));
    }
    one(move |inputs| {
        let x = inputs.get(0)?;
        let scale = granularity.spread(&inputs.get(1)?, &x)?;
        let zero = inputs.maybe(2)?.map_or_else(|| Tensor::zeros([], dtype, x.device()), Ok)?;
        let precision = precision.unwrap_or(scale.dtype());
        saturate(&x.cast(precision)?.div(&scale.cast(precision)?)?, &granularity.spread(&zero, &x)?)
    })
}

fn dequantize_linear(attributes: &Attributes) -> Result<Kernel> {
    let granularity = Granularity::new(attributes)?;
    let dtype = attributes.dtype("output_dtype")?;
    one(move |inputs| {
        let x = inputs.get(0)?;
        let scale = granularity.spread(&inputs.get(1)?, &x)?;
        let zero = inputs.maybe(2)?.map(|zero| granularity.spread(&zero, &x)).transpose()?;
        centred(&x, zero)?.mul(&scale.cast(DType::F32)?)?.cast(dtype.unwrap_or(scale.dtype()))
    })
}

fn quantize_dynamically(inputs: &Inputs) -> Result<Vec<Tensor>> {
    let x = inputs.get(0)?;
    let low = x.min(..)?.minimum(0.0)?;
    let range = x.max(..)?.maximum(0.0)?.sub(&low)?;
    let scale = range.eq(0.0)?.select(1.0, &range.div(255.0)?)?;
    let zero = low.neg()?.div(&scale)?.round()?.cast(DType::U8)?;
    Ok(vec![saturate(&x.div(&scale)?, &zero)?, scale, zero])
}

/// `x - zero`, in `f32`.
fn centred(x: &Tensor, zero: Option<Tensor>) -> Result<Tensor> {
    match zero {
        Some(zero) => formula!(|x, zero| x.cast(DType::F32) - zero.cast(DType::F32); x, &zero),
        None => x.cast(DType::F32),
    }
}

/// Numbers for each row of a left operand, shaped to broadcast with it.
fn per_row(numbers: Tensor) -> Result<Tensor> {
    match numbers.shape() {
        [1] => numbers.squeeze(0),
        [_] => numbers.unsqueeze(1),
        _ => Ok(numbers),
    }
}

/// Each operand is given by the positions of its integers and its zero point among the inputs.
fn integer_matmul(inputs: &Inputs, a: [usize; 2], b: [usize; 2]) -> Result<Tensor> {
    let a = centred(&inputs.get(a[0])?, inputs.maybe(a[1])?.map(per_row).transpose()?)?;
    let b = centred(&inputs.get(b[0])?, inputs.maybe(b[1])?)?;
    let (inner, b_axis) = (a.size(-1)?, b.rank().saturating_sub(2));
    if inner <= EXACT_TERMS || inner != b.size(b_axis)? {
        return a.matmul(&b)?.cast(DType::I32);
    }
    let part = |start: usize| {
        let len = EXACT_TERMS.min(inner - start);
        a.narrow(-1, start, len)?.matmul(&b.narrow(b_axis, start, len)?)
    };
    let add = |sum: Tensor, start| formula!(|sum, part| sum + part.cast(DType::I32); &sum, &part(start)?);
    (EXACT_TERMS..inner).step_by(EXACT_TERMS).try_fold(part(0)?.cast(DType::I32)?, add)
}

fn quantized_matmul(inputs: &Inputs) -> Result<Tensor> {
    let scale = |position| inputs.get(position)?.cast(DType::F32);
    let factor = per_row(scale(1)?)?.mul(&scale(4)?)?.div(&scale(6)?)?;
    saturate(&integer_matmul(inputs, [0, 2], [3, 5])?.cast(DType::F32)?.mul(&factor)?, &inputs.get(7)?)
}

fn integer_conv(conv: &Convolution, inputs: &Inputs, x: [usize; 2], weight: [usize; 2]) -> Result<Tensor> {
    let rank = inputs.get(weight[0])?.rank();
    let x = centred(&inputs.get(x[0])?, inputs.maybe(x[1])?)?;
    let weight =
        centred(&inputs.get(weight[0])?, inputs.maybe(weight[1])?.map(|zero| along(&zero, 0, rank)).transpose()?)?;
    // A 3×3 kernel over 16 channels or more may be transformed first, which rounds.
    let is_exact = weight.size(1)? < 16 && product(&weight.shape()[1..]) <= EXACT_TERMS;
    let dtype = if is_exact { DType::F32 } else { DType::F64 };
    conv.run(&x.cast(dtype)?, &weight.cast(dtype)?, Epilogue::new())?.cast(DType::I32)
}

fn quantized_conv(attributes: &Attributes) -> Result<Kernel> {
    let conv = Convolution::new(attributes, false)?;
    one(move |inputs| {
        let mut sums = integer_conv(&conv, inputs, [0, 2], [3, 5])?;
        if let Some(bias) = inputs.maybe(8)? {
            sums = sums.add(&along(&bias, 1, sums.rank())?)?;
        }
        let factor = inputs.get(1)?.mul(&inputs.get(4)?)?.div(&inputs.get(6)?)?;
        saturate(&sums.cast(DType::F32)?.mul(&along(&factor, 1, sums.rank())?)?, &inputs.get(7)?)
    })
}
