//! The steps between a convolution's sums and its result.

use std::ops::Range;

use sinew_ops_core::internal::primitives::Conv;
use sinew_ops_core::{Result, Tensor};

use crate::toolkit::gemm::{Matrix, Product};
use crate::toolkit::math::at_least;
use crate::toolkit::{Simd, SimdFloat, load, splat};

#[derive(Clone, Copy, Default)]
pub(super) struct Epilogue<'a> {
    scale: Option<&'a [f32]>,
    bias: Option<&'a [f32]>,
    /// It lies as the result does.
    residual: Option<&'a [f32]>,
    relu: bool,
}

impl<'a> Epilogue<'a> {
    /// `extras` are the inputs of `op` after the first two, without gaps and channels last.
    pub(super) fn new(op: &Conv, extras: &'a [Tensor]) -> Result<Self> {
        let mut extras = extras.iter().map(|extra| extra.as_strided().map(|(elements, _)| elements));
        let mut next = |present: bool| if present { extras.next().transpose() } else { Ok(None) };
        Ok(Self { scale: next(op.scale)?, bias: next(op.bias)?, residual: next(op.residual)?, relu: op.relu })
    }

    /// Adds the steps to a product that computes some `pixels` and `columns` of a result that has `channels`.
    pub(super) fn after(
        self,
        product: Product<'a>,
        pixels: Range<usize>,
        columns: Range<usize>,
        channels: usize,
    ) -> Product<'a> {
        let product = self.scale.map_or(product, |scale| product.scale(&scale[columns.clone()]));
        let product = self.bias.map_or(product, |bias| product.bias(&bias[columns.clone()])).relu(self.relu);
        self.residual.map_or(product, |residual| {
            let first = &residual[pixels.start * channels + columns.start..];
            product.residual(Matrix::new(first, [pixels.len(), columns.len()], [channels, 1]))
        })
    }

    /// The steps for one vector of channels.
    #[inline(always)]
    pub(super) fn at<S: Simd>(self, simd: S, channels: Range<usize>) -> Finish<'a, S> {
        let (mut scale, mut bias) = (splat(simd, 1.0), splat(simd, 0.0));
        if let Some(all) = self.scale {
            scale = load(simd, &all[channels.clone()], 0.0);
        }
        if let Some(all) = self.bias {
            bias = load(simd, &all[channels], 0.0);
        }
        let floor = splat(simd, if self.relu { 0.0 } else { f32::NEG_INFINITY });
        Finish { simd, scale, bias, floor, residual: self.residual }
    }
}

pub(super) struct Finish<'a, S: Simd> {
    simd: S,
    scale: S::f32s,
    bias: S::f32s,
    floor: S::f32s,
    residual: Option<&'a [f32]>,
}

impl<S: Simd> Finish<'_, S> {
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
