//! The instructions of element-wise programs.

use crate::{DType, Scalar};

/// One instruction. Its operands are the positions of earlier steps.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Step {
    /// The program's input at this position.
    Input(usize),
    /// A number.
    Constant(Scalar),
    /// A function of one value, with its dtype.
    Unary(Unary, usize),
    /// A function of two values of one dtype, with that dtype.
    Binary(Binary, usize, usize),
    /// A comparison of two values of one dtype.
    Compare(Compare, usize, usize),
    /// The second value where the first is true, and the third elsewhere.
    Select(usize, usize, usize),
    /// The value in another dtype, converted as Rust's `as` does.
    Cast(DType, usize),
}

/// Functions of one value. All pass NaN on.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Unary {
    /// `-x`
    Neg,
    /// `|x|`
    Abs,
    /// -1, 0 or 1
    Sign,
    /// `max(x, 0)`
    Relu,
    /// `eˣ`
    Exp,
    /// `ln x`
    Log,
    /// `ln(1 + x)`
    Log1p,
    /// `√x`
    Sqrt,
    /// `sin x`
    Sin,
    /// `cos x`
    Cos,
    /// `tanh x`
    Tanh,
    /// `1 / (1 + e⁻ˣ)`
    Sigmoid,
    /// The derivative of [`Sigmoid`](Self::Sigmoid)
    SigmoidSlope,
    /// `ln(1 + eˣ)`
    Softplus,
    /// `x · tanh(ln(1 + eˣ))`
    Mish,
    /// The derivative of [`Mish`](Self::Mish)
    MishSlope,
    /// The error function
    Erf,
    /// `1 - erf x`
    Erfc,
    /// Rounds down
    Floor,
    /// Rounds up
    Ceil,
    /// Rounds to the nearest whole number, halves to even
    Round,
    /// Logical or bitwise negation
    Not,
    /// `x`, with derivative zero
    Detach,
}

/// Functions of two values. Integers wrap on overflow, and give 0 when divided by 0.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Binary {
    /// `x + y`
    Add,
    /// `x - y`
    Sub,
    /// `x · y`
    Mul,
    /// `x / y`, for floats
    Div,
    /// `x / y` rounded down
    FloorDiv,
    /// The remainder of `FloorDiv`, with the sign of `y`
    Rem,
    /// `xʸ`, for floats
    Pow,
    /// The larger value, or NaN if either is
    Max,
    /// The smaller value, or NaN if either is
    Min,
    /// Logical or bitwise and
    And,
    /// Logical or bitwise or
    Or,
    /// Logical or bitwise exclusive or
    Xor,
}

/// Comparisons. Swapping the operands gives the other two.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Compare {
    /// `x == y`
    Eq,
    /// `x != y`
    Ne,
    /// `x < y`
    Lt,
    /// `x <= y`
    Le,
}

/// The dtypes that an instruction takes.
#[derive(Clone, Copy)]
pub(super) enum Domain {
    Any,
    Numbers,
    Floats,
    Bits,
    Mask,
}

impl Domain {
    /// What was expected, if `dtype` isn't it.
    pub(super) fn refuses(self, dtype: DType) -> Option<&'static str> {
        match self {
            Self::Numbers if dtype == DType::Bool => Some("a numeric dtype"),
            Self::Floats if !dtype.is_float() => Some("a float dtype"),
            Self::Bits if dtype.is_float() => Some("bool or an integer dtype"),
            Self::Mask if dtype != DType::Bool => Some("dtype bool"),
            _ => None,
        }
    }
}

impl Unary {
    pub(super) fn domain(self) -> Domain {
        match self {
            Self::Detach => Domain::Any,
            Self::Neg | Self::Abs | Self::Sign | Self::Relu => Domain::Numbers,
            Self::Not => Domain::Bits,
            _ => Domain::Floats,
        }
    }
}

impl Binary {
    pub(super) fn domain(self) -> Domain {
        match self {
            Self::Max | Self::Min => Domain::Any,
            Self::Add | Self::Sub | Self::Mul | Self::FloorDiv | Self::Rem => Domain::Numbers,
            Self::Div | Self::Pow => Domain::Floats,
            Self::And | Self::Or | Self::Xor => Domain::Bits,
        }
    }
}

impl Step {
    /// The positions of the steps that this one reads.
    pub fn operands(self) -> impl Iterator<Item = usize> {
        let (operands, count) = match self {
            Self::Input(_) | Self::Constant(_) => ([0; 3], 0),
            Self::Unary(_, x) | Self::Cast(_, x) => ([x, 0, 0], 1),
            Self::Binary(_, x, y) | Self::Compare(_, x, y) => ([x, y, 0], 2),
            Self::Select(mask, x, y) => ([mask, x, y], 3),
        };
        operands.into_iter().take(count)
    }

    pub(super) fn renumber(self, new: impl Fn(usize) -> usize) -> Self {
        match self {
            Self::Input(_) | Self::Constant(_) => self,
            Self::Unary(op, x) => Self::Unary(op, new(x)),
            Self::Cast(dtype, x) => Self::Cast(dtype, new(x)),
            Self::Binary(op, x, y) => Self::Binary(op, new(x), new(y)),
            Self::Compare(op, x, y) => Self::Compare(op, new(x), new(y)),
            Self::Select(mask, x, y) => Self::Select(new(mask), new(x), new(y)),
        }
    }
}
