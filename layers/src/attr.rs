//! A layer's settings.

use std::collections::BTreeMap;
use std::sync::Arc;

/// A setting of a layer, such as a dropout rate or a hash seed. Attributes are saved with the parameters.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub enum Attr {
    /// No value.
    None,
    /// A flag.
    Bool(bool),
    /// An integer in the range of `i64` or `u64`.
    Int(i128),
    /// A number.
    Float(f64),
    /// A string.
    Text(Arc<str>),
    /// Bytes.
    Bytes(Arc<[u8]>),
    /// A list.
    List(Arc<[Attr]>),
    /// A table.
    Map(Arc<BTreeMap<AttrKey, Attr>>),
}

/// A key of an [`Attr::Map`].
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
#[non_exhaustive]
pub enum AttrKey {
    /// An integer in the range of `i64` or `u64`.
    Int(i128),
    /// A string.
    Text(Arc<str>),
    /// Bytes.
    Bytes(Arc<[u8]>),
}

/// A type that an [`Attr`] can be read as.
pub trait FromAttr: Sized {
    /// What the attribute must be, such as "a number".
    const EXPECTED: &'static str;

    /// The value, if the attribute holds one of this type.
    fn from_attr(attr: &Attr) -> Option<Self>;
}

macro_rules! integers {
    ($($type:ty => $expected:literal),+) => {$(
        impl From<$type> for Attr {
            fn from(value: $type) -> Self {
                Self::Int(value as i128)
            }
        }

        impl From<$type> for AttrKey {
            fn from(value: $type) -> Self {
                Self::Int(value as i128)
            }
        }

        impl FromAttr for $type {
            const EXPECTED: &'static str = $expected;

            fn from_attr(attr: &Attr) -> Option<Self> {
                if let Attr::Int(value) = *attr { value.try_into().ok() } else { None }
            }
        }
    )+};
}

integers! {
    i32 => "a 32-bit integer", i64 => "an integer", isize => "an integer",
    u32 => "a 32-bit whole number", u64 => "a whole number", usize => "a whole number"
}

impl From<bool> for Attr {
    fn from(value: bool) -> Self {
        Self::Bool(value)
    }
}

impl From<f64> for Attr {
    fn from(value: f64) -> Self {
        Self::Float(value)
    }
}

impl From<f32> for Attr {
    fn from(value: f32) -> Self {
        Self::Float(value.into())
    }
}

impl From<String> for Attr {
    fn from(value: String) -> Self {
        Self::Text(value.into())
    }
}

impl From<&str> for Attr {
    fn from(value: &str) -> Self {
        Self::Text(value.into())
    }
}

impl<T: Into<Attr>> From<Option<T>> for Attr {
    fn from(value: Option<T>) -> Self {
        value.map_or(Self::None, Into::into)
    }
}

impl<T: Into<Attr>> From<Vec<T>> for Attr {
    fn from(items: Vec<T>) -> Self {
        Self::List(items.into_iter().map(Into::into).collect())
    }
}

impl<T: Into<Attr>, const N: usize> From<[T; N]> for Attr {
    fn from(items: [T; N]) -> Self {
        Vec::from(items).into()
    }
}

impl From<AttrKey> for Attr {
    fn from(key: AttrKey) -> Self {
        match key {
            AttrKey::Int(value) => Self::Int(value),
            AttrKey::Text(text) => Self::Text(text),
            AttrKey::Bytes(bytes) => Self::Bytes(bytes),
        }
    }
}

impl From<&str> for AttrKey {
    fn from(text: &str) -> Self {
        Self::Text(text.into())
    }
}

impl From<String> for AttrKey {
    fn from(text: String) -> Self {
        Self::Text(text.into())
    }
}

impl FromAttr for AttrKey {
    const EXPECTED: &'static str = "an integer, a string or bytes";

    fn from_attr(attr: &Attr) -> Option<Self> {
        match attr {
            Attr::Int(value) => Some(Self::Int(*value)),
            Attr::Text(text) => Some(Self::Text(text.clone())),
            Attr::Bytes(bytes) => Some(Self::Bytes(bytes.clone())),
            _ => None,
        }
    }
}

impl FromAttr for Attr {
    const EXPECTED: &'static str = "any value";

    fn from_attr(attr: &Attr) -> Option<Self> {
        Some(attr.clone())
    }
}

impl FromAttr for bool {
    const EXPECTED: &'static str = "true or false";

    fn from_attr(attr: &Attr) -> Option<Self> {
        if let Attr::Bool(value) = *attr { Some(value) } else { None }
    }
}

impl FromAttr for f64 {
    const EXPECTED: &'static str = "a number";

    fn from_attr(attr: &Attr) -> Option<Self> {
        match *attr {
            Attr::Float(value) => Some(value),
            Attr::Int(value) => Some(value as f64),
            _ => None,
        }
    }
}

impl FromAttr for f32 {
    const EXPECTED: &'static str = f64::EXPECTED;

    fn from_attr(attr: &Attr) -> Option<Self> {
        f64::from_attr(attr).map(|value| value as f32)
    }
}

impl FromAttr for String {
    const EXPECTED: &'static str = Arc::<str>::EXPECTED;

    fn from_attr(attr: &Attr) -> Option<Self> {
        Arc::<str>::from_attr(attr).map(|text| text.to_string())
    }
}

impl FromAttr for Arc<str> {
    const EXPECTED: &'static str = "a string";

    fn from_attr(attr: &Attr) -> Option<Self> {
        if let Attr::Text(text) = attr { Some(text.clone()) } else { None }
    }
}

impl FromAttr for Arc<BTreeMap<AttrKey, Attr>> {
    const EXPECTED: &'static str = "a table";

    fn from_attr(attr: &Attr) -> Option<Self> {
        if let Attr::Map(table) = attr { Some(table.clone()) } else { None }
    }
}

impl<T: FromAttr> FromAttr for Option<T> {
    const EXPECTED: &'static str = T::EXPECTED;

    fn from_attr(attr: &Attr) -> Option<Self> {
        if matches!(attr, Attr::None) { Some(None) } else { T::from_attr(attr).map(Some) }
    }
}

impl<T: FromAttr> FromAttr for Vec<T> {
    const EXPECTED: &'static str = "a list";

    fn from_attr(attr: &Attr) -> Option<Self> {
        if let Attr::List(items) = attr { items.iter().map(T::from_attr).collect() } else { None }
    }
}

impl<T: FromAttr, const N: usize> FromAttr for [T; N] {
    const EXPECTED: &'static str = "a list of the declared length";

    fn from_attr(attr: &Attr) -> Option<Self> {
        Vec::from_attr(attr)?.try_into().ok()
    }
}
