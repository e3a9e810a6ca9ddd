//! The numbers that stand for strings, and the tables that spaCy keeps in its code for all languages.

use std::borrow::Cow;
use std::path::Path;
use std::sync::LazyLock;

use serde::Deserialize;
use sinew_ops_core::sequence::murmur;
use sinew_ops_core::{Error, Result};
use sinew_registry::files::load_json;

use crate::{HashMap, HashSet};

#[derive(Deserialize)]
pub(super) struct Tables {
    /// The strings that have fixed numbers.
    symbols: HashMap<String, u64>,
    pub(super) base_norms: HashMap<String, String>,
    pub(super) top_level_domains: HashSet<String>,
    pub(super) url_pattern: String,
}

pub(super) static TABLES: LazyLock<Tables> = LazyLock::new(|| {
    serde_json::from_str(include_str!("../../data/tables.json")).expect("the built-in tables are JSON")
});

/// A symbol's fixed number, and any other string's hash.
pub(crate) fn id(string: &str) -> u64 {
    TABLES.symbols.get(string).copied().unwrap_or_else(|| murmur::hash64a(string.as_bytes(), 1))
}

/// The symbol that has this number, such as "NOUN" for 92.
pub(crate) fn symbol(id: u64) -> Option<&'static str> {
    TABLES.symbols.iter().find(|&(_, &number)| number == id).map(|(symbol, _)| symbol.as_str())
}

/// The strings that have these ids: symbols, and those in a pipeline's `strings.json`.
pub(crate) fn strings_of(ids: &HashSet<u64>, path: &Path) -> Result<HashMap<u64, String>> {
    #[derive(Deserialize)]
    struct Entry<'a>(#[serde(borrow)] Cow<'a, str>);
    load_json(path, |json| {
        let entries: Vec<Entry> = serde_json::from_slice(json).map_err(Error::invalid)?;
        let strings = entries.iter().map(|entry| &*entry.0).chain(TABLES.symbols.keys().map(String::as_str));
        let wanted = strings.map(|string| (id(string), string)).filter(|(id, _)| ids.contains(id));
        Ok(wanted.map(|(id, string)| (id, string.to_owned())).collect())
    })
}

#[cfg(test)]
mod tests {
    use super::{id, symbol};

    #[test]
    fn symbols_have_fixed_numbers_and_other_strings_are_hashed() {
        for (string, expected) in [("apple", 8566208034543834098), ("X", 101), ("number", 432), ("", 0)] {
            assert_eq!(id(string), expected, "{string}");
        }
        assert_eq!([symbol(92), symbol(id("apple"))], [Some("NOUN"), None]);
    }
}
