//! The element types that kernels are written for.

use std::ops::{Add, AddAssign, Div, Mul, Sub};

use sinew_ops_core::{Element, Scalar};
use sinew_ops_cpu::internal;

/// `f32` or `f64`. Kernels work on arrays of these, which `vectorize!` compiles to vectors. They never fuse a
/// multiplication with an addition, so every instruction set gives the same bits.
pub(crate) trait Real:
    Element + Into<f64> + Add<Output = Self> + Sub<Output = Self> + Mul<Output = Self> + Div<Output = Self> + AddAssign
{
    #[inline(always)]
    fn of(value: f64) -> Self {
        Self::from_scalar(Scalar::Float(value))
    }

    #[inline(always)]
    fn is_nan(self) -> bool {
        self.partial_cmp(&self).is_none()
    }

    /// As [`internal::transpose`].
    fn transpose(from: &[Self], from_stride: usize, to: &mut [Self], to_stride: usize, [rows, columns]: [usize; 2]) {
        for i in 0..rows {
            (0..columns).for_each(|j| to[j * to_stride + i] = from[i * from_stride + j]);
        }
    }
}

impl Real for f32 {
    fn transpose(from: &[Self], from_stride: usize, to: &mut [Self], to_stride: usize, size: [usize; 2]) {
        internal::transpose(from, from_stride, to, to_stride, size);
    }
}

impl Real for f64 {}

/// `sum += weight·x`
#[inline(always)]
pub(crate) fn add_scaled<T: Real, const N: usize>(sum: &mut [T; N], weight: T, x: &[T; N]) {
    let mut result = *sum;
    for lane in 0..N {
        result[lane] += weight * x[lane];
    }
    *sum = result;
}
