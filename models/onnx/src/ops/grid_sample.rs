//! Reading images at computed places.

use sinew_ops_core::{DType, Error, Result, Tensor};

use super::shape::as_matrix;
use super::{Op, along, one, product, sides, sizes};
use crate::attributes::Attributes;
use crate::plan::Kernel;

pub(super) const OPS: &[Op] = &[("GridSample", 2, grid_sample), ("AffineGrid", 2, affine_grid)];

#[derive(Clone, Copy, PartialEq)]
enum Outside {
    Zeros,
    Border,
    Reflection,
}

struct Sampler {
    /// How many pixels along each axis are blended.
    taps: i64,
    outside: Outside,
    aligns_corners: bool,
}

/// A pixel for each place, and its share of the result.
struct Tap {
    pixels: Tensor,
    weights: Tensor,
}

fn grid_sample(attributes: &Attributes) -> Result<Kernel> {
    let outsides = [("zeros", Outside::Zeros), ("border", Outside::Border), ("reflection", Outside::Reflection)];
    let sampler = Sampler {
        taps: attributes
            .choice("mode", &[("linear", 2), ("bilinear", 2), ("nearest", 1), ("cubic", 4), ("bicubic", 4)])?,
        outside: attributes.choice("padding_mode", &outsides)?,
        aligns_corners: attributes.flag("align_corners", false)?,
    };
    one(move |inputs| sampler.run(&inputs.get(0)?, &inputs.get(1)?))
}

impl Sampler {
    fn run(&self, x: &Tensor, grid: &Tensor) -> Result<Tensor> {
        let sides = sides(x)?;
        if grid.rank() != x.rank() || grid.size(-1)? != sides.len() || grid.size(0)? != x.size(0)? || sides.len() > 3 {
            return Err(Error::invalid(format!("a grid of {:?} does not fit images of {:?}", grid.shape(), x.shape())));
        }
        let dtype = x.dtype().computed_in();
        // Each image's pixels are rows of one table, with the channels in a row.
        let table = as_matrix(&x.move_axis(1, -1)?, x.rank() - 1)?.cast(dtype)?;
        let images = along(&Tensor::iota(x.shape()[0], x.device())?, 0, grid.rank() - 1)?;
        let mut taps = vec![Tap { pixels: images, weights: Tensor::ones([], dtype, x.device())? }];
        for (nth, &size) in sides.iter().enumerate() {
            let own = self.taps_along(&grid.at(-1, sides.len() - 1 - nth)?.cast(dtype)?, size)?;
            let join = |(outer, inner): (&Tap, &Tap)| {
                Ok(Tap {
                    pixels: outer.pixels.mul(size)?.add(&inner.pixels)?,
                    weights: outer.weights.mul(&inner.weights)?,
                })
            };
            let pairs = taps.iter().flat_map(|outer| own.iter().map(move |inner| (outer, inner)));
            taps = pairs.map(join).collect::<Result<_>>()?;
        }
        let term = |tap: &Tap| table.take(&tap.pixels, 0)?.mul(&tap.weights.unsqueeze(-1)?);
        taps[1..].iter().try_fold(term(&taps[0])?, |sum, tap| sum.add(&term(tap)?))?.move_axis(-1, 1)?.cast(x.dtype())
    }

    /// `places` run from -1 to 1 over a side of `size`.
    fn taps_along(&self, places: &Tensor, size: usize) -> Result<Vec<Tap>> {
        let last = size as f64 - 1.0;
        let span = if self.aligns_corners { last } else { size as f64 };
        let mut positions = places.add(1.0)?.mul(span / 2.0)?.add((last - span) / 2.0)?;
        if self.taps < 4 {
            positions = self.bring_inside(&positions, last, span)?;
        }
        let base = if self.taps == 1 { positions.round()? } else { positions.floor()? };
        let tap = |offset: i64| {
            let pixels = base.add(offset)?;
            let distance = pixels.sub(&positions)?.mul(if offset > 0 { 1.0 } else { -1.0 })?;
            let weights = match (self.taps, offset) {
                (1, _) => distance.ones_like()?,
                (2, _) => formula!(|d| 1.0 - d; &distance)?,
                (_, 0 | 1) => formula!(|d| (d * 1.25 - 2.25) * d * d + 1.0; &distance)?,
                _ => formula!(|d| (d - 1.0) * (d - 2.0) * (d - 2.0) * -0.75; &distance)?,
            };
            let pixels = self.bring_inside(&pixels, last, span)?;
            let is_inside = formula!(|at, last| at.ge(0.0) & at.le(last); &pixels, last)?;
            Ok(Tap {
                pixels: is_inside.select(&pixels, 0.0)?.cast(DType::I64)?,
                weights: is_inside.select(&weights, 0.0)?,
            })
        };
        (-(self.taps - 1) / 2..=self.taps / 2).map(tap).collect()
    }

    fn bring_inside(&self, positions: &Tensor, last: f64, span: f64) -> Result<Tensor> {
        let start = (last - span) / 2.0;
        match self.outside {
            Outside::Zeros => Ok(positions.clone()),
            Outside::Reflection if span > 0.0 => {
                formula!(|at, start, span| start + span - ((at - start) % (span * 2.0) - span).abs(); positions, start, span)?
                    .clamp(0.0, last)
            }
            _ => positions.clamp(0.0, last),
        }
    }
}

fn affine_grid(attributes: &Attributes) -> Result<Kernel> {
    let aligns_corners = attributes.flag("align_corners", false)?;
    one(move |inputs| {
        let theta = inputs.get(0)?;
        let shape = sizes("size", &inputs.ints(1)?)?;
        let sides = shape.get(2..).unwrap_or(&[]);
        let coordinate = |(axis, &size): (usize, &usize)| {
            let edge = if aligns_corners { 1.0 } else { 1.0 - 1.0 / size.max(1) as f64 };
            along(&Tensor::linspace(-edge, edge, size, theta.dtype(), theta.device())?, axis, sides.len())?
                .broadcast_to(sides)
        };
        let mut columns = sides.iter().enumerate().rev().map(coordinate).collect::<Result<Vec<_>>>()?;
        columns.push(Tensor::ones(sides, theta.dtype(), theta.device())?);
        let points = Tensor::stack(&columns, -1)?.reshape([product(sides), columns.len()])?;
        points.matmul(&theta.t()?)?.reshape([&[theta.size(0)?], sides, &[sides.len()]].concat())
    })
}
