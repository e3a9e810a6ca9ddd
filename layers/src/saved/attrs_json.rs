//! Attributes as JSON. What JSON lacks is an object with one key, which says what it holds.

use serde::{Deserialize, Serialize};

use crate::{Attr, AttrKey, Error, FromAttr, Result};

#[derive(Serialize, Deserialize)]
#[serde(untagged)]
pub(super) enum Json {
    None,
    Bool(bool),
    Signed(i64),
    Unsigned(u64),
    Float(f64),
    Text(String),
    List(Vec<Json>),
    Map { map: Vec<(Json, Json)> },
    Bytes { bytes: Vec<u8> },
    NotFinite { float: String },
}

impl Json {
    pub(super) fn new(attr: &Attr) -> Result<Self> {
        Ok(match attr {
            Attr::None => Self::None,
            Attr::Bool(value) => Self::Bool(*value),
            Attr::Int(value) => {
                let fitted = i64::try_from(*value).map(Self::Signed).or(u64::try_from(*value).map(Self::Unsigned));
                fitted.map_err(|_| Error::invalid(format!("the attribute {value} doesn't fit in 64 bits")))?
            }
            Attr::Float(value) if value.is_finite() => Self::Float(*value),
            Attr::Float(value) => Self::NotFinite { float: value.to_string() },
            Attr::Text(text) => Self::Text(text.to_string()),
            Attr::Bytes(bytes) => Self::Bytes { bytes: bytes.to_vec() },
            Attr::List(items) => Self::List(items.iter().map(Self::new).collect::<Result<_>>()?),
            Attr::Map(table) => {
                let entry = |(key, value): (&AttrKey, _)| Ok((Self::new(&key.clone().into())?, Self::new(value)?));
                Self::Map { map: table.iter().map(entry).collect::<Result<_>>()? }
            }
        })
    }

    pub(super) fn to_attr(&self) -> Result<Attr> {
        Ok(match self {
            Self::None => Attr::None,
            Self::Bool(value) => (*value).into(),
            Self::Signed(value) => (*value).into(),
            Self::Unsigned(value) => (*value).into(),
            Self::Float(value) => (*value).into(),
            Self::NotFinite { float } => Attr::Float(float.parse().map_err(Error::invalid)?),
            Self::Text(text) => text.as_str().into(),
            Self::Bytes { bytes } => Attr::Bytes(bytes[..].into()),
            Self::List(items) => Attr::List(items.iter().map(Self::to_attr).collect::<Result<_>>()?),
            Self::Map { map } => table(map.iter().map(|(key, value)| Ok((key.to_attr()?, value.to_attr()?))))?,
        })
    }
}

pub(super) fn table(entries: impl Iterator<Item = Result<(Attr, Attr)>>) -> Result<Attr> {
    let keyed = |(key, value): (Attr, Attr)| match AttrKey::from_attr(&key) {
        Some(key) => Ok((key, value)),
        None => Err(Error::invalid(format!("expected {} as a key, found {key:?}", AttrKey::EXPECTED))),
    };
    Ok(Attr::Map(entries.map(|entry| keyed(entry?)).collect::<Result<std::collections::BTreeMap<_, _>>>()?.into()))
}
