//! Attributes as JSON. What JSON lacks is an object with one key, which says what it holds.

use serde::Deserialize;
use serde_json::{Value as Json, json};

use crate::{Attr, AttrKey, Error, FromAttr, Result};

pub(super) fn write(attr: &Attr) -> Result<Json> {
    Ok(match attr {
        Attr::None => Json::Null,
        Attr::Bool(value) => (*value).into(),
        Attr::Int(value) => {
            let fitted = i64::try_from(*value).map(Json::from).or(u64::try_from(*value).map(Json::from));
            fitted.map_err(|_| Error::invalid(format!("the attribute {value} doesn't fit in 64 bits")))?
        }
        Attr::Float(value) if value.is_finite() => (*value).into(),
        Attr::Float(value) => json!({"float": value.to_string()}),
        Attr::Text(text) => (**text).into(),
        Attr::Bytes(bytes) => json!({"bytes": &bytes[..]}),
        Attr::List(items) => items.iter().map(write).collect::<Result<_>>()?,
        Attr::Map(table) => {
            let entry = |(key, value): (&AttrKey, _)| Ok([write(&key.clone().into())?, write(value)?]);
            Json::from_iter([("map", table.iter().map(entry).collect::<Result<Json>>()?)])
        }
    })
}

/// This is no untagged enum of serde's, which would try every variant at every level of a damaged list.
pub(super) fn read(json: &Json) -> Result<Attr> {
    let damaged = || Error::invalid("an attribute is damaged");
    let entry = |pair: &Json| match pair.as_array().map(Vec::as_slice) {
        Some([key, value]) => Ok((read(key)?, read(value)?)),
        _ => Err(damaged()),
    };
    Ok(match json {
        Json::Null => Attr::None,
        Json::Bool(value) => (*value).into(),
        Json::Number(number) => number.as_i128().map_or_else(|| number.as_f64().into(), Attr::Int),
        Json::String(text) => text.as_str().into(),
        Json::Array(items) => Attr::List(items.iter().map(read).collect::<Result<_>>()?),
        Json::Object(fields) => match fields.iter().next().map(|(kind, content)| (kind.as_str(), content)) {
            Some(("map", Json::Array(pairs))) => table(pairs.iter().map(entry))?,
            Some(("bytes", bytes)) => Attr::Bytes(Vec::deserialize(bytes).map_err(|_| damaged())?.into()),
            Some(("float", Json::String(float))) => Attr::Float(float.parse().map_err(|_| damaged())?),
            _ => return Err(damaged()),
        },
    })
}

pub(super) fn table(entries: impl Iterator<Item = Result<(Attr, Attr)>>) -> Result<Attr> {
    let keyed = |(key, value): (Attr, Attr)| match AttrKey::from_attr(&key) {
        Some(key) => Ok((key, value)),
        None => Err(Error::invalid(format!("expected {} as a key, found {key:?}", AttrKey::EXPECTED))),
    };
    Ok(Attr::Map(entries.map(|entry| keyed(entry?)).collect::<Result<std::collections::BTreeMap<_, _>>>()?.into()))
}
