//! Element types, as values and as Rust types.

use std::fmt::{self, Debug, Display};
use std::ops::Range;

use crate::{Scalar, bf16, f16};

/// A Rust type that a tensor can hold.
pub trait Element:
    Copy + Default + PartialOrd + Debug + Display + Send + Sync + Into<Scalar> + Sealed + 'static
{
    /// This type as a value.
    const DTYPE: DType;

    /// Converts as `as` does: floats truncate and saturate, integers wrap, and anything but zero is `true`.
    /// A number reaches `f16` and `bf16` by way of `f32`.
    fn from_scalar(value: Scalar) -> Self;
}

mod sealed {
    use super::{Slice, SliceMut};

    pub trait Sealed: Sized {
        fn erase(elements: &[Self]) -> Slice<'_>;
        fn erase_mut(elements: &mut [Self]) -> SliceMut<'_>;
        fn recover(slice: Slice<'_>) -> Option<&[Self]>;
        fn recover_mut(slice: SliceMut<'_>) -> Option<&mut [Self]>;
    }
}
use sealed::Sealed;

macro_rules! from_scalar {
    (bool, $value:expr) => {
        $value.to_f64() != 0.0
    };
    (f16, $value:expr) => {
        f16::from_f32(f32::from_scalar($value))
    };
    (bf16, $value:expr) => {
        bf16::from_f32(f32::from_scalar($value))
    };
    ($ty:ident, $value:expr) => {
        match $value {
            Scalar::Float(value) => value as $ty,
            Scalar::Int(value) => value as $ty,
            Scalar::Unsigned(value) => value as $ty,
            Scalar::Bool(value) => u8::from(value) as $ty,
        }
    };
}

macro_rules! dtypes {
    ($($variant:ident $ty:ident),*) => {
        /// The type of a tensor's elements. Ops never convert between dtypes; [`Tensor::cast`](crate::Tensor::cast) does.
        #[derive(Clone, Copy, PartialEq, Eq, Hash)]
        #[non_exhaustive]
        pub enum DType {
            $(#[doc = concat!("`", stringify!($ty), "`")] $variant),*
        }

        impl DType {
            /// Every dtype.
            pub const ALL: &[Self] = &[$(Self::$variant),*];

            /// The name of the Rust type.
            pub fn name(self) -> &'static str {
                match self { $(Self::$variant => stringify!($ty)),* }
            }

            /// The bytes that one element takes.
            pub fn size(self) -> usize {
                match self { $(Self::$variant => size_of::<$ty>()),* }
            }
        }

        /// Elements in host memory, of any dtype.
        #[derive(Clone, Copy, Debug)]
        #[non_exhaustive]
        pub enum Slice<'a> {
            $(#[doc = concat!("`", stringify!($ty), "` elements")] $variant(&'a [$ty])),*
        }

        /// Elements in host memory, of any dtype, that may be written.
        #[derive(Debug)]
        #[non_exhaustive]
        pub enum SliceMut<'a> {
            $(#[doc = concat!("`", stringify!($ty), "` elements")] $variant(&'a mut [$ty])),*
        }

        impl Slice<'_> {
            /// The address of a range of the elements, if they have this dtype and reach that far.
            #[inline]
            pub fn address(self, dtype: DType, range: Range<usize>) -> Option<*const u8> {
                match (self, dtype) {
                    $((Self::$variant(elements), DType::$variant) => Some(elements.get(range)?.as_ptr().cast()),)*
                    _ => None,
                }
            }
        }

        impl SliceMut<'_> {
            /// The address of a range of the elements, if they have this dtype and reach that far.
            #[inline]
            pub fn address(self, dtype: DType, range: Range<usize>) -> Option<*mut u8> {
                match (self, dtype) {
                    $((Self::$variant(elements), DType::$variant) => Some(elements.get_mut(range)?.as_mut_ptr().cast()),)*
                    _ => None,
                }
            }
        }

        $(impl Element for $ty {
            const DTYPE: DType = DType::$variant;

            #[inline]
            fn from_scalar(value: Scalar) -> Self {
                from_scalar!($ty, value)
            }
        }

        impl Sealed for $ty {
            #[inline]
            fn erase(elements: &[Self]) -> Slice<'_> {
                Slice::$variant(elements)
            }

            #[inline]
            fn erase_mut(elements: &mut [Self]) -> SliceMut<'_> {
                SliceMut::$variant(elements)
            }

            #[inline]
            fn recover(slice: Slice<'_>) -> Option<&[Self]> {
                if let Slice::$variant(elements) = slice { Some(elements) } else { None }
            }

            #[inline]
            fn recover_mut(slice: SliceMut<'_>) -> Option<&mut [Self]> {
                if let SliceMut::$variant(elements) = slice { Some(elements) } else { None }
            }
        })*
    };
}

dtypes!(F32 f32, F64 f64, I8 i8, I32 i32, I64 i64, U8 u8, U32 u32, U64 u64, Bool bool, F16 f16, BF16 bf16);

/// Evaluates an expression with a type alias bound to the Rust type of a [`DType`].
#[doc(hidden)]
#[macro_export]
macro_rules! with_dtype {
    ($dtype:expr, $alias:ident => $body:expr) => {
        $crate::with_dtype!(@arms $dtype, $alias, $body, F32 f32, F64 f64, I8 i8, I32 i32, I64 i64, U8 u8, U32 u32, U64 u64, Bool bool, F16 $crate::f16, BF16 $crate::bf16)
    };
    (@arms $dtype:expr, $alias:ident, $body:expr, $($variant:ident $ty:ty),*) => {
        match $dtype {
            $($crate::DType::$variant => {
                type $alias = $ty;
                $body
            })*
            #[allow(unreachable_patterns)]
            _ => unreachable!("this macro is defined beside the list of dtypes"),
        }
    };
}

impl DType {
    /// Whether this is a floating-point type. Only those have derivatives.
    pub fn is_float(self) -> bool {
        matches!(self, Self::F32 | Self::F64 | Self::F16 | Self::BF16)
    }

    /// Whether this is `f16` or `bf16`. Ops on those compute in `f32`, and round their results once.
    #[inline]
    pub fn is_half(self) -> bool {
        matches!(self, Self::F16 | Self::BF16)
    }

    /// The dtype that ops compute in: `f32` for `f16` and `bf16`, and otherwise this one.
    #[inline]
    pub fn computed_in(self) -> Self {
        if self.is_half() { Self::F32 } else { self }
    }

    /// Whether this is an integer type. `bool` is not.
    pub fn is_integer(self) -> bool {
        !self.is_float() && self != Self::Bool
    }
}

impl Display for DType {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(self.name())
    }
}

impl Debug for DType {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        Display::fmt(self, f)
    }
}

impl<'a> Slice<'a> {
    /// The elements, if they have type `T`.
    pub fn typed<T: Element>(self) -> Option<&'a [T]> {
        T::recover(self)
    }
}

impl<'a> SliceMut<'a> {
    /// The elements, if they have type `T`.
    pub fn typed<T: Element>(self) -> Option<&'a mut [T]> {
        T::recover_mut(self)
    }
}

impl<'a, T: Element> From<&'a [T]> for Slice<'a> {
    fn from(elements: &'a [T]) -> Self {
        T::erase(elements)
    }
}

impl<'a, T: Element> From<&'a mut [T]> for SliceMut<'a> {
    fn from(elements: &'a mut [T]) -> Self {
        T::erase_mut(elements)
    }
}
