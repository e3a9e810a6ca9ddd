//! Plain numbers as operands.

use std::fmt::{self, Debug, Display};
use std::hash::{Hash, Hasher};

use crate::{DType, Element, Tensor, bf16, f16, with_dtype};

/// A number that has no dtype yet. Beside a tensor it takes the tensor's. Scalars are equal if their bits are.
#[derive(Clone, Copy)]
#[non_exhaustive]
pub enum Scalar {
    /// Any float.
    Float(f64),
    /// Any signed integer.
    Int(i64),
    /// Any unsigned integer.
    Unsigned(u64),
    /// A truth value.
    Bool(bool),
}

impl Scalar {
    /// The nearest `f64`.
    pub fn to_f64(self) -> f64 {
        f64::from_scalar(self)
    }

    /// Whether `dtype` holds this number. Floats hold any number, by rounding it.
    pub fn fits(self, dtype: DType) -> bool {
        dtype.is_float() || self.whole().is_some_and(|whole| self.cast(dtype).whole() == Some(whole))
    }

    /// The value after a round trip through `dtype`.
    pub fn cast(self, dtype: DType) -> Self {
        with_dtype!(dtype, T => T::from_scalar(self).into())
    }

    pub(crate) fn whole(self) -> Option<i128> {
        match self {
            Self::Float(value) => (value.fract() == 0.0 && value.abs() < 1e30).then_some(value as i128),
            Self::Int(value) => Some(value.into()),
            Self::Unsigned(value) => Some(value.into()),
            Self::Bool(value) => Some(value.into()),
        }
    }

    fn bits(self) -> (u8, u64) {
        match self {
            Self::Float(value) => (0, value.to_bits()),
            Self::Int(value) => (1, value as u64),
            Self::Unsigned(value) => (2, value),
            Self::Bool(value) => (3, value.into()),
        }
    }
}

impl PartialEq for Scalar {
    fn eq(&self, other: &Self) -> bool {
        self.bits() == other.bits()
    }
}

impl Eq for Scalar {}

impl Hash for Scalar {
    fn hash<H: Hasher>(&self, state: &mut H) {
        self.bits().hash(state);
    }
}

impl Display for Scalar {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match *self {
            // An f32 that was widened would print with nine meaningless digits.
            Self::Float(value) if f64::from(value as f32) == value => write!(f, "{:?}", value as f32),
            Self::Float(value) => write!(f, "{value:?}"),
            Self::Int(value) => write!(f, "{value}"),
            Self::Unsigned(value) => write!(f, "{value}"),
            Self::Bool(value) => write!(f, "{value}"),
        }
    }
}

impl Debug for Scalar {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        Display::fmt(self, f)
    }
}

/// An argument of an element-wise op: `&tensor` or a plain number.
#[derive(Clone, Copy, Debug)]
#[non_exhaustive]
pub enum Operand<'a> {
    /// A tensor, which broadcasts against the others.
    Tensor(&'a Tensor),
    /// A number that takes the dtype of the first numeric tensor beside it.
    Scalar(Scalar),
    /// A number of a given dtype, for formulas that mix dtypes.
    Typed(Scalar, DType),
}

impl<'a> From<&'a Tensor> for Operand<'a> {
    fn from(tensor: &'a Tensor) -> Self {
        Self::Tensor(tensor)
    }
}

impl<T: Into<Scalar>> From<T> for Operand<'_> {
    fn from(value: T) -> Self {
        Self::Scalar(value.into())
    }
}

macro_rules! scalars {
    ($($variant:ident($wide:ty): $($ty:ty),*;)*) => {$($(
        impl From<$ty> for Scalar {
            #[inline]
            fn from(value: $ty) -> Self {
                Self::$variant(value as $wide)
            }
        }
    )*)*};
}

scalars! {
    Float(f64): f32, f64;
    Int(i64): i8, i32, i64;
    Unsigned(u64): u8, u32, u64, usize;
    Bool(bool): bool;
}

impl From<f16> for Scalar {
    #[inline]
    fn from(value: f16) -> Self {
        Self::Float(value.to_f64())
    }
}

impl From<bf16> for Scalar {
    #[inline]
    fn from(value: bf16) -> Self {
        Self::Float(value.to_f64())
    }
}
