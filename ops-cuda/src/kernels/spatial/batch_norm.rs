//! Batch normalization in training: one pass to measure and one to apply, in each direction and in either format.
//! The sums are wider than the values, so `f64` takes the decomposition.

use sinew_ops_core::elementwise::{Expr, Formula};
use sinew_ops_core::extend::{Call, Derivatives, Meta, Shape};
use sinew_ops_core::internal::primitives::BatchNorm;
use sinew_ops_core::{DType, Result, Tensor};

use super::format::Format;
use crate::kernels::{Gpu, Outputs};
use crate::toolkit::{Argument, Grid, Source, Teams};

static SOURCE: Source = Source::new("batch_norm.cu", include_str!("batch_norm.cu"));

const OP: &str = "batch_norm";
/// About this many blocks fill a large card.
const BLOCKS: usize = 1024;
/// A block measures at least this many values.
const PER_BLOCK: usize = 4096;

/// Sums four terms over each channel of `x` with the kernel `measure`, and hands the totals to the kernel `conclude`.
///
/// # Safety
/// Each kernel comes with its own last arguments. Images among them are like `x`, which is in `format`, vectors are
/// contiguous, and what `conclude` writes may be written.
unsafe fn per_channel(
    gpu: Gpu,
    x: &Tensor,
    format: Format,
    [measure, conclude]: [(&str, &[Argument<'_>]); 2],
) -> Result<()> {
    let (dtype, channels, count) = (x.dtype(), x.size(1)?, x.len() / x.size(1)?);
    let inner = if format == Format::ChannelsLast { 1 } else { count / x.size(0)? };
    // A warp reads neighbours, be they channels or pixels.
    let side_by_side = if inner == 1 { channels.min(32) } else { 1 };
    let parts = (BLOCKS / channels.div_ceil(side_by_side)).min(count * side_by_side / PER_BLOCK).max(1);
    let sums = gpu.empty(&Meta::new([channels, parts, 4], DType::F64, x.device()))?;
    let (images, index) = ([channels, inner, count].map(|size| size as u64), if x.len() < 1 << 31 { 32 } else { 64 });
    // SAFETY: `sums` is new and has four numbers for each channel of each block along y. The caller vouches for the rest.
    unsafe {
        gpu.kernel(&SOURCE, format_args!("{}<{dtype}, u{index}>", measure.0))?.launch(
            Grid::columns(channels, side_by_side, count.div_ceil(4)).repeated(parts),
            &[&[(&sums).into(), (&images).into()], measure.1].concat(),
        )?;
        gpu.kernel(&SOURCE, format_args!("{}<{dtype}>", conclude.0))?.launch(
            Teams::looping(channels, parts).grid(),
            &[&[(&sums).into(), parts.into(), (&images).into()], conclude.1].concat(),
        )
    }
}

/// A number for each channel, shaped to broadcast with `x`.
fn along_channels(vector: &Tensor, x: &Tensor) -> Result<Tensor> {
    vector.reshape(Shape::from(&vec![1; x.rank() - 1][..]).with(0, vector.len()))
}

fn wide(x: Expr<'_>) -> Expr<'_> {
    x.cast(x.dtype().computed_in())
}

/// `(x - mean) * scale`. Half of the difference is always finite.
fn scaled_distance<'a>(x: Expr<'a>, mean: Expr<'a>, scale: Expr<'a>) -> Expr<'a> {
    (wide(x) * 0.5 - mean * 0.5) * scale * 2.0
}

pub(crate) fn forward(op: &BatchNorm, gpu: Gpu, inputs: &[&Tensor], outputs: &[Meta]) -> Outputs {
    const ARGUMENTS: [&str; 4] = ["x", "mean", "scale", "shift"];
    fn affine([x, mean, scale, shift]: [Expr<'_>; 4]) -> Expr<'_> {
        scaled_distance(x, mean, scale) + shift
    }
    static PLAIN: Formula<4> = Formula::new(OP, ARGUMENTS, |all| [affine(all).cast(all[0].dtype())]);
    static RELU: Formula<4> = Formula::new(OP, ARGUMENTS, |all| [affine(all).relu().cast(all[0].dtype())]);
    if inputs[0].is_empty() {
        return Ok(None);
    }
    let format = Format::of(inputs[0])?;
    let (x, weight, bias) = (&format.arrange(gpu, inputs[0])?, &inputs[1].contiguous()?, &inputs[2].contiguous()?);
    // Only now, so that a view that is too large to copy has failed before the decomposition measures it.
    if x.dtype() == DType::F64 {
        return Ok(None);
    }
    let vector = || gpu.empty(&outputs[1]);
    let [mean, variance, scale, shift] = [vector()?, vector()?, vector()?, vector()?];
    let results = [&mean, &variance, &scale, &shift].map(Into::into);
    let conclude = [[x.into(), weight.into(), bias.into(), op.eps.into()], results].concat();
    // SAFETY: the four vectors are new.
    unsafe { per_channel(gpu, x, format, [("measure_values", &[x.into()]), ("statistics", &conclude)])? };
    let [center, scale, shift] = [&mean, &scale, &shift].map(|vector| along_channels(vector, x));
    let y = if op.relu { &RELU } else { &PLAIN }.apply([x, &center?, &scale?, &shift?].map(Into::into))?;
    Ok(Some(vec![y, mean, variance]))
}

pub(crate) fn backward(
    op: &BatchNorm,
    gpu: Gpu,
    call: &Call<'_>,
    cotangents: &[Option<Tensor>],
    wanted: &[bool],
) -> Result<Option<Derivatives>> {
    const ARGUMENTS: [&str; 8] = ["x", "y", "dy", "mean", "inverse", "tilt", "shift", "scale"];
    static D_X: Formula<8> = Formula::new(OP, ARGUMENTS, |[x, y, dy, mean, inverse, tilt, shift, scale]| {
        let pull = wide(y).le(0.0).select(0.0, wide(dy));
        [((pull - scaled_distance(x, mean, inverse) * tilt - shift) * scale).cast(x.dtype())]
    });
    let ([x, weight, _], [y, mean, _], [Some(dy), None, None]) = (call.inputs, call.outputs, cotangents) else {
        return Ok(None);
    };
    if x.dtype() == DType::F64 {
        return Ok(None);
    }
    let format = Format::of(x)?;
    let (x, dy) = (&format.arrange(gpu, x)?, &format.arrange(gpu, dy)?);
    let y = op.relu.then(|| format.arrange(gpu, y)).transpose()?;
    let weight = &weight.contiguous()?;
    let (d_weight, d_bias) = (gpu.empty(weight.meta())?, gpu.empty(weight.meta())?);
    let factors = &gpu.empty(&mean.meta().with_shape([5, mean.len()]))?;
    let measure = [x.into(), y.as_ref().into(), dy.into()];
    let conclude = [x.into(), weight.into(), op.eps.into(), (&d_weight).into(), (&d_bias).into(), factors.into()];
    // SAFETY: the two gradients and the factors are new.
    unsafe { per_channel(gpu, x, format, [("measure_pulls", &measure), ("gradients", &conclude)])? };
    let dx = wanted[0].then(|| {
        let factor = |row: usize| along_channels(&factors.at(0, row)?, x);
        let factors = [factor(0)?, factor(1)?, factor(2)?, factor(3)?, factor(4)?];
        let [mean, inverse, tilt, shift, scale] = factors.each_ref().map(Into::into);
        let y = y.as_ref().map_or(1.0.into(), Into::into);
        D_X.apply([x.into(), y, dy.into(), mean, inverse, tilt, shift, scale])
    });
    Ok(Some(vec![dx.transpose()?, Some(d_weight), Some(d_bias)]))
}
