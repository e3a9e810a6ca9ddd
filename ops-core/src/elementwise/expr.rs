//! The values inside an element-wise program.

use std::ops;

use super::{Binary, Builder, Compare, Step, Unary};
use crate::DType;

/// One element on its way through a program. Operators and methods add steps, and plain numbers mix in freely.
///
/// Functions pass NaN on. Integers wrap on overflow, and give 0 when divided by 0.
#[derive(Clone, Copy)]
pub struct Expr<'a> {
    pub(super) builder: &'a Builder,
    pub(super) position: usize,
}

/// An [`Expr`], or an `f64` that takes the dtype of the expression beside it.
pub trait IntoExpr<'a>: Copy {
    /// The expression, if this is one.
    fn as_expr(self) -> Option<Expr<'a>>;

    /// This as an expression beside `partner`.
    fn beside(self, partner: Expr<'a>) -> Expr<'a>;
}

impl<'a> IntoExpr<'a> for Expr<'a> {
    fn as_expr(self) -> Option<Self> {
        Some(self)
    }

    fn beside(self, partner: Self) -> Self {
        partner.builder.position_of(self).map_or_else(
            |error| {
                partner.builder.fail(error);
                partner
            },
            |_| self,
        )
    }
}

impl<'a> IntoExpr<'a> for f64 {
    fn as_expr(self) -> Option<Expr<'a>> {
        None
    }

    fn beside(self, partner: Expr<'a>) -> Expr<'a> {
        partner.constant(self)
    }
}

macro_rules! unary {
    ($($(#[$doc:meta])* $name:ident $op:ident,)*) => {
        $($(#[$doc])*
        pub fn $name(self) -> Self {
            self.unary(Unary::$op)
        })*
    };
}

macro_rules! binary {
    ($($(#[$doc:meta])* $name:ident $op:ident,)*) => {
        $($(#[$doc])*
        pub fn $name(self, y: impl IntoExpr<'a>) -> Self {
            self.binary(Binary::$op, y.beside(self))
        })*
    };
}

impl<'a> Expr<'a> {
    unary! {
        /// `|x|`
        abs Abs,
        /// -1, 0 or 1
        sign Sign,
        /// `max(x, 0)`
        relu Relu,
        /// `eˣ`
        exp Exp,
        /// `ln x`
        log Log,
        /// `ln(1 + x)`
        log1p Log1p,
        /// `√x`
        sqrt Sqrt,
        /// `sin x`
        sin Sin,
        /// `cos x`
        cos Cos,
        /// `tanh x`
        tanh Tanh,
        /// `1 / (1 + e⁻ˣ)`
        sigmoid Sigmoid,
        /// The derivative of [`sigmoid`](Self::sigmoid), accurate where that has rounded to 1.
        sigmoid_slope SigmoidSlope,
        /// `ln(1 + eˣ)`
        softplus Softplus,
        /// `x · tanh(ln(1 + eˣ))`
        mish Mish,
        /// The derivative of [`mish`](Self::mish).
        mish_slope MishSlope,
        /// The error function.
        erf Erf,
        /// `1 - erf x`, accurate for large `x`.
        erfc Erfc,
        /// Rounds down.
        floor Floor,
        /// Rounds up.
        ceil Ceil,
        /// Rounds to the nearest whole number, halves to even.
        round Round,
        /// The same value, with derivative zero.
        stop_gradient Detach,
    }

    binary! {
        /// `x / y` rounded down.
        floor_div FloorDiv,
        /// `xʸ`, for floats.
        pow Pow,
        /// The larger value, or NaN if either is.
        max Max,
        /// The smaller value, or NaN if either is.
        min Min,
    }

    /// The dtype of this value.
    pub fn dtype(self) -> DType {
        self.builder.dtype(self.position)
    }

    /// A number with this value's dtype.
    pub fn constant(self, value: f64) -> Self {
        self.builder.constant(value, self.dtype())
    }

    /// This value in another dtype.
    pub fn cast(self, dtype: DType) -> Self {
        self.builder.push(Step::Cast(dtype, self.position))
    }

    /// `self == other`
    pub fn eq(self, other: impl IntoExpr<'a>) -> Self {
        self.compare(Compare::Eq, other.beside(self))
    }

    /// `self != other`
    pub fn ne(self, other: impl IntoExpr<'a>) -> Self {
        self.compare(Compare::Ne, other.beside(self))
    }

    /// `self < other`
    pub fn lt(self, other: impl IntoExpr<'a>) -> Self {
        self.compare(Compare::Lt, other.beside(self))
    }

    /// `self <= other`
    pub fn le(self, other: impl IntoExpr<'a>) -> Self {
        self.compare(Compare::Le, other.beside(self))
    }

    /// `self > other`
    pub fn gt(self, other: impl IntoExpr<'a>) -> Self {
        other.beside(self).compare(Compare::Lt, self)
    }

    /// `self >= other`
    pub fn ge(self, other: impl IntoExpr<'a>) -> Self {
        other.beside(self).compare(Compare::Le, self)
    }

    /// `x` where this is true and `y` elsewhere. Two plain numbers give `f32`.
    pub fn select(self, x: impl IntoExpr<'a>, y: impl IntoExpr<'a>) -> Self {
        let partner = x.as_expr().or(y.as_expr()).map_or_else(|| self.cast(DType::F32), |partner| partner.beside(self));
        self.builder.push(Step::Select(self.position, x.beside(partner).position, y.beside(partner).position))
    }

    /// A power of two that brings the square of a number of this size far inside the range of its dtype. Multiplying
    /// by it is exact, and for ordinary sizes it is 1.
    pub fn range_factor(self) -> Self {
        let exponents = if self.dtype() == DType::F64 { [400, -600, 600] } else { [40, -80, 90] };
        let [limit, down, up] = exponents.map(|exponent| 2f64.powi(exponent));
        let factor = self.lt(limit.recip()).select(self.constant(up), 1.0);
        self.gt(limit).select(down, factor)
    }

    fn unary(self, op: Unary) -> Self {
        self.builder.push(Step::Unary(op, self.position))
    }

    fn binary(self, op: Binary, other: Self) -> Self {
        self.builder.push(Step::Binary(op, self.position, other.position))
    }

    fn compare(self, op: Compare, other: Self) -> Self {
        self.builder.push(Step::Compare(op, self.position, other.position))
    }
}

macro_rules! operators {
    ($($trait:ident $method:ident $op:ident),*) => {$(
        impl<'a, R: IntoExpr<'a>> ops::$trait<R> for Expr<'a> {
            type Output = Self;

            fn $method(self, other: R) -> Self {
                self.binary(Binary::$op, other.beside(self))
            }
        }

        impl<'a> ops::$trait<Expr<'a>> for f64 {
            type Output = Expr<'a>;

            fn $method(self, other: Expr<'a>) -> Expr<'a> {
                other.constant(self).binary(Binary::$op, other)
            }
        }
    )*};
}
operators!(Add add Add, Sub sub Sub, Mul mul Mul, Div div Div, Rem rem Rem, BitAnd bitand And, BitOr bitor Or, BitXor bitxor Xor);

impl ops::Neg for Expr<'_> {
    type Output = Self;

    fn neg(self) -> Self {
        self.unary(Unary::Neg)
    }
}

impl ops::Not for Expr<'_> {
    type Output = Self;

    fn not(self) -> Self {
        self.unary(Unary::Not)
    }
}
