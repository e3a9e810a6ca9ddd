//! One pass of a kernel over images, and the method that suits it.

use sinew_ops_core::Result;
use sinew_ops_core::internal::primitives::ConvGeometry;

use super::filter::Filter;
use super::winograd::Scheme;
use super::{depthwise, direct};
use crate::toolkit::Buffer;

/// The taps of the weight that a sweep uses along one axis, in the order of the pixels that they meet.
#[derive(Clone, Copy, PartialEq)]
pub(super) struct Taps {
    pub(super) first: usize,
    pub(super) step: isize,
    pub(super) count: usize,
}

impl Taps {
    /// The position in the weight of the `nth` one.
    #[inline(always)]
    pub(super) fn at(self, nth: usize) -> usize {
        self.first.wrapping_add_signed(nth as isize * self.step)
    }
}

/// Tap `t` of output `i` meets the input at `start + i * stride + t * dilation`.
#[derive(Clone, Copy)]
pub(super) struct Axis {
    pub(super) taps: Taps,
    pub(super) start: isize,
    pub(super) stride: usize,
    pub(super) dilation: usize,
    pub(super) outputs: usize,
}

impl Axis {
    #[inline(always)]
    pub(super) fn position(&self, output: usize, tap: usize) -> isize {
        self.start + (output * self.stride + tap * self.dilation) as isize
    }

    /// How many positions from `start` on are met.
    pub(super) fn span(&self) -> usize {
        (self.outputs - 1) * self.stride + (self.taps.count - 1) * self.dilation + 1
    }
}

/// The axes of the convolution itself.
pub(super) fn axes(geometry: &ConvGeometry) -> [Axis; 2] {
    [0, 1].map(|axis| Axis {
        taps: Taps { first: 0, step: 1, count: geometry.kernel[axis] },
        start: -(geometry.padding[axis] as isize),
        stride: geometry.stride[axis],
        dilation: geometry.dilation[axis],
        outputs: geometry.output[axis],
    })
}

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Method {
    Direct,
    Depthwise,
    Winograd(Scheme),
}

pub(super) struct Sweep {
    pub(super) axes: [Axis; 2],
    pub(super) images: usize,
    pub(super) groups: usize,
    /// The inputs and the outputs of one group.
    pub(super) channels: [usize; 2],
}

impl Sweep {
    /// The number of output pixels.
    pub(super) fn pixels(&self) -> usize {
        self.images * self.axes[0].outputs * self.axes[1].outputs
    }

    pub(super) fn tap_count(&self) -> usize {
        self.axes[0].taps.count * self.axes[1].taps.count
    }

    /// The row and column in the weight of the `nth` tap, counted in row-major order.
    pub(super) fn tap(&self, nth: usize) -> [usize; 2] {
        let [rows, columns] = self.axes.map(|axis| axis.taps);
        [rows.at(nth / columns.count), columns.at(nth % columns.count)]
    }

    pub(super) fn method(&self) -> Method {
        self.cheapest(12.0)
    }

    pub(super) fn gradient_method(&self) -> Method {
        self.cheapest(48.0)
    }

    /// Costs are in multiplications per pair of channels. Moving a weight through memory costs `weight_cost`.
    fn cheapest(&self, weight_cost: f64) -> Method {
        /// What it costs to transform one value of a tile.
        const TRANSFORM: f64 = 16.0;
        if self.groups > 1 && depthwise::suits(self.channels) {
            return Method::Depthwise;
        }
        let is_dense_3x3 = self.axes.iter().all(|axis| (axis.taps.count, axis.stride, axis.dilation) == (3, 1, 1));
        if !is_dense_3x3 || self.groups > 1 || self.channels[0].min(self.channels[1]) < 16 {
            return Method::Direct;
        }
        let per_tile = 1.0 + TRANSFORM / self.channels[0] as f64 + TRANSFORM / self.channels[1] as f64;
        let winograd = |scheme: Scheme| {
            let cost = scheme.points() as f64 * (scheme.tile_count(self) as f64 * per_tile + weight_cost);
            (cost, Method::Winograd(scheme))
        };
        let direct = (9.0 * (self.pixels() as f64 + weight_cost), Method::Direct);
        [Scheme::F2, Scheme::F4].map(winograd).into_iter().fold(direct, |a, b| if b.0 < a.0 { b } else { a }).1
    }

    /// The weights in the form that `method` reads.
    pub(super) fn prepare(&self, method: Method, filter: &Filter) -> Result<Buffer<f32>> {
        match method {
            Method::Direct => direct::prepare(self, filter),
            Method::Depthwise => depthwise::prepare(self, filter),
            Method::Winograd(scheme) => scheme.prepare(self, filter),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// The tests of the kernels rely on these shapes to reach both schemes.
    #[test]
    fn the_method_follows_the_shape() {
        let cases = [
            // images, output size, channels, method
            (2, [15, 11], [35, 37], Method::Winograd(Scheme::F4)),
            (4, [28, 32], [16, 24], Method::Winograd(Scheme::F4)),
            (2, [16, 16], [32, 32], Method::Winograd(Scheme::F4)),
            (7, [6, 6], [50, 67], Method::Winograd(Scheme::F2)),
            (5, [28, 28], [1, 16], Method::Direct),
            (1, [2, 2], [512, 512], Method::Direct),
        ];
        for (images, size, channels, method) in cases {
            let taps = Taps { first: 0, step: 1, count: 3 };
            let axes = size.map(|outputs| Axis { taps, start: -1, stride: 1, dilation: 1, outputs });
            let sweep = Sweep { axes, images, groups: 1, channels };
            assert!(
                sweep.method() == method && sweep.gradient_method() == method,
                "{images} of {size:?}, {channels:?}"
            );
        }
    }
}
