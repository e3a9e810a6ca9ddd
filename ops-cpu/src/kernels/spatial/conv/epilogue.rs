//! The steps between a convolution's sums and its result. The residual lies as the result does.

use std::ops::Range;

use crate::toolkit::activation::{activate, floor};
use crate::toolkit::gemm::Product;
use crate::toolkit::math::at_least;
use crate::toolkit::{Simd, SimdFloat, for_each_chunk, load, rows_per_task, splat};

/// [`Finish`] does an activation that has a [`floor`]. Any other is left to [`finish_rows`].
pub(super) type Epilogue<'a> = sinew_ops_core::fusion::Epilogue<'a, [f32]>;

/// Adds the steps to a product that computes some `pixels` and `columns` of a result that has `channels`.
pub(super) fn after<'a>(
    product: Product<'a>,
    epilogue: Epilogue<'a>,
    pixels: Range<usize>,
    columns: Range<usize>,
    channels: usize,
) -> Product<'a> {
    let [scale, bias] = [epilogue.scale, epilogue.bias].map(|vector| vector.map(|all| &all[columns.clone()]));
    let residual = epilogue.residual.map(|all| &all[pixels.start * channels + columns.start..]);
    product.epilogue(epilogue.scale(scale).bias(bias).residual(residual), channels)
}

/// Applies the activation that [`Finish`] leaves out, to results that are still in the cache.
pub(super) fn finish_rows(epilogue: &Epilogue<'_>, y: &mut [f32]) {
    if floor(epilogue.activation).is_none() {
        activate(epilogue.activation, &mut [y]);
    }
}

/// The same for a whole result, in parallel.
pub(super) fn finish_images(epilogue: &Epilogue<'_>, y: &mut [f32]) {
    if floor(epilogue.activation).is_none() {
        for_each_chunk(y, rows_per_task(1), |_, y| finish_rows(epilogue, y));
    }
}

/// The steps for one vector of channels.
pub(super) struct Finish<'a, S: Simd> {
    simd: S,
    scale: S::f32s,
    bias: S::f32s,
    floor: S::f32s,
    residual: Option<&'a [f32]>,
}

impl<'a, S: Simd> Finish<'a, S> {
    #[inline(always)]
    pub(super) fn new(simd: S, epilogue: &Epilogue<'a>, channels: Range<usize>) -> Self {
        let (mut scale, mut bias) = (splat(simd, 1.0), splat(simd, 0.0));
        if let Some(all) = epilogue.scale {
            scale = load(simd, &all[channels.clone()], 0.0);
        }
        if let Some(all) = epilogue.bias {
            bias = load(simd, &all[channels], 0.0);
        }
        let floor = splat(simd, floor(epilogue.activation).unwrap_or(f32::NEG_INFINITY));
        Self { simd, scale, bias, floor, residual: epilogue.residual }
    }

    /// The values of the `cells` of the result.
    #[inline(always)]
    pub(super) fn apply(&self, sums: S::f32s, cells: Range<usize>) -> S::f32s {
        let mut values = sums.mul_add(self.scale, self.bias);
        if let Some(residual) = self.residual {
            values += load(self.simd, &residual[cells], 0.0);
        }
        at_least::<S>(values, self.floor)
    }
}
