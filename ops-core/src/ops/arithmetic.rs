//! Arithmetic, element by element.

use super::formulas;
use crate::elementwise::Formula;
use crate::{DType, Operand, Result, Tensor};

/// # Arithmetic
///
/// The other operand is a tensor of the same dtype, or a plain number. Integers wrap on overflow.
impl Tensor {
    /// `x + y`
    pub fn add<'a>(&'a self, y: impl Into<Operand<'a>>) -> Result<Self> {
        add(self.into(), y.into())
    }

    /// `x - y`
    pub fn sub<'a>(&'a self, y: impl Into<Operand<'a>>) -> Result<Self> {
        subtract(self.into(), y.into())
    }

    /// `x * y`
    pub fn mul<'a>(&'a self, y: impl Into<Operand<'a>>) -> Result<Self> {
        multiply(self.into(), y.into())
    }

    /// `x / y`, for floats.
    pub fn div<'a>(&'a self, y: impl Into<Operand<'a>>) -> Result<Self> {
        divide(self.into(), y.into())
    }

    formulas! {
        /// `x / y` rounded down. An integer divided by 0 gives 0, as in NumPy.
        fn floor_div(x, y) = x.floor_div(y);
        /// The remainder of [`floor_div`](Self::floor_div), which has the sign of `y`.
        fn remainder(x, y) = x % y;
        /// `-x`
        fn neg(x) = -x;
        /// `x * x`
        fn square(x) = x * x;
        /// The larger of `x` and `y`. NaN wins, and a tie shares the derivative equally.
        fn maximum(x, y) = x.max(y);
        /// The smaller of `x` and `y`. NaN wins, and a tie shares the derivative equally.
        fn minimum(x, y) = x.min(y);
        /// `x` limited to `low..=high`. If the bounds cross, `high` wins. At a bound the derivative goes to `x`.
        fn clamp(x, low, high) = {
            let raised = (x.lt(low) | low.ne(low)).select(low, x);
            (raised.gt(high) | high.ne(high)).select(high, raised)
        };
    }

    /// `x` to the power `y`, for floats. The derivative by `x` is 0 where `y` is 0, and by `y` where `x` is 0.
    pub fn pow<'a>(&'a self, y: impl Into<Operand<'a>>) -> Result<Self> {
        static POW: Formula<2> = Formula::new("pow", ["x", "y"], |[x, y]| [x.pow(y)]);
        match y.into() {
            Operand::Scalar(y) if y.to_f64() == 2.0 && self.dtype().is_float() => self.square(),
            y => POW.apply([self.into(), y]),
        }
    }

    /// The elements in another dtype, converted as Rust's `as` does: floats truncate and saturate, and integers wrap.
    /// Anything but zero is `true`.
    pub fn cast(&self, dtype: DType) -> Result<Self> {
        if dtype == self.dtype() {
            return Ok(self.clone());
        }
        // The number's only use is to carry the dtype, which formulas are cached by.
        static CAST: Formula<2> = Formula::new("cast", ["x", "like"], |[x, like]| [x.cast(like.dtype())]);
        CAST.apply([self.into(), Operand::Typed(false.into(), dtype)])
    }

    /// Adds `delta`, which must broadcast to this tensor's shape, reusing the memory unless it is shared.
    pub fn add_in_place<'a>(&mut self, delta: impl Into<Operand<'a>>) -> Result<()> {
        static ADD: Formula<2> = Formula::new("add", ["dest", "delta"], |[dest, delta]| [dest + delta]);
        ADD.update([self], &[delta.into()])
    }

    /// Becomes `alpha * self + beta * delta + bias`, on the terms of [`add_in_place`](Self::add_in_place).
    pub fn add_update<'a>(&mut self, delta: impl Into<Operand<'a>>, alpha: f64, beta: f64, bias: f64) -> Result<()> {
        static ADD_UPDATE: Formula<5> = Formula::new(
            "add_update",
            ["dest", "delta", "alpha", "beta", "bias"],
            |[dest, delta, alpha, beta, bias]| [alpha * dest + beta * delta + bias],
        );
        ADD_UPDATE.update([self], &[delta.into(), alpha.into(), beta.into(), bias.into()])
    }
}

pub(super) fn add(x: Operand<'_>, y: Operand<'_>) -> Result<Tensor> {
    static ADD: Formula<2> = Formula::new("add", ["x", "y"], |[x, y]| [x + y]);
    ADD.apply([x, y])
}

pub(super) fn multiply(x: Operand<'_>, y: Operand<'_>) -> Result<Tensor> {
    static MUL: Formula<2> = Formula::new("mul", ["x", "y"], |[x, y]| [x * y]);
    MUL.apply([x, y])
}

pub(super) fn subtract(x: Operand<'_>, y: Operand<'_>) -> Result<Tensor> {
    static SUB: Formula<2> = Formula::new("sub", ["x", "y"], |[x, y]| [x - y]);
    SUB.apply([x, y])
}

pub(super) fn divide(x: Operand<'_>, y: Operand<'_>) -> Result<Tensor> {
    static DIV: Formula<2> = Formula::new("div", ["x", "y"], |[x, y]| [x / y]);
    DIV.apply([x, y])
}
