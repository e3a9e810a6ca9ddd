//! Class labels, which are always text.

use std::collections::HashMap;

use unicode_normalization::UnicodeNormalization;

/// More distinct labels than this are the rows' ids, or numbers to regress on.
const MAX_CLASSES: usize = 1 << 20;

/// A label for each row or word, stored as an index into the distinct names.
#[derive(Default)]
pub(crate) struct Labels {
    /// In order of first appearance.
    pub(crate) names: Vec<String>,
    pub(crate) ids: Vec<usize>,
    id_of: HashMap<String, usize>,
}

impl Labels {
    pub(super) fn push(&mut self, name: &str) -> Result<(), String> {
        let id = self.id_of.get(name).copied().unwrap_or_else(|| {
            self.id_of.insert(name.to_owned(), self.names.len());
            self.names.push(name.to_owned());
            self.names.len() - 1
        });
        self.ids.push(id);
        if id < MAX_CLASSES { Ok(()) } else { Err(format!("the labels are past the limit of {MAX_CLASSES} classes")) }
    }

    /// Each label's position among `classes`, if it has one.
    pub(crate) fn positions_in(&self, classes: &[String]) -> Vec<Option<usize>> {
        let mut positions = vec![None; self.names.len()];
        for (position, class) in classes.iter().enumerate() {
            if let Some(&id) = self.id_of.get(class) {
                positions[id] = Some(position);
            }
        }
        self.ids.iter().map(|&id| positions[id]).collect()
    }
}

/// Orders labels so that a model doesn't depend on the order of its data: integers by value, then the rest as text.
pub(crate) fn sort_labels(labels: &mut Vec<String>) {
    labels.sort_by_cached_key(|label| (label.parse::<i64>().map_err(drop), label.clone()));
    labels.dedup();
}

/// Two labels that differ only in case, a final full stop, control characters or the way that letters are encoded.
pub(crate) fn look_alikes(labels: &[String]) -> Option<[&str; 2]> {
    let mut seen = HashMap::new();
    labels.iter().find_map(|label| {
        let plain: String = label.nfkc().filter(|c| !c.is_control()).flat_map(char::to_lowercase).collect();
        Some([seen.insert(plain.trim_end_matches('.').to_owned(), label.as_str())?, label])
    })
}
