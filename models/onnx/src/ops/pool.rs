//! Pooling, over any number of axes.

use sinew_ops_core::spatial::PoolOptions;
use sinew_ops_core::{DType, Error, Keep, Result, Scalar, Tensor};

use super::window::{Axis, Padding, Window};
use super::{Op, along, many, one, pad, product, sides, sizes, unary};
use crate::attributes::{Attributes, missing};
use crate::plan::Kernel;

pub(super) const OPS: &[Op] = &[
    ("MaxPool", 1, max_pool),
    ("AveragePool", 1, average_pool),
    ("LpPool", 1, lp_pool),
    ("GlobalAveragePool", 1, |_| unary(global_average)),
    ("GlobalMaxPool", 1, |_| unary(|x| x.max(all_sides(x)?))),
    ("GlobalLpPool", 1, global_lp_pool),
    ("MaxUnpool", 3, max_unpool),
];

fn all_sides(x: &Tensor) -> Result<Keep<Vec<usize>>> {
    Ok(Keep((2..2 + sides(x)?.len()).collect()))
}

fn global_average(x: &Tensor) -> Result<Tensor> {
    x.mean(all_sides(x)?)
}

fn global_lp_pool(attributes: &Attributes) -> Result<Kernel> {
    let power = attributes.count("p")?.unwrap_or(2) as f64;
    one(move |inputs| {
        let x = inputs.get(0)?;
        x.abs()?.pow(power)?.sum(all_sides(&x)?)?.pow(power.recip())
    })
}

struct Pool {
    window: Window,
    rounds_up: bool,
}

impl Pool {
    fn new(attributes: &Attributes) -> Result<Self> {
        let window = Window::new(attributes)?;
        if window.taps.is_empty() {
            return Err(missing("kernel_shape"));
        }
        let rounds_up = attributes.flag("ceil_mode", false)? && window.padding == Padding::Given;
        Ok(Self { window, rounds_up })
    }

    fn axes(&self, x: &Tensor) -> Result<Vec<Axis>> {
        self.window.axes(sides(x)?, &self.window.taps)
    }

    /// The options of the pooling kernels, if those can do this.
    fn options(&self, x: &Tensor, axes: &[Axis]) -> Option<PoolOptions> {
        let axes = <[Axis; 2]>::try_from(axes).ok().filter(|_| x.dtype().is_float())?;
        let is_plain = |axis: &Axis| axis.dilation == 1 && axis.before == axis.after && axis.before <= axis.taps / 2;
        let options = PoolOptions::new(axes.map(|axis| axis.taps)).stride(axes.map(|axis| axis.stride));
        axes.iter().all(is_plain).then(|| options.padding(axes.map(|axis| axis.before)).ceil_mode(self.rounds_up))
    }

    /// What each tap meets along axis `at` of `x`, with `outside` for the padding.
    fn taps(&self, x: &Tensor, at: usize, axis: &Axis, outside: Scalar) -> Result<Vec<Tensor>> {
        let count = axis.outputs(self.rounds_up)?;
        let span = (count.saturating_sub(1) * axis.stride).saturating_add(axis.reach());
        let mut widths = vec![(0, 0); x.rank()];
        widths[at] = (axis.before, span.saturating_sub(axis.before + axis.size));
        let padded = pad::with_constant(x, widths, outside)?;
        let tap =
            |nth: usize| padded.slice_step(at, (nth * axis.dilation) as isize.., axis.stride)?.narrow(at, 0, count);
        (0..axis.taps).map(tap).collect()
    }

    fn sum_along(&self, x: &Tensor, at: usize, axis: &Axis) -> Result<Tensor> {
        let taps = self.taps(x, at, axis, 0.into())?;
        taps[1..].iter().try_fold(taps[0].clone(), |sum, tap| sum.add(tap))
    }

    fn average(&self, x: &Tensor, counts_padding: bool) -> Result<Tensor> {
        let axes = self.axes(x)?;
        if let Some(options) = self.options(x, &axes) {
            return x.avg_pool2d(options.count_include_pad(counts_padding));
        }
        let mut y = x.cast(x.dtype().computed_in())?;
        for (at, axis) in (2..).zip(&axes) {
            let mut counted = *axis;
            let mut cells = Tensor::ones([axis.size], y.dtype(), y.device())?;
            if counts_padding {
                cells = cells.pad([(axis.before, axis.after)], 1)?;
                counted = Axis { size: cells.len(), before: 0, after: 0, ..counted };
            }
            let sums = self.sum_along(&y, at, axis)?;
            let counts = self.sum_along(&cells, 0, &counted)?.narrow(0, 0, sums.shape()[at])?;
            y = sums.div(&along(&counts, at, y.rank())?)?;
        }
        y.cast(x.dtype())
    }

    fn max(&self, x: &Tensor) -> Result<Tensor> {
        let axes = self.axes(x)?;
        if let Some(options) = self.options(x, &axes) {
            return x.max_pool2d(options);
        }
        (2..).zip(&axes).try_fold(x.clone(), |y, (at, axis)| {
            let taps = self.taps(&y, at, axis, lowest(x))?;
            taps[1..].iter().try_fold(taps[0].clone(), |largest, tap| largest.maximum(tap))
        })
    }

    /// The entry of `positions` at the first maximum of each window.
    fn argmax(&self, x: &Tensor, mut positions: Tensor) -> Result<Tensor> {
        let mut values = x.stop_gradient()?;
        for (nth, axis) in self.axes(x)?.iter().enumerate().rev() {
            let taps = self.taps(&values, 2 + nth, axis, lowest(x))?;
            let places = self.taps(&positions, 2 + nth, axis, (-1).into())?;
            values = taps[0].clone();
            positions = places[0].clone();
            for (tap, place) in taps.iter().zip(&places).skip(1) {
                let wins = tap.gt(&values)?.logical_or(&positions.lt(0)?)?;
                values = wins.select(tap, &values)?;
                positions = wins.select(place, &positions)?;
            }
        }
        Ok(positions)
    }
}

fn lowest(x: &Tensor) -> Scalar {
    Scalar::from(f64::NEG_INFINITY).cast(x.dtype())
}

fn max_pool(attributes: &Attributes) -> Result<Kernel> {
    let pool = Pool::new(attributes)?;
    let is_column_major = attributes.flag("storage_order", false)?;
    if attributes.outputs < 2 {
        return one(move |inputs| pool.max(&inputs.get(0)?));
    }
    many(move |inputs| {
        let x = inputs.get(0)?;
        let largest = pool.max(&x)?;
        let mut order: Vec<usize> = (0..x.rank()).collect();
        if is_column_major {
            order[2..].reverse();
        }
        let positions = Tensor::iota(x.len(), x.device())?.reshape(x.permute(&order)?.shape())?.permute(&order)?;
        Ok(vec![largest, pool.argmax(&x, positions)?])
    })
}

fn average_pool(attributes: &Attributes) -> Result<Kernel> {
    let pool = Pool::new(attributes)?;
    let counts_padding = attributes.flag("count_include_pad", false)?;
    // The standard's example counts the cells that a window has past the padding, and other engines do not.
    if counts_padding && pool.rounds_up && pool.window.is_dilated() {
        return Err(Error::invalid("`count_include_pad` with both `ceil_mode` and `dilations` is not supported"));
    }
    one(move |inputs| pool.average(&inputs.get(0)?, counts_padding))
}

fn lp_pool(attributes: &Attributes) -> Result<Kernel> {
    let pool = Pool::new(attributes)?;
    let power = attributes.count("p")?.unwrap_or(2) as f64;
    one(move |inputs| {
        let powers = inputs.get(0)?.abs()?.pow(power)?;
        let axes = pool.axes(&powers)?;
        (2..).zip(&axes).try_fold(powers, |sums, (at, axis)| pool.sum_along(&sums, at, axis))?.pow(power.recip())
    })
}

fn max_unpool(attributes: &Attributes) -> Result<Kernel> {
    let pool = Pool::new(attributes)?;
    one(move |inputs| {
        let x = inputs.get(0)?;
        let side = |axis: Axis| {
            let full = axis.size.saturating_sub(1).saturating_mul(axis.stride).saturating_add(axis.taps);
            full.saturating_sub(axis.before + axis.after)
        };
        let sides: Vec<usize> = pool.axes(&x)?.into_iter().map(side).collect();
        let shape = [&x.shape()[..2], &sides].concat();
        // The standard's example counts positions in `shape`, but exporters count them in the shape that they give.
        if inputs.has(2) && sizes("output_shape", &inputs.ints(2)?)? != shape {
            return Err(Error::invalid(format!("an `output_shape` other than {shape:?} is not supported")));
        }
        let positions = inputs.get(1)?.cast(DType::I64)?.flatten(0, -1)?;
        let zeros = Tensor::zeros([product(&shape)], x.dtype(), x.device())?;
        zeros.scatter(&positions, &x.flatten(0, -1)?, 0)?.reshape(shape)
    })
}
