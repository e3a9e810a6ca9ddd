//! Arithmetic that is the same for every dtype, and never panics.

use sinew_ops_core::{DType, Element};

/// Integers wrap, `bool` acts as an integer of one bit that saturates, and NaN wins `max` and `min`.
pub(super) trait Number: Element {
    /// Whether loops over this type are compiled for each instruction set. For the rare types that isn't worth its
    /// build time, and the baseline's vectors serve.
    const WIDE: bool = matches!(Self::DTYPE, DType::F32 | DType::F64 | DType::U32);

    fn add(self, other: Self) -> Self;
    fn sub(self, other: Self) -> Self;
    fn mul(self, other: Self) -> Self;
    fn neg(self) -> Self;
    fn abs(self) -> Self;
    /// The quotient rounded down, and its remainder.
    fn div_mod(self, other: Self) -> (Self, Self);

    #[inline(always)]
    fn is_nan(self) -> bool {
        self.partial_cmp(&self).is_none()
    }

    #[inline(always)]
    fn larger(self, other: Self) -> Self {
        if (other > self) | other.is_nan() { other } else { self }
    }

    #[inline(always)]
    fn smaller(self, other: Self) -> Self {
        if (other < self) | other.is_nan() { other } else { self }
    }

    #[inline(always)]
    fn sign(self) -> Self {
        let (zero, one) = (Self::default(), Self::from_scalar(1.into()));
        if self > zero {
            one
        } else if self < zero {
            one.neg()
        } else {
            self
        }
    }
}

/// Evaluates a loop over elements of type `$ty`, with the widest vectors that [`Number::WIDE`] asks for.
macro_rules! widest {
    ($ty:ty, $body:expr) => {
        if const { <$ty as $crate::kernels::number::Number>::WIDE } { $crate::vectorize!(_ => $body) } else { $body }
    };
}
pub(super) use widest;

/// `with_dtype!` for a kernel that computes. It returns `Ok(None)` for `f16` and `bf16`, which then run as `f32`.
macro_rules! with_number {
    ($dtype:expr, $alias:ident => $body:expr) => {
        with_number!($dtype, $alias, $body, F32 f32, F64 f64, I8 i8, I32 i32, I64 i64, U8 u8, U32 u32, U64 u64, Bool bool)
    };
    ($dtype:expr, $alias:ident, $body:expr, $($variant:ident $ty:ty),*) => {
        match $dtype {
            $(sinew_ops_core::DType::$variant => {
                type $alias = $ty;
                $body
            })*
            _ => return Ok(None),
        }
    };
}
pub(super) use with_number;

macro_rules! numbers {
    ($($ty:ty),*: |$x:ident| $($method:ident($($other:ident)?) $(-> $result:ty)? = $body:expr;)*) => {
        numbers!(@each [$($ty),*] {$(
            #[inline(always)]
            fn $method(self $(, $other: Self)?) -> numbers!(@result $($result)?) {
                let $x = self;
                $body
            }
        )*});
    };
    (@each [$($ty:ty),*] $methods:tt) => { $(impl Number for $ty $methods)* };
    (@result) => { Self };
    (@result $result:ty) => { $result };
}

numbers! { f32, f64: |x|
    add(y) = x + y;
    sub(y) = x - y;
    mul(y) = x * y;
    neg() = -x;
    abs() = Self::abs(x);
    div_mod(y) -> (Self, Self) = {
        let remainder = x % y;
        let quotient = if y == 0.0 { x / y } else { ((x - remainder) / y).round() };
        if remainder != 0.0 && (remainder < 0.0) != (y < 0.0) { (quotient - 1.0, remainder + y) } else { (quotient, remainder) }
    };
}

numbers! { i8, i32, i64, u8, u32, u64: |x|
    add(y) = x.wrapping_add(y);
    sub(y) = x.wrapping_sub(y);
    mul(y) = x.wrapping_mul(y);
    neg() = x.wrapping_neg();
    abs() = if x < Self::default() { x.wrapping_neg() } else { x };
    div_mod(y) -> (Self, Self) = {
        if y == 0 {
            return (0, 0);
        }
        let (quotient, remainder, zero) = (x.wrapping_div(y), x.wrapping_rem(y), Self::default());
        if remainder != 0 && (remainder < zero) != (y < zero) { (quotient - 1, remainder + y) } else { (quotient, remainder) }
    };
}

numbers! { bool: |x|
    add(y) = x | y;
    sub(y) = x & !y;
    mul(y) = x & y;
    neg() = x;
    abs() = x;
    div_mod(y) -> (Self, Self) = (x & y, false);
}
