//! Replaces values in a parsed tree, before its variables are substituted.

use super::print::{escape, is_key};
use super::{MAX_DEPTH, Table, too_deep};
use crate::{Error, Json, Result, did_you_mean};

pub(super) fn apply(tree: &mut Table, path: &str, value: &Json) -> Result<()> {
    let Some((parents, key)) = path.rsplit_once('.').filter(|(_, key)| is_key(key)) else {
        return Err(Error::invalid("expected a path like `section.key`"));
    };
    let mut section = tree;
    for name in parents.split('.') {
        let hint = match section.get(name) {
            Some(Json::Object(_)) => String::new(),
            _ => did_you_mean(name, section.iter().filter(|(_, value)| value.is_object()).map(|(name, _)| &**name)),
        };
        let child = section.get_mut(name).and_then(Json::as_object_mut);
        section = child.ok_or_else(|| Error::invalid(format!("there is no section `{name}`{hint}")))?;
    }
    section.insert(key.to_owned(), as_written(value, 0)?);
    Ok(())
}

/// The text that would stand for `value` in a file. Only a string with a variable in it is left for interpolation, so
/// that a path with a dollar sign needs no escaping.
fn as_written(value: &Json, depth: usize) -> Result<Json> {
    Ok(match value {
        _ if depth > MAX_DEPTH => return Err(too_deep()),
        Json::Object(table) => {
            let entries = table.iter().map(|(key, value)| Ok((key.clone(), as_written(value, depth + 1)?)));
            Json::Object(entries.collect::<Result<_>>()?)
        }
        Json::String(text) if text.contains("${") => value.clone(),
        _ => Json::String(escape(value)),
    })
}
