//! The values inside an element-wise program.

use std::ops;

use super::{Binary, Builder, Compare, Step, Unary};
use crate::DType;

/// One element on its way through a program. Operators and methods add steps, and plain numbers mix in freely.
#[derive(Clone, Copy)]
pub struct Expr<'a> {
    pub(super) builder: &'a Builder,
    pub(super) position: usize,
}

/// An [`Expr`], or an `f64` that takes the dtype of the expression beside it.
pub trait IntoExpr<'a>: Copy {
    /// The expression, if this is one.
    #[doc(hidden)]
    fn as_expr(self) -> Option<Expr<'a>>;

    /// This as an expression beside `partner`.
    #[doc(hidden)]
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

macro_rules! methods {
    (unary: $($unary:ident $unary_op:ident),*; binary: $($binary:ident $binary_op:ident),*) => {
        $(#[doc = concat!("See [`Unary::", stringify!($unary_op), "`].")]
        pub fn $unary(self) -> Self {
            self.unary(Unary::$unary_op)
        })*
        $(#[doc = concat!("See [`Binary::", stringify!($binary_op), "`].")]
        pub fn $binary(self, other: impl IntoExpr<'a>) -> Self {
            self.binary(Binary::$binary_op, other.beside(self))
        })*
    };
}

impl<'a> Expr<'a> {
    methods! {
        unary: abs Abs, sign Sign, relu Relu, exp Exp, log Log, log1p Log1p, sqrt Sqrt, sin Sin, cos Cos, tanh Tanh,
            sigmoid Sigmoid, softplus Softplus, mish Mish, mish_slope MishSlope, erf Erf, floor Floor, ceil Ceil,
            round Round, detach Detach;
        binary: floor_div FloorDiv, pow Pow, max Max, min Min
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
