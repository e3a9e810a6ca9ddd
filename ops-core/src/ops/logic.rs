//! Comparisons and masks.

use super::formulas;
use crate::tensor::room_for;
use crate::{Axes, DType, Result, Tensor};

/// # Comparisons and masks
impl Tensor {
    formulas! {
        /// `x == y`
        fn eq(x, y) = x.eq(y);
        /// `x != y`
        fn ne(x, y) = x.ne(y);
        /// `x < y`
        fn lt(x, y) = x.lt(y);
        /// `x <= y`
        fn le(x, y) = x.le(y);
        /// `x > y`
        fn gt(x, y) = x.gt(y);
        /// `x >= y`
        fn ge(x, y) = x.ge(y);
        /// Whether each element is NaN.
        fn is_nan(x) = x.ne(x);
        /// Whether each element is neither NaN nor infinite.
        fn is_finite(x) = if x.dtype().is_float() { (x * 0.0).eq(0.0) } else { x.eq(x) };
        /// Whether both are true. In the logical ops, anything but zero is true.
        fn logical_and(x, y) = x.cast(DType::Bool) & y.cast(DType::Bool);
        /// Whether either is true.
        fn logical_or(x, y) = x.cast(DType::Bool) | y.cast(DType::Bool);
        /// Whether exactly one is true.
        fn logical_xor(x, y) = x.cast(DType::Bool) ^ y.cast(DType::Bool);
        /// Whether each element is false.
        fn logical_not(x) = !x.cast(DType::Bool);
        /// `x` where this `bool` mask is true and `y` elsewhere: NumPy's `where`.
        ///
        /// Derivatives are selected too, but the side that lost is still differentiated, with a zero. So
        /// `x.gt(0)?.select(&x.log()?, 0)` has a NaN gradient at 0, where `0 / 0` arises. Guard the input as well:
        /// `mask.select(&mask.select(&x, 1)?.log()?, 0)`.
        fn select(mask, x, y) = mask.select(x, y);
    }

    /// Whether any element along `axes` is true.
    pub fn any(&self, axes: impl Axes) -> Result<Self> {
        self.cast(DType::Bool)?.sum(axes)?.gt(0)
    }

    /// Whether every element along `axes` is true.
    pub fn all(&self, axes: impl Axes) -> Result<Self> {
        self.logical_not()?.sum(axes)?.eq(0)
    }

    /// The elements where `mask`, of the same shape, is true, and their `i64` positions in row-major order.
    ///
    /// The mask decides the length, so `jit` and `vmap` must not be tracing it.
    pub fn cond_take(&self, mask: &Self) -> Result<(Self, Self)> {
        mask.meta().expect_like("cond_take", "mask", &self.meta().with_dtype(DType::Bool))?;
        let mask = mask.concrete("cond_take")?.to_vec::<bool>()?;
        let count = mask.iter().filter(|&&taken| taken).count();
        let mut positions = room_for(count)?;
        positions.extend((0i64..).zip(mask).filter_map(|(position, taken)| taken.then_some(position)));
        let positions = Self::from_vec(positions, [count], self.device())?;
        Ok((self.reshape([self.len()])?.take(&positions, 0)?, positions))
    }
}
