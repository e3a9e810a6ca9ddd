//! The element types that kernels are written for.

use std::ops::{Add, AddAssign, Div, Mul, Sub};

use sinew_ops_core::extend::{Primitive, apply_one};
use sinew_ops_core::{DType, Element, Result, Scalar, Tensor};
use sinew_ops_cpu::internal;

/// Kernels add their terms in order. An op with more than about this many for one result runs in `f64`.
pub(crate) const LONGEST_SUM: usize = 1024;

/// Runs an op of one output with its first input in `f64`.
pub(crate) fn in_f64(op: &dyn Primitive, inputs: &[&Tensor]) -> Result<Vec<Tensor>> {
    let wide = inputs[0].cast(DType::F64)?;
    Ok(vec![apply_one(op, &[&[&wide], &inputs[1..]].concat())?.cast(inputs[0].dtype())?])
}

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
