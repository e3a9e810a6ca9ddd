//! `+`, `-`, `*` and `/` between tensors, numbers, and the results of other ops.

use std::ops;

use super::arithmetic::{add, divide, multiply, subtract};
use crate::{Result, Scalar, Tensor};

/// The brackets turn the two sides, named `x` and `y`, into something that an operand is made from.
macro_rules! operators {
    ($x:ident, $y:ident: $($left:ty, $right:ty => [$lhs:expr] [$rhs:expr];)*) => {$(
        operators!(@one Add add add, $x, $y, $left, $right, $lhs, $rhs);
        operators!(@one Sub sub subtract, $x, $y, $left, $right, $lhs, $rhs);
        operators!(@one Mul mul multiply, $x, $y, $left, $right, $lhs, $rhs);
        operators!(@one Div div divide, $x, $y, $left, $right, $lhs, $rhs);
    )*};
    (@one $trait:ident $method:ident $op:ident, $x:ident, $y:ident, $left:ty, $right:ty, $lhs:expr, $rhs:expr) => {
        impl ops::$trait<$right> for $left {
            type Output = Result<Tensor>;

            fn $method(self, $y: $right) -> Result<Tensor> {
                let $x = self;
                $op(($lhs).into(), ($rhs).into())
            }
        }
    };
}

operators! {
    x, y:
    &Tensor, &Tensor => [x] [y];
    &Tensor, Tensor => [x] [&y];
    Tensor, &Tensor => [&x] [y];
    Tensor, Tensor => [&x] [&y];
    &Tensor, Result<Tensor> => [x] [&y?];
    Tensor, Result<Tensor> => [&x] [&y?];
    Result<Tensor>, &Tensor => [&x?] [y];
    Result<Tensor>, Tensor => [&x?] [&y];
    f64, &Tensor => [x] [y];
    f64, Tensor => [x] [&y];
}

/// One generic impl serves all numbers on the right, so that a bare literal there needs no suffix.
macro_rules! with_numbers {
    ($($trait:ident $method:ident $op:ident),*) => {$(
        impl<N: Into<Scalar>> ops::$trait<N> for &Tensor {
            type Output = Result<Tensor>;

            fn $method(self, number: N) -> Result<Tensor> {
                $op(self.into(), number.into().into())
            }
        }

        impl<N: Into<Scalar>> ops::$trait<N> for Tensor {
            type Output = Result<Self>;

            fn $method(self, number: N) -> Result<Self> {
                $op((&self).into(), number.into().into())
            }
        }
    )*};
}
with_numbers!(Add add add, Sub sub subtract, Mul mul multiply, Div div divide);

impl ops::Neg for &Tensor {
    type Output = Result<Tensor>;

    fn neg(self) -> Result<Tensor> {
        Tensor::neg(self)
    }
}

impl ops::Neg for Tensor {
    type Output = Result<Self>;

    fn neg(self) -> Result<Self> {
        Self::neg(&self)
    }
}
