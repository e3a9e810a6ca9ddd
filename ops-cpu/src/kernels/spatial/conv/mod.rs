//! Convolution and its two gradients. Shapes alone choose the method, so the bits don't depend on threads or caches.

mod blocks;
mod depthwise;
mod direct;
mod epilogue;
mod filter;
mod narrow;
mod phases;
mod planar;
mod sliding;
mod spreading;
mod sweep;
mod winograd;

use std::sync::Arc;

use sinew_ops_core::extend::Meta;
use sinew_ops_core::internal::primitives::{Conv, ConvGeometry, ConvRole};
use sinew_ops_core::{DType, Result, Tensor};

use self::epilogue::{Epilogue, finish_images};
use self::filter::Filter;
use self::sweep::{Method, Sweep};
use super::images::{Images, channels_last, into_images};
use crate::kernels::{Outputs, one};
use crate::toolkit::activation::is_fused;
use crate::toolkit::{Buffer, Isa, derived_on_reuse};

pub(crate) fn conv(op: &Conv, inputs: &[&Tensor], outputs: &[Meta]) -> Outputs {
    let (a, b, result, geometry) = (inputs[0], inputs[1], &outputs[0], &op.geometry);
    if result.dtype != DType::F32 || a.is_empty() || b.is_empty() || !is_fused(op.epilogue.activation) {
        return Ok(None);
    }
    if op.role == ConvRole::Weight {
        return if op.epilogue.is_empty() { one(weight_gradient(geometry, a, b)?) } else { Ok(None) };
    }
    if blocks::suits(op, a) {
        return one(blocks::forward(op, inputs, &result.shape)?);
    }
    // Each channel has several filters of its own. Repeating it makes that a depthwise convolution.
    let copies = b.shape()[0] / geometry.groups;
    if is_repeated_depthwise(geometry.groups, b.shape()[1], copies) {
        let mut spread = op.clone();
        spread.geometry.groups *= copies;
        if op.role == ConvRole::Output {
            return conv(&spread, &[&[&repeat_channels(a, copies)?], &inputs[1..]].concat(), outputs);
        } else if op.epilogue.is_empty() {
            let each = convolve(&spread, a, b, Epilogue::default(), &result.shape.with(1, b.shape()[0]))?;
            return one(each.reshape(result.shape.insert(2, copies))?.sum(2)?);
        }
        return Ok(None);
    }
    let dense = |extra: &&Tensor| if extra.rank() == 1 { extra.contiguous() } else { channels_last(extra) };
    let extras = inputs[2..].iter().map(dense).collect::<Result<Vec<_>>>()?;
    let terms = extras.iter().map(|extra| Ok(extra.as_strided()?.0)).collect::<Result<Vec<_>>>()?;
    let method = if planar::suits(op, a, &result.shape) { planar::forward } else { convolve };
    one(method(op, a, b, op.epilogue.with_terms(terms), &result.shape)?)
}

fn is_repeated_depthwise(groups: usize, inputs_per_group: usize, outputs_per_group: usize) -> bool {
    groups > 1 && inputs_per_group == 1 && (2..16).contains(&outputs_per_group)
}

fn repeat_channels(x: &Tensor, copies: usize) -> Result<Tensor> {
    let pixels = x.permute([0, 2, 3, 1])?;
    pixels.unsqueeze(4)?.broadcast_to(pixels.meta().shape.insert(4, copies))?.flatten(3, 4)?.permute([0, 3, 1, 2])
}

fn convolve(op: &Conv, x: &Tensor, weight: &Tensor, epilogue: Epilogue<'_>, shape: &[usize]) -> Result<Tensor> {
    let (geometry, transposed) = (&op.geometry, op.role == ConvRole::Image);
    let channels = [x.shape()[1], shape[1]].map(|channels| channels / geometry.groups);
    let sweep = |axes| Sweep { axes, images: shape[0], groups: geometry.groups, channels };
    let spreading = spreading::Kernel::of(geometry, channels).filter(|_| transposed);
    let sweeps: Vec<Sweep> = match transposed && spreading.is_none() {
        true => phases::axes(geometry).map(sweep).collect(),
        false => vec![sweep(sweep::axes(geometry))],
    };

    let filter = || Filter::new(weight, geometry.groups, transposed);
    let prepare = || {
        let filter = filter()?;
        sweeps.iter().map(|sweep| sweep.prepare(sweep.method(), &filter)).collect::<Result<Vec<_>>>()
    };
    let key: Vec<_> = sweeps.iter().map(|sweep| (sweep.method(), sweep.axes.map(|axis| axis.taps))).collect();
    let prepared = derived_on_reuse(weight, (key, geometry.groups, transposed), prepare)?;
    let prepared = prepared.map_or_else(|| prepare().map(Arc::new), Ok)?;

    let run = |nth: usize, x: &Tensor, epilogue: Epilogue<'_>| {
        let (sweep, weights) = (&sweeps[nth], &prepared[nth]);
        let mut y = Buffer::new(sweep.pixels() * shape[1])?;
        match sweep.method() {
            Method::Direct => direct::forward(sweep, x, weights, epilogue, &mut y)?,
            Method::Depthwise => depthwise::forward(sweep, Images::of(&channels_last(x)?)?, weights, epilogue, &mut y),
            Method::Winograd(scheme) => {
                if scheme.forward(sweep, Images::of(&channels_last(x)?)?, weights, epilogue, &mut y)? {
                    finish_images(&epilogue, &mut y);
                } else {
                    direct::forward(sweep, x, &direct::prepare(sweep, &filter()?)?, epilogue, &mut y)?;
                }
            }
        }
        Ok(y)
    };
    if !transposed || geometry.stride == [1, 1] {
        return into_images(run(0, x, epilogue)?, shape);
    }
    let x = channels_last(x)?;
    if let Some(kernel) = spreading {
        return into_images(kernel.run(geometry, Images::of(&x)?, &prepared[0], epilogue, shape)?, shape);
    }
    let parts = (0..sweeps.len()).map(|nth| run(nth, &x, Epilogue::default())).collect::<Result<Vec<_>>>()?;
    into_images(phases::interleave(geometry, &parts, epilogue, shape)?, shape)
}

fn weight_gradient(geometry: &ConvGeometry, x: &Tensor, dy: &Tensor) -> Result<Tensor> {
    let (groups, [height, width]) = (geometry.groups, geometry.kernel);
    let [inputs, outputs] = [x.shape()[1] / groups, dy.shape()[1] / groups];
    if is_repeated_depthwise(groups, inputs, outputs) {
        let mut spread = *geometry;
        spread.groups *= outputs;
        return weight_gradient(&spread, &repeat_channels(x, outputs)?, dy);
    }
    let sweep = Sweep { axes: sweep::axes(geometry), images: x.shape()[0], groups, channels: [inputs, outputs] };
    let shape = [groups * outputs, inputs, height, width];
    if groups == 1 && geometry.stride == [1, 1] && 2 * outputs <= Isa::current().lanes().min(inputs) {
        return direct::narrow_weight_gradient(&sweep, Images::of(&channels_last(x)?)?, dy)?.into_tensor(shape);
    }
    let dy = channels_last(dy)?;
    let dy = Images::of(&dy)?;
    let by_tap = match sweep.gradient_method() {
        Method::Direct if direct::is_worth_unfolding(&sweep) => {
            return direct::unfolded_weight_gradient(&sweep, x, dy)?.into_tensor(shape);
        }
        Method::Direct => None,
        Method::Winograd(scheme) => scheme.weight_gradient(&sweep, Images::of(&channels_last(x)?)?, dy)?,
        Method::Depthwise => Some(depthwise::weight_gradient(&sweep, Images::of(&channels_last(x)?)?, dy)?),
    };
    let by_tap = by_tap.map_or_else(|| direct::weight_gradient(&sweep, x, dy), Ok)?;
    // Moving whole lines and then transposing is faster than one scattered copy.
    let by_input = by_tap.reshape([height * width, inputs, groups * outputs])?.transpose(0, 1)?.contiguous()?;
    by_input.move_axis(2, 0)?.contiguous()?.reshape(shape)
}
