//! Features of one fixed size from boxes of any size.

mod bins;
mod block;
#[cfg(feature = "cuda")]
#[allow(unsafe_code)]
mod cuda;
mod kernel;
mod plan;
mod primitive;

use sinew_ops_core::extend::apply;
use sinew_ops_core::spatial::Pair;
use sinew_ops_core::{Error, Result, Tensor};

use primitive::{Pool, Step};

const MAX_BINS: usize = 4096;
const MAX_SAMPLE_POINTS: usize = 256;
/// This keeps the number of a bin's largest sample within 32 bits.
const MAX_PIXELS: usize = 1 << 26;

/// How the samples of a bin become one number.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Pooling {
    /// Their mean.
    Average,
    /// The largest. NaN wins, and the first of equal ones, row by row, takes the derivative.
    Max,
}

/// The options of [`roi_align`].
#[derive(Clone, Copy, Debug, PartialEq)]
#[must_use]
pub struct RoiAlign {
    output_shape: [usize; 2],
    mode: Pooling,
    spatial_scale: f64,
    sample_points: [usize; 2],
    aligned: bool,
}

impl RoiAlign {
    /// Cuts each box into `[height, width]` bins, from 1 to 4096 a side. One number serves for both.
    pub fn new(output_shape: impl Pair) -> Self {
        let output_shape = output_shape.pair();
        Self { output_shape, mode: Pooling::Average, spatial_scale: 1.0, sample_points: [2, 2], aligned: true }
    }

    /// The default is [`Pooling::Average`].
    pub fn mode(self, mode: Pooling) -> Self {
        Self { mode, ..self }
    }

    /// Multiplies the corners: `1.0 / 16.0` for features at a stride of 16. It is finite and above 0, and 1 by default.
    pub fn spatial_scale(self, spatial_scale: f64) -> Self {
        Self { spatial_scale, ..self }
    }

    /// The samples per bin along each side, at most 256. With 0 it is the bin's length in pixels, rounded up.
    /// The default is `[2, 2]`.
    pub fn sample_points(self, sample_points: impl Pair) -> Self {
        Self { sample_points: sample_points.pair(), ..self }
    }

    /// By default pixel `i` spans `i..i + 1`. With `false`, as in older models, it is centred on `i`, and a box is at
    /// least one pixel long.
    pub fn aligned(self, aligned: bool) -> Self {
        Self { aligned, ..self }
    }
}

/// The options of [`roi_pooling`].
#[derive(Clone, Copy, Debug, PartialEq)]
#[must_use]
pub struct RoiPooling {
    output_shape: [usize; 2],
    mode: Pooling,
    spatial_scale: f64,
}

impl RoiPooling {
    /// Cuts each box into `[height, width]` bins, from 1 to 4096 a side. One number serves for both.
    pub fn new(output_shape: impl Pair) -> Self {
        let output_shape = output_shape.pair();
        Self { output_shape, mode: Pooling::Max, spatial_scale: 1.0 }
    }

    /// The default is [`Pooling::Max`].
    pub fn mode(self, mode: Pooling) -> Self {
        Self { mode, ..self }
    }

    /// Multiplies the corners before they are rounded. It is finite and above 0, and 1 by default.
    pub fn spatial_scale(self, spatial_scale: f64) -> Self {
        Self { spatial_scale, ..self }
    }
}

/// Pools bilinear samples of `x`, `[n, c, h, w]`, in the bins of each box. The result is `[k, c, height, width]`.
///
/// `rois` is `[k, 5]`: the index of an image, then `x1, y1, x2, y2`. Derivatives hold it constant. A sample more than a
/// pixel from the centres of the border pixels is 0, and a nearer one repeats the border.
///
/// `x` has any float dtype, which is that of the result, and images of 1 to 2²⁶ pixels. `rois` has any float dtype.
/// An index that isn't a whole number below `n` and a coordinate that isn't finite are errors that name the row.
///
/// ```
/// use sinew_vision::{RoiAlign, Tensor, cpu, roi_align};
///
/// let x = Tensor::new([[[[0.0f32, 1.0], [2.0, 3.0]]]], cpu())?;
/// let rois = Tensor::new([[0.0f32, 0.0, 0.0, 16.0, 16.0]], cpu())?;
/// let halves = roi_align(&x, &rois, &RoiAlign::new([2, 1]).sample_points([1, 2]).spatial_scale(1.0 / 8.0))?;
/// assert_eq!(halves.to_vec::<f32>()?, [0.5, 2.5]);
/// # Ok::<(), sinew_vision::Error>(())
/// ```
pub fn roi_align(x: &Tensor, rois: &Tensor, options: &RoiAlign) -> Result<Tensor> {
    let &RoiAlign { output_shape, mode, spatial_scale, sample_points, aligned } = options;
    let grid = Grid { output_shape, mode, spatial_scale, sampling: Sampling::Bilinear { sample_points, aligned } };
    if sample_points.iter().any(|&count| count > MAX_SAMPLE_POINTS) {
        let expected = format_args!("at most {MAX_SAMPLE_POINTS} a side");
        return Err(Error::argument(grid.op(), "sample_points", expected, sample_points));
    }
    grid.pool(x, rois)
}

/// Pools the whole pixels in the bins of each box, with the shapes, dtypes and errors of [`roi_align`].
///
/// The scaled corners are rounded, halves away from zero, and both belong to the box. A bin outside the image is 0.
pub fn roi_pooling(x: &Tensor, rois: &Tensor, options: &RoiPooling) -> Result<Tensor> {
    let &RoiPooling { output_shape, mode, spatial_scale } = options;
    Grid { output_shape, mode, spatial_scale, sampling: Sampling::Pixels }.pool(x, rois)
}

/// How either op cuts a box into bins, and samples those.
#[derive(Clone, Copy, Debug, PartialEq)]
struct Grid {
    output_shape: [usize; 2],
    mode: Pooling,
    spatial_scale: f64,
    sampling: Sampling,
}

#[derive(Clone, Copy, Debug, PartialEq)]
enum Sampling {
    Bilinear { sample_points: [usize; 2], aligned: bool },
    Pixels,
}

impl Grid {
    fn op(&self) -> &'static str {
        if self.sampling == Sampling::Pixels { "roi_pooling" } else { "roi_align" }
    }

    fn pool(self, x: &Tensor, rois: &Tensor) -> Result<Tensor> {
        let op = self.op();
        if !self.output_shape.iter().all(|bins| (1..=MAX_BINS).contains(bins)) {
            return Err(Error::argument(
                op,
                "output_shape",
                format_args!("sides from 1 to {MAX_BINS}"),
                self.output_shape,
            ));
        }
        if !(self.spatial_scale > 0.0 && self.spatial_scale.is_finite()) {
            return Err(Error::argument(op, "spatial_scale", "a finite number above 0", self.spatial_scale));
        }
        x.meta().expect_float(op, "x")?;
        let &[images, _, height, width] = x.shape() else {
            return Err(Error::argument(op, "x", "shape [n, c, h, w]", x.shape()));
        };
        if !(1..=MAX_PIXELS).contains(&(height * width)) {
            return Err(Error::argument(op, "x", "images of 1 to 2^26 pixels", x.shape()));
        }
        if !matches!(rois.shape(), [_, 5]) {
            return Err(Error::argument(op, "rois", "shape [k, 5], with rows of image, x1, y1, x2, y2", rois.shape()));
        }
        rois.meta().expect_float(op, "rois")?;
        let step = if self.mode == Pooling::Max { Step::Choose } else { Step::Read };
        let pool = Pool { grid: self, images: [images, height, width], step };
        Ok(apply(&pool, &[x, &rois.stop_gradient()?.widen()?])?.remove(0))
    }
}
