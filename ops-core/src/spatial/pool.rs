//! The maximum or the mean of each window of an image.

use std::ops::Range;

use super::{MAX_STEP, Pair, PoolOptions};
use crate::extend::{Meta, Primitive, apply_one, arity};
use crate::{DType, Error, Result, Tensor};

/// # Pooling
///
/// Images are `[batch, channels, height, width]`, and each channel is pooled alone.
impl Tensor {
    /// The largest value of each window. NaN wins and padding never does. The first of tied values, in row-major
    /// order, gets the whole derivative.
    pub fn max_pool2d(&self, options: PoolOptions) -> Result<Self> {
        apply_one(&Pool2d::Max(options), &[self])
    }

    /// The mean of each window.
    pub fn avg_pool2d(&self, options: PoolOptions) -> Result<Self> {
        apply_one(&Pool2d::Average(options), &[self])
    }

    /// Means over as many windows as give the `size` asked for. Window `i` of `n` spans from `floor(i * side / n)` up
    /// to `ceil((i + 1) * side / n)`. There are from 1 to 2²⁰ along a side.
    pub fn adaptive_avg_pool2d(&self, size: impl Pair) -> Result<Self> {
        apply_one(&Pool2d::Adaptive(size.pair()), &[self])
    }
}

/// Takes images, and reduces each window of them to one pixel.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub enum Pool2d {
    /// The maxima of sliding windows.
    Max(PoolOptions),
    /// The means of sliding windows.
    Average(PoolOptions),
    /// The means of windows that give this output size.
    Adaptive([usize; 2]),
}

/// A pooling window along one axis.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct PoolSpan {
    /// The positions that lie in the image. There is at least one.
    pub inside: Range<usize>,
    /// How many cells a mean counts.
    pub cells: usize,
}

impl Pool2d {
    /// The first `count` windows along the height (`axis` 0) or the width (1), which measures `side`.
    pub fn spans(&self, axis: usize, side: usize, count: usize) -> Vec<PoolSpan> {
        let span = |index: usize| match self {
            Self::Max(options) | Self::Average(options) => {
                let (start, padding) = (index * options.stride[axis], options.padding[axis]);
                let end = (start + options.kernel_size[axis]).min(side + 2 * padding);
                let inside = start.saturating_sub(padding)..(end - padding).min(side);
                PoolSpan { cells: if options.count_include_pad { end - start } else { inside.len() }, inside }
            }
            Self::Adaptive(size) => {
                let (index, side, count) = (index as u128, side as u128, size[axis] as u128);
                let inside = (index * side / count) as usize..((index + 1) * side).div_ceil(count) as usize;
                PoolSpan { cells: inside.len(), inside }
            }
        };
        (0..count).map(span).collect()
    }

    /// Pools the last axis of `x`.
    fn along_last(&self, x: &Tensor, spans: &[PoolSpan]) -> Result<Tensor> {
        // A short window repeats its last position, which never wins a tie, and which a mean leaves out.
        let longest = spans.iter().map(|span| span.inside.len()).max().unwrap_or(1);
        let cells = || spans.iter().flat_map(|span| (0..longest).map(move |cell| (span.inside.start + cell, span)));
        let (shape, device) = ([spans.len(), longest], x.device());
        let positions = cells().map(|(position, span)| position.min(span.inside.end - 1) as i64).collect();
        let windows = x.take(&Tensor::from_vec(positions, shape, device)?, -1)?;
        if let Self::Max(_) = self {
            return Ok(windows.maxout()?.0);
        }
        let inside = cells().map(|(position, span)| position < span.inside.end).collect();
        let counts = Tensor::from_vec(spans.iter().map(|span| span.cells as i64).collect(), [spans.len()], device)?;
        let terms = Tensor::from_vec(inside, shape, device)?.select(&windows, 0)?;
        // In the dtype of `x` the sum could overflow where the mean doesn't.
        (terms.cast(DType::F64)?.sum(-1)? / counts.cast(DType::F64))?.cast(x.dtype())
    }
}

impl Primitive for Pool2d {
    fn name(&self) -> &'static str {
        match self {
            Self::Max(_) => "max_pool2d",
            Self::Average(_) => "avg_pool2d",
            Self::Adaptive(_) => "adaptive_avg_pool2d",
        }
    }

    fn infer(&self, inputs: &[&Meta]) -> Result<Vec<Meta>> {
        let [x] = arity(self, inputs)?;
        x.expect_float(self.name(), "x")?;
        let [batch, channels, height @ (1..), width @ (1..)] = x.shape[..] else {
            let expected = "shape [batch, channels, height, width] with at least one pixel";
            return Err(Error::argument(self.name(), "x", expected, &x.shape));
        };
        let [height, width] = match self {
            Self::Max(options) | Self::Average(options) => options.output_size(self.name(), [height, width])?,
            Self::Adaptive(size) if !size.iter().all(|side| (1..=MAX_STEP).contains(side)) => {
                return Err(Error::argument(self.name(), "size", "sides from 1 to 2^20", size));
            }
            Self::Adaptive(size) => *size,
        };
        Ok(vec![x.with_shape([batch, channels, height, width])])
    }

    fn decompose(&self, inputs: &[&Tensor]) -> Result<Vec<Tensor>> {
        let [x] = arity(self, inputs)?;
        let output = self.infer(&[x.meta()])?.remove(0);
        let spans = |axis: usize| self.spans(axis, x.shape()[2 + axis], output.shape[2 + axis]);
        let rows = self.along_last(x, &spans(1))?;
        Ok(vec![self.along_last(&rows.t()?, &spans(0))?.t()?])
    }

    fn is_linear(&self) -> bool {
        !matches!(self, Self::Max(_))
    }

    fn batch(&self, inputs: &[&Tensor], _: &[bool]) -> Result<Vec<Tensor>> {
        let joined = apply_one(self, &[&inputs[0].flatten(0, 1)?])?;
        Ok(vec![joined.reshape(joined.meta().shape.splice(0, &inputs[0].shape()[..2]))?])
    }
}
