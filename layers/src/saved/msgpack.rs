//! MessagePack as Thinc writes it, with NumPy's arrays.

use rmpv::{Value as Owned, ValueRef};
use sinew_ops_core::{DType, Tensor};
use sinew_ops_cpu::cpu;

use super::attrs_json;
use crate::{Attr, Error, Result};

/// Thinc's files nest five deep, and an attribute's value hardly more. The decoder counts a level twice.
const MAX_DEPTH: usize = 64;

const NUMPY_NAMES: [(DType, &str); 10] = [
    (DType::F16, "<f2"),
    (DType::F32, "<f4"),
    (DType::F64, "<f8"),
    (DType::I8, "|i1"),
    (DType::I32, "<i4"),
    (DType::I64, "<i8"),
    (DType::U8, "|u1"),
    (DType::U32, "<u4"),
    (DType::U64, "<u8"),
    (DType::Bool, "|b1"),
];

fn unsupported(dtype: impl std::fmt::Debug) -> Error {
    Error::invalid(format!("the dtype {dtype:?} is not supported"))
}

/// Borrows from `bytes`, so a length in a damaged file can never cause a large allocation.
pub(super) fn decode(mut bytes: &[u8]) -> Result<ValueRef<'_>> {
    let value = rmpv::decode::read_value_ref_with_max_depth(&mut bytes, MAX_DEPTH).map_err(|error| match error {
        rmpv::decode::Error::DepthLimitExceeded => Error::invalid(error),
        _ => Error::invalid("cut short, or not MessagePack"),
    })?;
    if bytes.is_empty() { Ok(value) } else { Err(Error::invalid(format!("{} bytes follow its end", bytes.len()))) }
}

pub(super) fn encode(value: &Owned) -> Result<Vec<u8>> {
    let mut bytes = Vec::new();
    rmpv::encode::write_value(&mut bytes, value).map_err(Error::invalid)?;
    Ok(bytes)
}

pub(super) fn map<K: Into<Owned>>(entries: impl IntoIterator<Item = (K, Owned)>) -> Owned {
    Owned::Map(entries.into_iter().map(|(key, value)| (key.into(), value)).collect())
}

fn mismatch(value: &ValueRef, expected: &str) -> Error {
    let found = match value {
        ValueRef::Nil | ValueRef::Boolean(_) | ValueRef::Integer(_) | ValueRef::F32(_) | ValueRef::F64(_) => {
            &value.to_string()
        }
        ValueRef::String(_) => "a string",
        ValueRef::Binary(_) => "bytes",
        ValueRef::Array(_) => "a list",
        ValueRef::Map(_) => "a map",
        ValueRef::Ext(..) => "an extension",
    };
    Error::invalid(format!("expected {expected}, found {found}"))
}

pub(super) fn list<'v, 'a>(value: &'v ValueRef<'a>) -> Result<&'v [ValueRef<'a>]> {
    if let ValueRef::Array(items) = value { Ok(items) } else { Err(mismatch(value, "a list")) }
}

pub(super) fn bytes<'a>(value: &ValueRef<'a>) -> Result<&'a [u8]> {
    if let ValueRef::Binary(bytes) = value { Ok(bytes) } else { Err(mismatch(value, "bytes")) }
}

pub(super) fn size(value: &ValueRef) -> Result<usize> {
    value.as_u64().and_then(|size| size.try_into().ok()).ok_or_else(|| mismatch(value, "a whole number"))
}

/// NumPy's keys are bytes, and all others are strings.
fn text<'v>(value: &'v ValueRef) -> Result<&'v str> {
    let text = match value {
        ValueRef::String(text) => text.as_str(),
        ValueRef::Binary(bytes) => str::from_utf8(bytes).ok(),
        _ => None,
    };
    text.ok_or_else(|| mismatch(value, "a UTF-8 string"))
}

pub(super) fn field<'v, 'a>(value: &'v ValueRef<'a>, name: &str) -> Result<&'v ValueRef<'a>> {
    let ValueRef::Map(entries) = value else { return Err(mismatch(value, "a map")) };
    let found = entries.iter().find(|(key, _)| text(key).is_ok_and(|key| key == name));
    found.map(|(_, value)| value).ok_or_else(|| Error::invalid(format!("`{name}` is missing")))
}

/// A map from names to what `read` makes of their values.
pub(super) fn named<T>(value: &ValueRef, read: impl Fn(&ValueRef) -> Result<T>) -> Result<Vec<(String, T)>> {
    let ValueRef::Map(entries) = value else { return Err(mismatch(value, "a map")) };
    let entry = |(key, value): &(ValueRef, ValueRef)| {
        let name = text(key)?;
        Ok((name.to_owned(), read(value).map_err(|error| error.within(format!("`{name}`")))?))
    };
    entries.iter().map(entry).collect()
}

pub(super) fn unless_nil<T>(value: &ValueRef, read: impl Fn(&ValueRef) -> Result<T>) -> Result<Option<T>> {
    if matches!(value, ValueRef::Nil) { Ok(None) } else { read(value).map(Some) }
}

pub(super) fn read_tensor(value: &ValueRef) -> Result<Tensor> {
    let (name, shape) = (text(field(value, "type")?)?, list(field(value, "shape")?)?);
    let (dtype, _) = NUMPY_NAMES.iter().find(|(_, known)| *known == name).ok_or_else(|| unsupported(name))?;
    let shape = shape.iter().map(size).collect::<Result<Vec<_>>>()?;
    Tensor::from_le_bytes(bytes(field(value, "data")?)?, shape, *dtype, cpu())
}

pub(super) fn write_tensor(x: &Tensor) -> Result<Owned> {
    let (_, name) = NUMPY_NAMES.iter().find(|(known, _)| *known == x.dtype()).ok_or_else(|| unsupported(x.dtype()))?;
    let fields = [
        ("nd", true.into()),
        ("type", (*name).into()),
        ("kind", Owned::Binary(Vec::new())),
        ("shape", x.shape().iter().copied().collect()),
        ("data", Owned::Binary(x.to_le_bytes()?)),
    ];
    Ok(map(fields.map(|(key, value)| (key.as_bytes(), value))))
}

pub(super) fn read_attr(value: &ValueRef) -> Result<Attr> {
    Ok(match value {
        ValueRef::Nil => Attr::None,
        ValueRef::Boolean(value) => (*value).into(),
        ValueRef::Integer(value) => value.as_i64().map_or_else(|| value.as_u64().into(), Attr::from),
        ValueRef::F32(value) => f64::from(*value).into(),
        ValueRef::F64(value) => (*value).into(),
        ValueRef::String(_) => text(value)?.into(),
        ValueRef::Binary(bytes) => Attr::Bytes((*bytes).into()),
        ValueRef::Array(items) => Attr::List(items.iter().map(read_attr).collect::<Result<_>>()?),
        ValueRef::Map(entries) => {
            attrs_json::table(entries.iter().map(|(key, value)| Ok((read_attr(key)?, read_attr(value)?))))?
        }
        ValueRef::Ext(..) => return Err(mismatch(value, "a plain value")),
    })
}

pub(super) fn write_attr(attr: &Attr) -> Result<Owned> {
    Ok(match attr {
        Attr::None => Owned::Nil,
        Attr::Bool(value) => (*value).into(),
        Attr::Int(value) => {
            let fitted = i64::try_from(*value).map(Owned::from).or(u64::try_from(*value).map(Owned::from));
            fitted.map_err(|_| Error::invalid(format!("the attribute {value} doesn't fit in 64 bits")))?
        }
        Attr::Float(value) => (*value).into(),
        Attr::Text(text) => (**text).into(),
        Attr::Bytes(bytes) => Owned::Binary(bytes.to_vec()),
        Attr::List(items) => Owned::Array(items.iter().map(write_attr).collect::<Result<_>>()?),
        Attr::Map(table) => {
            let entries = table.iter().map(|(key, value)| Ok((write_attr(&key.clone().into())?, write_attr(value)?)));
            Owned::Map(entries.collect::<Result<_>>()?)
        }
    })
}
