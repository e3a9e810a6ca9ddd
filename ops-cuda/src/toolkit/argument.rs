//! The arguments of a launch.

use sinew_ops_core::{Result, Tensor};

use super::Faults;
use crate::Cuda;

/// One argument of a kernel. Numbers take the width of their parameter, and one that doesn't fit is an error.
#[derive(Clone, Copy, Debug)]
#[non_exhaustive]
pub enum Argument<'a> {
    /// A pointer to the tensor's first element. `None` is a null pointer.
    Tensor(Option<&'a Tensor>),
    /// For an integer or `bool` parameter.
    Integer(i128),
    /// For an `f32` or `f64` parameter.
    Float(f64),
    /// For a struct or array of 64-bit fields.
    Words(&'a [u64]),
    /// For a `Faults` parameter.
    Faults(&'a Faults),
}

impl Argument<'_> {
    /// Appends the argument as a parameter of `size` bytes, or returns `false` if it cannot be one.
    pub(super) fn encode(self, gpu: &Cuda, size: usize, words: &mut impl Extend<u64>) -> Result<bool> {
        let word = match (self, size) {
            (Self::Tensor(tensor), 8) => tensor.map_or(Ok(0), |tensor| gpu.address(tensor))?,
            (Self::Integer(value), 8) => value as u64,
            // The parameter may be signed or not, so only what both can hold counts as positive.
            (Self::Integer(value), 1 | 2 | 4) if matches!(value >> (8 * size - 1), 0 | -1) => value as u64,
            (Self::Float(value), 4) => (value as f32).to_bits().into(),
            (Self::Float(value), 8) => value.to_bits(),
            (Self::Words(given), _) if size == size_of_val(given) => {
                words.extend(given.iter().copied());
                return Ok(true);
            }
            (Self::Faults(faults), _) => return Argument::Words(&faults.0).encode(gpu, size, words),
            _ => return Ok(false),
        };
        words.extend([word]);
        Ok(true)
    }
}

macro_rules! conversions {
    ($($($ty:ty),* => |$value:ident| $argument:expr;)*) => {$($(
        impl<'a> From<$ty> for Argument<'a> {
            fn from($value: $ty) -> Self {
                $argument
            }
        }
    )*)*};
}

conversions! {
    &'a Tensor => |tensor| Self::Tensor(Some(tensor));
    Option<&'a Tensor> => |tensor| Self::Tensor(tensor);
    bool, i32, i64, u32, u64 => |value| Self::Integer(value.into());
    usize, isize => |value| Self::Integer(value as i128);
    f32 => |value| Self::Float(value.into());
    f64 => |value| Self::Float(value);
    &'a [u64] => |words| Self::Words(words);
    &'a Faults => |faults| Self::Faults(faults);
}

impl<'a, const N: usize> From<&'a [u64; N]> for Argument<'a> {
    fn from(words: &'a [u64; N]) -> Self {
        Self::Words(words)
    }
}
