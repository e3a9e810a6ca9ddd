//! Concrete types into values, and back.

use std::collections::BTreeMap;
use std::mem;

use sinew_autodiff::{Tree, Walker};
use sinew_ops_core::{Padded, Ragged, Tensor};

use super::Value;
use crate::Result;

/// A type that a model's output can be read as.
pub trait FromValue: Sized {
    /// The value as this type, or an error that says what it is instead.
    fn from_value(value: Value) -> Result<Self>;
}

impl FromValue for Value {
    fn from_value(value: Value) -> Result<Self> {
        Ok(value)
    }
}

impl Tree for Value {
    fn walk(&self, walker: &mut Walker) -> Self {
        walker.fixed(&mem::discriminant(self));
        match self {
            Self::Array(x) => Self::Array(x.walk(walker)),
            Self::Ragged(x) => Self::Ragged(x.walk(walker)),
            Self::Padded(x) => Self::Padded(x.walk(walker)),
            Self::List(items) => Self::List(items.walk(walker)),
            Self::Tuple(items) => Self::Tuple(items.walk(walker)),
            Self::Record(fields) => Self::Record(fields.walk(walker)),
            Self::Text(text) => Self::Text(walker.fixed(text)),
            Self::Quantized(x) => {
                walker.fixed(&(x.scale.to_bits(), x.zero_point));
                Self::Quantized(x.with_values(x.values.walk(walker)))
            }
        }
    }
}

impl<T: Clone + Into<Value>> From<&T> for Value {
    fn from(value: &T) -> Self {
        value.clone().into()
    }
}

macro_rules! containers {
    ($($type:ident in $variant:ident by $read:ident),+) => {$(
        impl From<$type> for Value {
            fn from(x: $type) -> Self {
                Self::$variant(x)
            }
        }

        impl FromValue for $type {
            fn from_value(value: Value) -> Result<Self> {
                value.$read().cloned()
            }
        }
    )+};
}

containers!(Tensor in Array by array, Ragged in Ragged by ragged, Padded in Padded by padded);

impl From<&str> for Value {
    fn from(text: &str) -> Self {
        Self::Text(text.into())
    }
}

impl From<String> for Value {
    fn from(text: String) -> Self {
        Self::Text(text.into())
    }
}

impl FromValue for String {
    fn from_value(value: Value) -> Result<Self> {
        value.text().map(str::to_owned)
    }
}

impl<T: Into<Value>> From<Vec<T>> for Value {
    fn from(items: Vec<T>) -> Self {
        Self::List(items.into_iter().map(Into::into).collect())
    }
}

impl<T: Into<Value>, const N: usize> From<[T; N]> for Value {
    fn from(items: [T; N]) -> Self {
        Vec::from(items).into()
    }
}

impl<T: Clone + Into<Value>> From<&[T]> for Value {
    fn from(items: &[T]) -> Self {
        items.to_vec().into()
    }
}

impl<T: FromValue> FromValue for Vec<T> {
    fn from_value(value: Value) -> Result<Self> {
        let Value::List(items) = value else { return Err(value.mismatch("a list")) };
        items.into_iter().map(T::from_value).collect()
    }
}

impl<T: Into<Value>> From<BTreeMap<String, T>> for Value {
    fn from(fields: BTreeMap<String, T>) -> Self {
        Self::Record(fields.into_iter().map(|(name, field)| (name, field.into())).collect())
    }
}

impl<T: FromValue> FromValue for BTreeMap<String, T> {
    fn from_value(value: Value) -> Result<Self> {
        let Value::Record(fields) = value else { return Err(value.mismatch("a record")) };
        fields.into_iter().map(|(name, field)| Ok((name, T::from_value(field)?))).collect()
    }
}

macro_rules! tuples {
    ($(($($item:ident: $type:ident),+))+) => {$(
        impl<$($type: Into<Value>),+> From<($($type,)+)> for Value {
            fn from(($($item,)+): ($($type,)+)) -> Self {
                Self::Tuple(vec![$($item.into()),+])
            }
        }

        impl<$($type: FromValue),+> FromValue for ($($type,)+) {
            fn from_value(value: Value) -> Result<Self> {
                let [$($item),+] = value.tuple()?.clone();
                Ok(($($type::from_value($item)?,)+))
            }
        }
    )+};
}

tuples!((a: A, b: B)(a: A, b: B, c: C)(a: A, b: B, c: C, d: D));
