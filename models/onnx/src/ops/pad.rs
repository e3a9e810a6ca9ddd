//! Padding and cropping.

use sinew_ops_core::{DType, Error, Result, Scalar, Tensor};

use super::{Op, axes_in, lies_channels_last, one};
use crate::attributes::{Attributes, missing};
use crate::plan::Kernel;

pub(super) const OPS: &[Op] = &[("Pad", 4, pad)];

#[derive(Clone, Copy, PartialEq)]
enum Mode {
    Constant,
    Reflect,
    Edge,
    Wrap,
}

const MODES: &[(&str, Mode)] =
    &[("constant", Mode::Constant), ("reflect", Mode::Reflect), ("edge", Mode::Edge), ("wrap", Mode::Wrap)];

fn pad(attributes: &Attributes) -> Result<Kernel> {
    let mode = attributes.choice("mode", MODES)?;
    let pads = attributes.ints("pads")?;
    let default = attributes.float_or("value", 0.0)?;
    one(move |inputs| {
        let x = inputs.get(0)?;
        let pads = inputs.ints_or(1, &pads)?.ok_or_else(|| missing("pads"))?;
        let axes = inputs.maybe_ints(3)?.unwrap_or_else(|| (0..x.rank() as i64).collect());
        let (x, widths) = crop(x, &pads, &axes)?;
        if mode != Mode::Constant {
            return widths.into_iter().enumerate().try_fold(x, |x, (axis, width)| continue_axis(&x, axis, width, mode));
        }
        match inputs.maybe(2)?.filter(|value| !value.is_empty()) {
            None => with_constant(&x, widths, default.into()),
            Some(value) if value.tracer().is_none() => with_constant(&x, widths, scalar(&value)?),
            Some(value) => {
                let inside = Tensor::ones(x.shape(), DType::Bool, x.device())?.pad(&widths, false)?;
                inside.select(&x.pad(&widths, 0)?, &value.reshape([0usize; 0])?)
            }
        }
    })
}

fn scalar(value: &Tensor) -> Result<Scalar> {
    Ok(match value.dtype() {
        DType::I64 => value.item::<i64>()?.into(),
        DType::U64 => value.item::<u64>()?.into(),
        _ => value.cast(DType::F64)?.item::<f64>()?.into(),
    })
}

/// Cuts off what negative `pads` ask for, and gives the widths that are left to add on each axis.
fn crop(mut x: Tensor, pads: &[i64], axes: &[i64]) -> Result<(Tensor, Vec<(usize, usize)>)> {
    if pads.len() != 2 * axes.len() {
        return Err(Error::invalid(format!("expected {} pads, got {pads:?}", 2 * axes.len())));
    }
    let positive = |pad: i64| usize::try_from(pad.max(0)).unwrap_or(usize::MAX);
    let mut widths = vec![(0, 0); x.rank()];
    for (nth, axis) in axes_in(axes, x.rank())?.into_iter().enumerate() {
        let (before, after) = (pads[nth], pads[axes.len() + nth]);
        let size = x.shape()[axis];
        let start = positive(before.saturating_neg()).min(size);
        let end = size.saturating_sub(positive(after.saturating_neg())).max(start);
        x = x.narrow(axis, start, end - start)?;
        // A cut that is longer than the axis goes on into the padding of the other side.
        let surplus = |pad: i64| positive(pad.saturating_neg()).saturating_sub(size);
        widths[axis] =
            (positive(before).saturating_sub(surplus(after)), positive(after).saturating_sub(surplus(before)));
    }
    Ok((x, widths))
}

pub(super) fn with_constant(x: &Tensor, mut widths: Vec<(usize, usize)>, value: Scalar) -> Result<Tensor> {
    if widths.iter().all(|&width| width == (0, 0)) {
        return Ok(x.clone());
    }
    if !lies_channels_last(x) {
        return x.pad(widths, value);
    }
    widths[1..].rotate_left(1);
    x.move_axis(1, -1)?.pad(widths, value)?.move_axis(-1, 1)
}

/// Pads one axis with elements of `x`.
fn continue_axis(x: &Tensor, axis: usize, (before, after): (usize, usize), mode: Mode) -> Result<Tensor> {
    if (before, after) == (0, 0) {
        return Ok(x.clone());
    }
    let size = x.shape()[axis];
    let last = size.saturating_sub(1);
    if mode == Mode::Reflect && before.max(after) <= last {
        let head = x.narrow(axis, 1, before)?.flip(axis)?;
        let tail = x.narrow(axis, last - after, after)?.flip(axis)?;
        return Tensor::concat(&[&head, x, &tail], axis);
    }
    let positions = Tensor::iota(size.saturating_add(before).saturating_add(after), x.device())?.sub(before)?;
    let sources = match mode {
        Mode::Reflect => formula!(|at, last| last - (at % (last * 2.0) - last).abs(); &positions, last)?,
        Mode::Wrap => positions.remainder(size)?,
        _ => positions.clamp(0, last)?,
    };
    x.take(&sources, axis)
}
