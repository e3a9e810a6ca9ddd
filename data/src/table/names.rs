//! The names in a header.

use std::collections::HashMap;

use sinew_ops_core::did_you_mean;

use crate::classes::nfc;

/// The names that make a column the label.
const LABEL_NAMES: [&str; 4] = ["label", "target", "class", "y"];

pub(super) fn is_label_name(name: &str) -> bool {
    LABEL_NAMES.iter().any(|known| name.eq_ignore_ascii_case(known))
}

/// Looks names up exactly or, failing that, in any case and however their accents are encoded.
pub(super) struct Header<'a> {
    names: &'a [String],
    by_key: HashMap<String, Vec<usize>>,
}

impl<'a> Header<'a> {
    pub(super) fn new(names: &'a [String]) -> Self {
        let mut by_key = HashMap::<_, Vec<_>>::new();
        names.iter().enumerate().for_each(|(at, name)| by_key.entry(key(name)).or_default().push(at));
        Self { names, by_key }
    }

    pub(super) fn position(&self, name: &str) -> Result<usize, String> {
        let Some(alike) = self.by_key.get(&key(name)) else {
            let hint = did_you_mean(name, self.names.iter().map(String::as_str));
            return Err(format!("there is no column `{name}`{hint}"));
        };
        let exact: Vec<_> = alike.iter().filter(|&&at| self.names[at] == name).collect();
        match (&exact[..], &alike[..]) {
            (&[&at], _) | (_, &[at]) => Ok(at),
            _ => Err(format!("there is more than one column `{name}`")),
        }
    }
}

fn key(name: &str) -> String {
    nfc(name.trim()).to_lowercase()
}
