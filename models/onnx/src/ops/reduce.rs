//! Combining the elements along axes.

use sinew_ops_core::{DType, Keep, Result, Scalar, Tensor};

use super::{Op, axes_in, axis_in, one};
use crate::attributes::Attributes;
use crate::plan::Kernel;

pub(super) const OPS: &[Op] = &[
    ("ReduceSum", 2, |attributes| reduce(attributes, |x, axes| x.sum(Keep(axes)))),
    ("ReduceMean", 2, |attributes| reduce(attributes, |x, axes| x.mean(Keep(axes)))),
    ("ReduceMax", 2, |attributes| reduce(attributes, |x, axes| extreme(x, axes, true))),
    ("ReduceMin", 2, |attributes| reduce(attributes, |x, axes| extreme(x, axes, false))),
    ("ReduceProd", 2, |attributes| reduce(attributes, |x, axes| axes.iter().try_fold(x.clone(), product))),
    ("ReduceL1", 2, |attributes| reduce(attributes, |x, axes| x.abs()?.sum(Keep(axes)))),
    ("ReduceL2", 2, |attributes| reduce(attributes, |x, axes| wide(x)?.square()?.sum(Keep(axes))?.sqrt())),
    ("ReduceSumSquare", 2, |attributes| reduce(attributes, |x, axes| x.square()?.sum(Keep(axes)))),
    ("ReduceLogSum", 2, |attributes| reduce(attributes, |x, axes| wide(x)?.sum(Keep(axes))?.log())),
    ("ReduceLogSumExp", 2, |attributes| reduce(attributes, log_sum_exp)),
    ("ArgMax", 1, |attributes| position(attributes, |x, axis| x.argmax(Keep(axis)))),
    ("ArgMin", 1, |attributes| position(attributes, |x, axis| x.argmin(Keep(axis)))),
    ("CumSum", 2, |attributes| running(attributes, 0, |x, axis| x.cumsum(axis)?.cast(x.dtype()))),
    ("CumProd", 2, |attributes| running(attributes, 1, running_product)),
];

/// `combine` keeps the axes, and may give a wider dtype.
fn reduce(attributes: &Attributes, combine: fn(&Tensor, &[usize]) -> Result<Tensor>) -> Result<Kernel> {
    let axes = attributes.ints("axes")?;
    let keeps_axes = attributes.flag("keepdims", true)?;
    let none_means_all = !attributes.flag("noop_with_empty_axes", false)?;
    one(move |inputs| {
        let x = inputs.get(0)?;
        let mut axes = axes_in(&inputs.ints_or(1, &axes)?.unwrap_or_default(), x.rank())?;
        if axes.is_empty() && none_means_all {
            axes = (0..x.rank()).collect();
        }
        let result = combine(&x, &axes)?.cast(x.dtype())?;
        if keeps_axes { Ok(result) } else { result.squeeze(axes) }
    })
}

/// `x` as floats of 32 bits or more.
fn wide(x: &Tensor) -> Result<Tensor> {
    x.cast(if x.dtype().is_float() { x.dtype().computed_in() } else { DType::F64 })
}

/// Over no elements, it is the number that any other would beat.
fn extreme(x: &Tensor, axes: &[usize], is_largest: bool) -> Result<Tensor> {
    if x.dtype() == DType::Bool {
        return if is_largest { x.any(Keep(axes)) } else { x.all(Keep(axes)) };
    }
    if x.is_empty() {
        let limit = if is_largest { f64::NEG_INFINITY } else { f64::INFINITY };
        return Tensor::full(x.sum(Keep(axes))?.shape(), Scalar::from(limit).cast(x.dtype()), x.dtype(), x.device());
    }
    if is_largest { x.max(Keep(axes)) } else { x.min(Keep(axes)) }
}

fn log_sum_exp(x: &Tensor, axes: &[usize]) -> Result<Tensor> {
    let x = wide(x)?;
    let largest = extreme(&x, axes, true)?.stop_gradient()?;
    let shift = largest.is_finite()?.select(&largest, 0.0)?;
    x.sub(&shift)?.exp()?.sum(Keep(axes))?.log()?.add(&shift)
}

/// Pads the start of `axis` with `count` times `value`.
fn prepend(x: &Tensor, axis: usize, count: usize, value: i64) -> Result<Tensor> {
    let mut widths = vec![(0, 0); x.rank()];
    widths[axis].0 = count;
    x.pad(widths, value)
}

/// Multiplies halves, so that the derivative is right where an element is zero.
fn product(mut x: Tensor, &axis: &usize) -> Result<Tensor> {
    while x.shape()[axis] != 1 {
        let half = x.shape()[axis].div_ceil(2).max(1);
        let even = prepend(&x, axis, 2 * half - x.shape()[axis], 1)?;
        x = even.narrow(axis, 0, half)?.mul(&even.narrow(axis, half, half)?)?;
    }
    Ok(x)
}

/// After each step, an element has the product of twice as many.
fn running_product(x: &Tensor, axis: usize) -> Result<Tensor> {
    let size = x.shape()[axis];
    let mut x = x.clone();
    let mut reach = 1;
    while reach < size {
        x = x.mul(&prepend(&x.narrow(axis, 0, size - reach)?, axis, reach, 1)?)?;
        reach *= 2;
    }
    Ok(x)
}

fn running(attributes: &Attributes, neutral: i64, accumulate: fn(&Tensor, usize) -> Result<Tensor>) -> Result<Kernel> {
    let is_exclusive = attributes.flag("exclusive", false)?;
    let is_reversed = attributes.flag("reverse", false)?;
    one(move |inputs| {
        let x = inputs.get(0)?;
        let axis = axis_in(inputs.int(1)?, x.rank())?;
        let orient = |x: Tensor| if is_reversed { x.flip(axis) } else { Ok(x) };
        let mut x = orient(x)?;
        if is_exclusive {
            x = prepend(&x, axis, 1, neutral)?.slice(axis, ..-1)?;
        }
        orient(accumulate(&x, axis)?)
    })
}

fn position(attributes: &Attributes, find: fn(&Tensor, usize) -> Result<Tensor>) -> Result<Kernel> {
    let axis = attributes.int_or("axis", 0)?;
    let keeps_axis = attributes.flag("keepdims", true)?;
    let wants_last = attributes.flag("select_last_index", false)?;
    one(move |inputs| {
        let x = inputs.get(0)?;
        let axis = axis_in(axis, x.rank())?;
        let found = match wants_last {
            true => find(&x.flip(axis)?, axis)?.neg()?.add(x.shape()[axis] - 1)?,
            false => find(&x, axis)?,
        };
        if keeps_axis { Ok(found) } else { found.squeeze(axis) }
    })
}
