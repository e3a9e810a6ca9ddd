//! Winograd's minimal filtering for 3×3 kernels, after Lavin and Gray (2015).
//!
//! A tile of `M × M` outputs needs `(M + 2)²` products per pair of channels instead of `9 M²`: tiles and kernels are
//! evaluated at that many points, multiplied there, and interpolated back. Each point is one matrix product.
//!
//! The transforms mix a whole tile, so one NaN or infinity would spoil outputs that never meet it. Both kernels
//! therefore give up when a result isn't finite, and the caller computes directly.

mod forward;
mod gradient;
mod tiles;
mod transforms;

use sinew_ops_core::{Result, Tensor};

use super::epilogue::Epilogue;
use super::filter::Filter;
use super::sweep::Sweep;
use crate::kernels::spatial::images::Images;
use crate::toolkit::Buffer;

/// The side of a tile of outputs.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Scheme {
    F2 = 2,
    F4 = 4,
}

impl Scheme {
    pub(super) fn points(self) -> usize {
        tiles::points(self as usize)
    }

    pub(super) fn tile_count(self, sweep: &Sweep) -> usize {
        sweep.axes.iter().fold(sweep.images, |count, axis| count * axis.outputs.div_ceil(self as usize))
    }

    pub(super) fn prepare(self, sweep: &Sweep, filter: &Filter) -> Result<Buffer<f32>> {
        match self {
            Self::F2 => forward::prepare::<2>(sweep, filter),
            Self::F4 => forward::prepare::<4>(sweep, filter),
        }
    }

    /// Whether `y` was computed.
    pub(super) fn forward(
        self,
        sweep: &Sweep,
        x: Images<'_>,
        weights: &[f32],
        epilogue: Epilogue<'_>,
        y: &mut [f32],
    ) -> Result<bool> {
        match self {
            Self::F2 => forward::run::<2>(sweep, x, weights, epilogue, y),
            Self::F4 => forward::run::<4>(sweep, x, weights, epilogue, y),
        }
    }

    /// The gradient as `[taps, inputs, outputs]`, if it was computed.
    pub(super) fn weight_gradient(self, sweep: &Sweep, x: Images<'_>, dy: Images<'_>) -> Result<Option<Tensor>> {
        match self {
            Self::F2 => gradient::run::<2>(sweep, x, dy),
            Self::F4 => gradient::run::<4>(sweep, x, dy),
        }
    }
}
