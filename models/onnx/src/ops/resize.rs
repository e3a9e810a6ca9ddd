//! Resizing, one axis at a time.

use sinew_ops_core::{DType, Error, Result, Tensor};
use sinew_vision::interpolate;

use super::{Op, along, axes_in, lies_channels_last, one, sizes, vector, with_channels_last};
use crate::attributes::Attributes;
use crate::plan::Kernel;
use crate::run::Inputs;

pub(super) const OPS: &[Op] = &[("Resize", 4, resize), ("Upsample", 2, resize)];

const MAX_SIDE: usize = 1 << 24;

#[derive(Clone, Copy, PartialEq)]
enum Filter {
    Nearest,
    Linear,
    Cubic,
}

/// How the positions of the output map to those of the input.
#[derive(Clone, Copy, PartialEq)]
enum Grid {
    HalfPixel,
    HalfPixelSymmetric,
    TorchHalfPixel,
    AlignCorners,
    Asymmetric,
    TensorFlowNearest,
    Crop,
}

const FILTERS: &[(&str, Filter)] =
    &[("nearest", Filter::Nearest), ("linear", Filter::Linear), ("cubic", Filter::Cubic)];

const GRIDS: &[(&str, Grid)] = &[
    ("half_pixel", Grid::HalfPixel),
    ("half_pixel_symmetric", Grid::HalfPixelSymmetric),
    ("pytorch_half_pixel", Grid::TorchHalfPixel),
    ("align_corners", Grid::AlignCorners),
    ("asymmetric", Grid::Asymmetric),
    ("tf_half_pixel_for_nn", Grid::TensorFlowNearest),
    ("tf_crop_and_resize", Grid::Crop),
];

type Rounding = fn(f64) -> f64;

const ROUNDINGS: &[(&str, Rounding)] = &[
    ("round_prefer_floor", |x| (x - 0.5).ceil()),
    ("round_prefer_ceil", |x| (x + 0.5).floor()),
    ("floor", f64::floor),
    ("ceil", f64::ceil),
];

/// How one scale for all axes is chosen, if the aspect ratio is kept.
type Aspect = Option<fn(f64, f64) -> f64>;

const ASPECTS: &[(&str, Aspect)] =
    &[("stretch", None), ("not_larger", Some(f64::min)), ("not_smaller", Some(f64::max))];

struct Resize {
    filter: Filter,
    grid: Grid,
    rounding: Rounding,
    aspect: Aspect,
    axes: Option<Vec<i64>>,
    cubic_slope: f64,
    antialias: bool,
    excludes_outside: bool,
    extrapolation: f64,
    /// Before opset 11, the scales are the second input.
    is_old: bool,
}

/// What happens to one axis.
struct Side {
    axis: usize,
    from: usize,
    to: usize,
    scale: f64,
    /// The part of the input that is cropped, as fractions.
    region: [f64; 2],
}

fn resize(attributes: &Attributes) -> Result<Kernel> {
    let is_old = attributes.opset < 11;
    let resize = Resize {
        filter: attributes.choice("mode", FILTERS)?,
        grid: if is_old { Grid::Asymmetric } else { attributes.choice("coordinate_transformation_mode", GRIDS)? },
        rounding: if is_old { f64::floor } else { attributes.choice("nearest_mode", ROUNDINGS)? },
        aspect: attributes.choice("keep_aspect_ratio_policy", ASPECTS)?,
        axes: attributes.ints("axes")?,
        cubic_slope: attributes.float_or("cubic_coeff_a", -0.75)?,
        antialias: attributes.flag("antialias", false)?,
        excludes_outside: attributes.flag("exclude_outside", false)?,
        extrapolation: attributes.float_or("extrapolation_value", 0.0)?,
        is_old,
    };
    one(move |inputs| resize.run(inputs))
}

impl Resize {
    fn run(&self, inputs: &Inputs) -> Result<Tensor> {
        let x = inputs.get(0)?;
        let mut sides = self.sides(inputs, &x)?;
        sides.retain(|side| side.scale != 1.0 || side.from != side.to || side.region != [0.0, 1.0]);
        if let Some(bilinear) = self.as_bilinear(&x, &sides) {
            return interpolate(&x, &bilinear);
        }
        let blends_in = if x.dtype().is_float() { x.dtype().computed_in() } else { DType::F64 };
        let mut y = if self.filter == Filter::Nearest { x.clone() } else { x.cast(blends_in)? };
        let moves_channels = lies_channels_last(&x);
        if moves_channels {
            y = y.move_axis(1, -1)?;
        }
        // The inner axes move short runs, so they go first, while an image that grows is still small.
        for side in sides.iter().rev() {
            y = self.resample(
                &y,
                if moves_channels { with_channels_last(side.axis, x.rank()) } else { side.axis },
                side,
            )?;
        }
        if moves_channels {
            y = y.move_axis(-1, 1)?;
        }
        if y.dtype() != x.dtype() && !x.dtype().is_float() { y.round()?.cast(x.dtype()) } else { y.cast(x.dtype()) }
    }

    fn sides(&self, inputs: &Inputs, x: &Tensor) -> Result<Vec<Side>> {
        let axes = self.axes.as_ref().map_or(Ok((0..x.rank()).collect()), |axes| axes_in(axes, x.rank()))?;
        let scales = inputs.floats(if self.is_old { 1 } else { 2 })?;
        let wanted = sizes("sizes", &inputs.maybe_ints(3)?.unwrap_or_default())?;
        let regions = if self.grid == Grid::Crop { inputs.floats(1)? } else { Vec::new() };
        if scales.len() + wanted.len() != axes.len() || scales.len().min(wanted.len()) > 0 {
            return Err(Error::invalid(format!("expected scales or sizes for {} axes", axes.len())));
        }
        let ratio = |nth: usize| wanted[nth] as f64 / x.shape()[axes[nth]].max(1) as f64;
        let common = self.aspect.and_then(|choose| (0..wanted.len()).map(ratio).reduce(choose));
        let side = |(nth, &axis): (usize, &usize)| {
            let from = x.shape()[axis];
            let region =
                [regions.get(nth).copied().unwrap_or(0.0), regions.get(axes.len() + nth).copied().unwrap_or(1.0)];
            let (scale, to) = match (scales.get(nth), common) {
                (Some(&scale), _) => (scale, (from as f32 * scale as f32) as usize),
                (None, Some(scale)) => (scale, (from as f64 * scale).round() as usize),
                (None, None) => (if from == 0 { 1.0 } else { ratio(nth) }, wanted[nth]),
            };
            if to > MAX_SIDE || (from == 0 && to > 0) || !(0.0..f64::INFINITY).contains(&scale) {
                return Err(Error::invalid(format!("a side of {from} cannot be scaled by {scale} to {to}")));
            }
            Ok(Side { axis, from, to, scale, region })
        };
        axes.iter().enumerate().map(side).collect()
    }

    /// The same work for the kernel that resizes both sides of an image at once, if that can do it.
    fn as_bilinear(&self, x: &Tensor, sides: &[Side]) -> Option<sinew_vision::Resize> {
        let [down @ Side { axis: 2, .. }, across @ Side { axis: 3, .. }] = sides else { return None };
        let is_exact = |side: &Side| side.to > 1 && (side.scale * side.from as f64 - side.to as f64).abs() < 1e-9;
        let is_plain = self.filter == Filter::Linear && !self.antialias && is_exact(down) && is_exact(across);
        let has_grid = matches!(self.grid, Grid::HalfPixel | Grid::TorchHalfPixel | Grid::AlignCorners);
        let resize = sinew_vision::Resize::size([down.to, across.to]).align_corners(self.grid == Grid::AlignCorners);
        (is_plain && has_grid && x.rank() == 4 && x.dtype().is_float()).then_some(resize)
    }

    /// Where `output` lies in the input, whose pixels are at whole numbers.
    fn source(&self, side: &Side, output: usize) -> f64 {
        let (at, from) = (output as f64, side.from as f64);
        let exact = side.scale * from;
        let [start, end] = side.region;
        let position = match self.grid {
            Grid::TorchHalfPixel | Grid::AlignCorners if side.to == 1 => 0.0,
            Grid::Crop if side.to == 1 => (start + end) / 2.0 * (from - 1.0),
            Grid::HalfPixel | Grid::TorchHalfPixel => (at + 0.5) / side.scale - 0.5,
            Grid::HalfPixelSymmetric => from / 2.0 * (1.0 - side.to as f64 / exact) + (at + 0.5) / side.scale - 0.5,
            Grid::AlignCorners => at * (from - 1.0) / (side.to - 1) as f64,
            Grid::Asymmetric => at / side.scale,
            Grid::TensorFlowNearest => (at + 0.5) / side.scale,
            Grid::Crop => (start + at * (end - start) / (exact - 1.0)) * (from - 1.0),
        };
        // A position that is whole or half must not slip to the wrong pixel by the rounding of the scale.
        let snapped = (position * 2.0).round() / 2.0;
        if (position - snapped).abs() <= 1e-7 * snapped.abs().clamp(1.0, 1e3) { snapped } else { position }
    }

    fn resample(&self, x: &Tensor, axis: usize, side: &Side) -> Result<Tensor> {
        let sources: Vec<f64> = (0..side.to).map(|output| self.source(side, output)).collect();
        let last = side.from.saturating_sub(1) as f64;
        let pick = |pixels: Vec<f64>| {
            x.take(&vector(pixels.into_iter().map(|pixel| pixel.clamp(0.0, last) as i64).collect(), x.device())?, axis)
        };
        let y = match self.filter {
            _ if side.to == 0 => return x.narrow(axis, 0, 0),
            Filter::Nearest => pick(sources.iter().map(|&source| (self.rounding)(source)).collect())?,
            _ => self.blend(side, &sources, &|pixels, weights| {
                pick(pixels)?.mul(&along(&vector(weights, x.device())?.cast(x.dtype())?, axis, x.rank())?)
            })?,
        };
        if self.grid != Grid::Crop {
            return Ok(y);
        }
        let is_inside = vector(sources.iter().map(|source| (0.0..=last).contains(source)).collect(), x.device())?;
        along(&is_inside, axis, x.rank())?.select(&y, self.extrapolation)
    }

    /// Sums a `term` for each tap of the filter, from the pixel and the weight that each output has for it.
    fn blend(
        &self,
        side: &Side,
        sources: &[f64],
        term: &dyn Fn(Vec<f64>, Vec<f64>) -> Result<Tensor>,
    ) -> Result<Tensor> {
        let squeeze = if self.antialias { side.scale.min(1.0) } else { 1.0 };
        let radius = (if self.filter == Filter::Cubic { 2.0 } else { 1.0 } / squeeze).ceil() as i64;
        let pixel = |source: f64, tap: i64| source.floor() + tap as f64;
        let weight = |source: f64, tap: i64| match pixel(source, tap) {
            pixel if self.excludes_outside && !(0.0..side.from as f64).contains(&pixel) => 0.0,
            pixel if self.filter == Filter::Cubic => cubic((pixel - source).abs() * squeeze, self.cubic_slope),
            pixel => (1.0 - (pixel - source).abs() * squeeze).max(0.0),
        };
        let total = |&source: &f64| (1 - radius..=radius).map(|tap| weight(source, tap)).sum();
        let totals: Vec<f64> = sources.iter().map(total).collect();
        let tap = |tap: i64| {
            let weights = sources.iter().zip(&totals).map(|(&source, total)| weight(source, tap) / total);
            term(sources.iter().map(|&source| pixel(source, tap)).collect(), weights.collect())
        };
        (1 - radius..radius).try_fold(tap(radius)?, |sum, nth| sum.add(&tap(nth)?))
    }
}

/// Keys' cubic at `distance`.
fn cubic(distance: f64, slope: f64) -> f64 {
    match distance {
        ..1.0 => ((slope + 2.0) * distance - (slope + 3.0)) * distance * distance + 1.0,
        ..2.0 => slope * (distance - 1.0) * (distance - 2.0) * (distance - 2.0),
        _ => 0.0,
    }
}
