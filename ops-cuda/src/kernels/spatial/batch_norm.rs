//! Batch normalization in training: one pass to measure and one to apply, in each direction and in either format.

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

/// Sums two terms over each channel of `x` with the kernel `measure`, and hands the totals to the kernel `conclude`.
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
    let sums = gpu.empty(&Meta::new([channels, parts, 2], DType::F64, x.device()))?;
    let (images, index) = ([channels, inner, count].map(|size| size as u64), if x.len() < 1 << 31 { 32 } else { 64 });
    // SAFETY: `sums` is new and has a pair for each channel of each block along y. The caller vouches for the rest.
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

pub(crate) fn forward(op: &BatchNorm, gpu: Gpu, inputs: &[&Tensor], outputs: &[Meta]) -> Outputs {
    const ARGUMENTS: [&str; 4] = ["x", "mean", "scale", "bias"];
    fn affine([x, mean, scale, bias]: [Expr<'_>; 4]) -> Expr<'_> {
        (wide(x) - mean) * scale + wide(bias)
    }
    static PLAIN: Formula<4> = Formula::new(OP, ARGUMENTS, |all| [affine(all).cast(all[0].dtype())]);
    static RELU: Formula<4> = Formula::new(OP, ARGUMENTS, |all| [affine(all).relu().cast(all[0].dtype())]);
    if inputs[0].is_empty() {
        return Ok(None);
    }
    let format = Format::of(inputs[0])?;
    let (x, weight) = (&format.arrange(gpu, inputs[0])?, &inputs[1].contiguous()?);
    let (mean, variance, scale) = (gpu.empty(&outputs[1])?, gpu.empty(&outputs[1])?, gpu.empty(&outputs[1])?);
    let conclude = [x.into(), weight.into(), op.eps.into(), (&mean).into(), (&variance).into(), (&scale).into()];
    // SAFETY: the three vectors are new.
    unsafe { per_channel(gpu, x, format, [("measure_values", &[x.into()]), ("statistics", &conclude)])? };
    let [center, scale, bias] = [&mean, &scale, inputs[2]].map(|vector| along_channels(vector, x));
    let y = if op.relu { &RELU } else { &PLAIN }.apply([x, &center?, &scale?, &bias?].map(Into::into))?;
    Ok(Some(vec![y, mean, variance]))
}

pub(crate) fn backward(
    op: &BatchNorm,
    gpu: Gpu,
    call: &Call<'_>,
    cotangents: &[Option<Tensor>],
    wanted: &[bool],
) -> Result<Option<Derivatives>> {
    static D_X: Formula<7> =
        Formula::new(OP, ["x", "y", "dy", "mean", "scale", "tilt", "shift"], |[x, y, dy, mean, scale, tilt, shift]| {
            [(wide(y).le(0.0).select(0.0, wide(dy)) * scale - (wide(x) - mean) * tilt - shift).cast(x.dtype())]
        });
    let ([x, weight, _], [y, mean, variance], [Some(dy), None, None]) = (call.inputs, call.outputs, cotangents) else {
        return Ok(None);
    };
    let format = Format::of(x)?;
    let (x, dy) = (&format.arrange(gpu, x)?, &format.arrange(gpu, dy)?);
    let y = op.relu.then(|| format.arrange(gpu, y)).transpose()?;
    let (weight, mean, variance) = (&weight.contiguous()?, &mean.contiguous()?, &variance.contiguous()?);
    let (d_weight, d_bias) = (gpu.empty(weight.meta())?, gpu.empty(weight.meta())?);
    let factors = &gpu.empty(&mean.meta().with_shape([3, mean.len()]))?;
    let measure = [x.into(), y.as_ref().into(), dy.into(), mean.into()];
    let conclude =
        [variance.into(), weight.into(), op.eps.into(), (&d_weight).into(), (&d_bias).into(), factors.into()];
    // SAFETY: the two gradients and the factors are new.
    unsafe { per_channel(gpu, x, format, [("measure_pulls", &measure), ("gradients", &conclude)])? };
    let dx = wanted[0].then(|| {
        let [scale, tilt, shift] = [0, 1, 2].map(|row| along_channels(&factors.at(0, row)?, x));
        let (y, mean) = (y.as_ref().map_or(1.0.into(), Into::into), &along_channels(mean, x)?);
        D_X.apply([x.into(), y, dy.into(), mean.into(), (&scale?).into(), (&tilt?).into(), (&shift?).into()])
    });
    Ok(Some(vec![dx.transpose()?, Some(d_weight), Some(d_bias)]))
}
