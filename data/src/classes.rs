//! The classes that a model tells apart.

use std::borrow::Cow;
use std::collections::{HashMap, HashSet};

use unicode_normalization::{UnicodeNormalization, is_nfc};

use crate::Example;

/// The names of classes, in the order of a model's outputs.
///
/// A label finds its class however its accents are encoded, and `true` and `false` in any case. Other labels are
/// compared exactly.
#[derive(Clone, Debug, Default)]
pub struct Classes {
    names: Vec<String>,
    positions: HashMap<String, usize>,
}

impl Classes {
    /// These classes, in this order.
    pub fn new(names: Vec<String>) -> Self {
        let mut positions = HashMap::new();
        let exact = names.iter().map(|name| Cow::from(name.as_str())).enumerate();
        for (position, name) in exact.chain(names.iter().map(|name| key(name)).enumerate()) {
            positions.entry(name.into_owned()).or_insert(position);
        }
        Self { names, positions }
    }

    /// The classes that occur in `examples`: integers by value, then the rest as text. So a model doesn't depend on the
    /// order of its data.
    pub fn of<'a>(examples: impl IntoIterator<Item = &'a Example>) -> Self {
        let mut seen = HashSet::new();
        let labels = examples.into_iter().flat_map(Example::classes);
        let mut names: Vec<_> = labels.filter(|label| seen.insert(key(label))).map(|label| nfc(label).into()).collect();
        names.sort_by_cached_key(|name: &String| (name.parse::<i64>().map_err(drop), name.clone()));
        Self::new(names)
    }

    /// The name of each class.
    pub fn names(&self) -> &[String] {
        &self.names
    }

    /// The number of classes.
    pub fn len(&self) -> usize {
        self.names.len()
    }

    /// Whether there is none, as in regression.
    pub fn is_empty(&self) -> bool {
        self.names.is_empty()
    }

    /// The class that `label` names, if any.
    pub fn position(&self, label: &str) -> Option<usize> {
        self.positions.get(label).or_else(|| self.positions.get(&*key(label))).copied()
    }

    /// Two spellings of one number, or two words that differ only in case, a final full stop, control characters or the
    /// width of their letters.
    /// Punctuation and single letters never count, since `.` and `...`, or `a` and `A`, are often classes.
    pub fn look_alikes(&self) -> Option<[&str; 2]> {
        let mut seen = HashMap::new();
        self.names.iter().find_map(|name| {
            let plain: String = name.nfkc().filter(|c| !c.is_control()).flat_map(char::to_lowercase).collect();
            let word = plain.trim_end_matches('.');
            // Longer digits than `f64` holds are a code.
            let number = word.parse::<f64>().ok().filter(|number| number.is_finite() && word.len() < 16);
            if let Some(number) =
                number.or_else(|| ["false", "true"].iter().position(|it| *it == word).map(|at| at as f64))
            {
                return Some([seen.insert(number.to_string(), name.as_str())?, name]);
            }
            if word.chars().count() < 2 || !word.contains(char::is_alphanumeric) {
                return None;
            }
            Some([seen.insert(word.to_owned(), name.as_str())?, name])
        })
    }
}

fn key(label: &str) -> Cow<'_, str> {
    let boolean = ["true", "false"].into_iter().find(|word| label.eq_ignore_ascii_case(word));
    boolean.map_or_else(|| nfc(label), Cow::from)
}

/// The text with each accent joined to its letter. macOS stores them apart.
pub(crate) fn nfc(text: &str) -> Cow<'_, str> {
    if text.is_ascii() || is_nfc(text) { text.into() } else { text.nfc().collect() }
}
