//! Joining, cutting and rearranging tensors.

use sinew_ops_core::{Error, Result, Tensor};

use super::{ANY, Op, along, axes_in, axis_in, dims, lies_channels_last, many, one, sizes, vector, with_channels_last};
use crate::attributes::{Attributes, missing};
use crate::plan::Kernel;
use crate::run::Inputs;

pub(super) const OPS: &[Op] = &[
    ("Concat", ANY, concat),
    ("Split", 2, split),
    ("Slice", 5, slice),
    ("Tile", 2, |_| one(tile)),
    ("DepthToSpace", 1, depth_to_space),
    ("SpaceToDepth", 1, space_to_depth),
    ("Trilu", 2, triangle),
    ("ReverseSequence", 2, reverse_sequence),
];

fn concat(attributes: &Attributes) -> Result<Kernel> {
    let axis = attributes.int("axis")?.ok_or_else(|| missing("axis"))?;
    one(move |inputs| {
        let rank = inputs.get(0)?.rank();
        let axis = axis_in(axis, rank)?;
        let parts = inputs.all()?;
        if !parts.iter().any(lies_channels_last) {
            return Tensor::concat(&parts, axis);
        }
        let parts = parts.iter().map(|part| part.move_axis(1, -1)).collect::<Result<Vec<_>>>()?;
        Tensor::concat(&parts, with_channels_last(axis, rank))?.move_axis(-1, 1)
    })
}

fn split(attributes: &Attributes) -> Result<Kernel> {
    attributes.ignore(&["num_outputs"]);
    let axis = attributes.int_or("axis", 0)?;
    let given = attributes.ints("split")?;
    let count = attributes.outputs.max(1);
    many(move |inputs| {
        let x = inputs.get(0)?;
        let axis = axis_in(axis, x.rank())?;
        if let Some(given) = inputs.ints_or(1, &given)?.filter(|given| !given.is_empty()) {
            return x.split(sizes("split", &given)?, axis);
        }
        let size = x.shape()[axis];
        let part = size.div_ceil(count);
        x.split((0..count).map(|nth| part.min(size.saturating_sub(nth * part))).collect::<Vec<_>>(), axis)
    })
}

fn slice(attributes: &Attributes) -> Result<Kernel> {
    let starts = attributes.ints("starts")?;
    let ends = attributes.ints("ends")?;
    let axes = attributes.ints("axes")?;
    one(move |inputs| {
        let mut x = inputs.get(0)?;
        let starts = inputs.ints_or(1, &starts)?.ok_or_else(|| missing("starts"))?;
        let ends = inputs.ints_or(2, &ends)?.ok_or_else(|| missing("ends"))?;
        let axes = inputs.ints_or(3, &axes)?.unwrap_or_else(|| (0..starts.len() as i64).collect());
        let steps = inputs.maybe_ints(4)?.unwrap_or_else(|| vec![1; starts.len()]);
        if [ends.len(), axes.len(), steps.len()] != [starts.len(); 3] {
            return Err(Error::invalid("the starts, ends, axes and steps differ in number"));
        }
        for (nth, axis) in axes_in(&axes, x.rank())?.into_iter().enumerate() {
            x = slice_axis(&x, axis, starts[nth], ends[nth], steps[nth])?;
        }
        Ok(x)
    })
}

fn slice_axis(x: &Tensor, axis: usize, start: i64, end: i64, step: i64) -> Result<Tensor> {
    let size = x.shape()[axis] as i64;
    let locate = |bound: i64, low: i64, high: i64| (if bound < 0 { bound + size } else { bound }).max(low).min(high);
    let stride = usize::try_from(step.unsigned_abs()).unwrap_or(usize::MAX);
    if step >= 0 {
        return x.slice_step(axis, locate(start, 0, size) as isize..locate(end, 0, size) as isize, stride);
    }
    let last = locate(start, 0, size - 1);
    let first = locate(end, -1, size - 1) + 1;
    x.slice(axis, first as isize..last as isize + 1)?.flip(axis)?.slice_step(axis, .., stride)
}

fn tile(inputs: &Inputs) -> Result<Tensor> {
    let x = inputs.get(0)?;
    let repeats = sizes("repeats", &inputs.ints(1)?)?;
    if repeats.len() != x.rank() {
        return Err(Error::invalid(format!("expected repeats for {} axes, got {repeats:?}", x.rank())));
    }
    let pairs = || repeats.iter().zip(x.shape());
    let single: Vec<usize> = pairs().flat_map(|(_, &size)| [1, size]).collect();
    let repeated: Vec<usize> = pairs().flat_map(|(&times, &size)| [times, size]).collect();
    let joined: Vec<usize> = pairs().map(|(&times, &size)| times.saturating_mul(size)).collect();
    x.reshape(single)?.broadcast_to(repeated)?.reshape(joined)
}

/// The side of a block, and whether the channel varies slowest among the depth.
fn blocks(attributes: &Attributes) -> Result<(usize, bool)> {
    let side = attributes.count("blocksize")?.ok_or_else(|| missing("blocksize"))?;
    Ok((side, attributes.choice("mode", &[("DCR", false), ("CRD", true)])?))
}

fn depth_to_space(attributes: &Attributes) -> Result<Kernel> {
    let (side, channel_first) = blocks(attributes)?;
    one(move |inputs| {
        let x = inputs.get(0)?;
        let [batch, depth, height, width] = dims(&x)?;
        let channels = depth / side / side;
        let pixels = match channel_first {
            true => x.reshape([batch, channels, side, side, height, width])?.permute([0, 4, 2, 5, 3, 1])?,
            false => x.reshape([batch, side, side, channels, height, width])?.permute([0, 4, 1, 5, 2, 3])?,
        };
        pixels.flatten(3, 4)?.flatten(1, 2)?.move_axis(3, 1)
    })
}

fn space_to_depth(attributes: &Attributes) -> Result<Kernel> {
    let (side, channel_first) = blocks(attributes)?;
    one(move |inputs| {
        let x = inputs.get(0)?;
        let [batch, channels, height, width] = dims(&x)?;
        let blocks = x.reshape([batch, channels, height / side, side, width / side, side])?;
        blocks.permute(if channel_first { [0, 1, 3, 5, 2, 4] } else { [0, 3, 5, 1, 2, 4] })?.flatten(1, 3)
    })
}

fn triangle(attributes: &Attributes) -> Result<Kernel> {
    let is_upper = attributes.flag("upper", true)?;
    one(move |inputs| {
        let diagonal = inputs.int_or(1, 0)?.clamp(i32::MIN.into(), i32::MAX.into()) as isize;
        if is_upper { inputs.get(0)?.triu(diagonal) } else { inputs.get(0)?.tril(diagonal) }
    })
}

fn reverse_sequence(attributes: &Attributes) -> Result<Kernel> {
    let batch_axis = attributes.int_or("batch_axis", 1)?;
    let time_axis = attributes.int_or("time_axis", 0)?;
    one(move |inputs| {
        let x = inputs.get(0)?;
        let time_axis = axis_in(time_axis, x.rank())?;
        let lengths = along(&vector(inputs.ints(1)?, x.device())?, axis_in(batch_axis, x.rank())?, x.rank())?;
        let steps = along(&Tensor::iota(x.shape()[time_axis], x.device())?, time_axis, x.rank())?;
        let sources = formula!(|step, length| step.lt(length).select(length - step - 1.0, step); &steps, &lengths)?;
        x.gather(&sources.broadcast_to(x.shape())?, time_axis)
    })
}
