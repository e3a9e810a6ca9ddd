//! Convolution in its three roles, through cuDNN. What that cannot do takes the decomposition, on the GPU.

use sinew_ops_core::elementwise::{Expr, Formula};
use sinew_ops_core::extend::{Meta, Primitive};
use sinew_ops_core::fusion::Activation;
use sinew_ops_core::internal::primitives::{Conv, ConvGeometry, ConvRole};
use sinew_ops_core::{DType, Operand, Result, Tensor};

use super::cudnn::Problem;
use super::format::Format;
use crate::kernels::{Gpu, Outputs, one};
use crate::precision::tf32_allowed;

/// cuDNN counts elements in 32 bits.
const MOST_ELEMENTS: usize = i32::MAX as usize;

pub(crate) fn conv(op: &Conv, gpu: Gpu, inputs: &[&Tensor], outputs: &[Meta]) -> Outputs {
    if inputs[0].is_empty() || inputs[1].is_empty() || !is_exact(&op.geometry) {
        return Ok(None);
    }
    if !matches!(op.epilogue.activation, Activation::Identity | Activation::Relu) {
        return op.decompose(inputs).map(Some);
    }
    let Some(mut y) = product(op, gpu, [inputs[0], inputs[1]], &outputs[0])? else { return Ok(None) };
    if !op.epilogue.is_empty() {
        finish(op, &mut y, &inputs[2..])?;
    }
    one(y)
}

/// Whether the output has all the positions that fit the image. An output padding of a stride or more leaves some out.
fn is_exact(geometry: &ConvGeometry) -> bool {
    let ConvGeometry { image, kernel, output, stride, padding, dilation, .. } = *geometry;
    (0..2).all(|axis| {
        let slack = (image[axis] + 2 * padding[axis]).checked_sub((kernel[axis] - 1) * dilation[axis] + 1);
        slack.is_some_and(|slack| slack / stride[axis] + 1 == output[axis])
    })
}

fn product(op: &Conv, gpu: Gpu, [a, b]: [&Tensor; 2], result: &Meta) -> Result<Option<Tensor>> {
    let [image, weight, output] = by_part(op.role, [a.meta(), b.meta(), result]);
    if [image, weight, output].iter().any(|part| part.len() > MOST_ELEMENTS) {
        let helps = image.shape[0] > 1 && weight.len() <= MOST_ELEMENTS;
        return if helps { in_halves(op, gpu, [a, b], result) } else { Ok(None) };
    }
    let (dtype, tf32) = (result.dtype, result.dtype == DType::F32 && tf32_allowed());
    // Tensor cores read channels last, and `f64` has kernels for channels first. Otherwise the images stay as they are.
    let last = dtype.is_half() || tf32 || (dtype == DType::F32 && Format::of(a)? == Format::ChannelsLast);
    for format in [Format::ChannelsLast, Format::ChannelsFirst].into_iter().skip(usize::from(!last)) {
        let shapes = [image, weight, output].map(|part| std::array::from_fn(|axis| part.shape[axis] as i32));
        let problem = Problem::new(op, dtype, tf32, format, shapes);
        if !gpu.convolutions.serves(gpu, &problem)? {
            continue;
        }
        let (a, b, y) = (format.arrange(gpu, a)?, format.arrange(gpu, b)?, format.empty(gpu, result)?);
        // SAFETY: the three have the problem's shapes, dtype and format, and `y` is new.
        if unsafe { gpu.convolutions.run(gpu, &problem, by_part(op.role, [&a, &b, &y]))? } {
            return Ok(Some(y));
        }
    }
    Ok(None)
}

/// The two inputs and the result, as the image, the weight and the output.
fn by_part<T>(role: ConvRole, [a, b, result]: [T; 3]) -> [T; 3] {
    match role {
        ConvRole::Output => [a, b, result],
        ConvRole::Image => [result, b, a],
        ConvRole::Weight => [a, result, b],
    }
}

/// The product of each half of the batch alone.
fn in_halves(op: &Conv, gpu: Gpu, [a, b]: [&Tensor; 2], result: &Meta) -> Result<Option<Tensor>> {
    let (count, sums) = (a.size(0)?, op.role == ConvRole::Weight);
    let half = |first: usize, count: usize| match sums {
        true => product(op, gpu, [&a.narrow(0, first, count)?, &b.narrow(0, first, count)?], result),
        false => product(op, gpu, [&a.narrow(0, first, count)?, b], &result.with_shape(result.shape.with(0, count))),
    };
    let Some(first) = half(0, count / 2)? else { return Ok(None) };
    let join = |second: Tensor| if sums { &first + second } else { Tensor::concat(&[&first, &second], 0) };
    half(count / 2, count - count / 2)?.map(join).transpose()
}

/// The scale, bias, residual and ReLU in one pass. cuDNN's own fusion has no scale for each channel.
fn finish(op: &Conv, y: &mut Tensor, extras: &[&Tensor]) -> Result<()> {
    const ARGUMENTS: [&str; 4] = ["y", "scale", "bias", "residual"];
    fn affine(all: [Expr<'_>; 4]) -> Expr<'_> {
        let [y, scale, bias, residual] = all.map(|x| x.cast(x.dtype().computed_in()));
        y * scale + bias + residual
    }
    static PLAIN: Formula<4> = Formula::new("conv", ARGUMENTS, |all| [affine(all).cast(all[0].dtype())]);
    static RELU: Formula<4> = Formula::new("conv", ARGUMENTS, |all| [affine(all).relu().cast(all[0].dtype())]);
    let shaped = |&x: &&Tensor| if x.rank() == 1 { x.reshape([x.len(), 1, 1]) } else { Ok(x.clone()) };
    let extras = extras.iter().map(shaped).collect::<Result<Vec<_>>>()?;
    let terms = op.epilogue.with_terms(&extras);
    let operands = [(terms.scale, 1.0), (terms.bias, 0.0), (terms.residual, 0.0)]
        .map(|(term, neutral)| term.map_or(neutral.into(), Operand::from));
    if terms.activation == Activation::Relu { &RELU } else { &PLAIN }.update([y], &operands)
}
