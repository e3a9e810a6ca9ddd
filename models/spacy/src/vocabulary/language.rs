//! What spaCy keeps in each language's code, and not in a pipeline's folder. `scripts/make_tables.py` exports it.

use serde::Deserialize;
use sinew_ops_core::{Error, Result};

use super::lexical::{is_currency_signs, is_digits};
use super::strings::TABLES;
use crate::{HashMap, HashSet};

/// A line for each language, which starts with its code.
const LANGUAGES: &str = include_str!("../../data/languages.jsonl");

#[derive(Default, Deserialize)]
#[serde(default)]
pub(crate) struct Language {
    pub(crate) code: String,
    /// The modes for which its lemmatizer has code of its own.
    pub(crate) own_lemmatizers: Vec<String>,
    stop_words: HashSet<String>,
    currency_words: HashSet<String>,
    /// `None` if the language's rule does not fit [`Numbers`].
    numbers: Option<Numbers>,
    norms: HashMap<String, String>,
    /// Where there is one, a word's norm is its stem.
    stemmer: Option<Stemmer>,
}

/// What counts as a number, besides digits and fractions.
#[derive(Deserialize)]
struct Numbers {
    /// One of these may come first.
    signs: String,
    /// These may come anywhere.
    separators: String,
    words: HashSet<String>,
    ignores_case: bool,
    /// These may follow digits, as in "2nd".
    ordinal_endings: Vec<String>,
}

#[derive(Deserialize)]
struct Stemmer {
    /// In the order in which they are tried.
    groups: Vec<Endings>,
    /// Whether a word that is too short for one group is kept from the later ones too.
    stops_when_short: bool,
}

#[derive(Deserialize)]
struct Endings {
    endings: Vec<String>,
    /// The characters that a word loses if it has one of them.
    cut: usize,
}

impl Language {
    pub(crate) fn named(code: &str) -> Result<Self> {
        let start = format!(r#"{{"code":"{code}","#);
        let Some(line) = LANGUAGES.lines().find(|line| line.starts_with(&start)) else {
            return Err(Error::invalid(format_args!("the language {code:?} needs code that sinew lacks")));
        };
        serde_json::from_str(line).map_err(Error::invalid)
    }

    /// The norm of a word that the pipeline lists none for.
    pub(super) fn norm(&self, word: &str) -> String {
        if let Some(norm) = TABLES.base_norms.get(word).or_else(|| self.norms.get(word)) {
            return norm.clone();
        }
        self.stemmer.as_ref().map_or_else(|| word.to_lowercase(), |stemmer| stemmer.stem(word))
    }

    pub(super) fn is_stop_word(&self, word: &str) -> bool {
        self.stop_words.contains(&word.to_lowercase())
    }

    pub(super) fn is_currency(&self, word: &str) -> bool {
        is_currency_signs(word) || self.currency_words.contains(word)
    }

    pub(crate) fn knows_numbers(&self) -> bool {
        self.numbers.is_some()
    }

    pub(super) fn is_like_number(&self, word: &str) -> bool {
        self.numbers.as_ref().is_some_and(|numbers| numbers.include(word))
    }
}

impl Numbers {
    fn include(&self, word: &str) -> bool {
        let unsigned = word.strip_prefix(|c| self.signs.contains(c)).unwrap_or(word);
        let bare = unsigned.replace(|c| self.separators.contains(c), "");
        let bare = if self.ignores_case { bare.to_lowercase() } else { bare };
        let is_fraction = bare.split_once('/').is_some_and(|(above, below)| is_digits(above) && is_digits(below));
        let is_ordinal = self.ordinal_endings.iter().any(|ending| bare.strip_suffix(ending).is_some_and(is_digits));
        is_digits(&bare) || is_fraction || is_ordinal || self.words.contains(&bare)
    }
}

impl Stemmer {
    fn stem(&self, word: &str) -> String {
        let length = word.chars().count();
        let tried = self.groups.iter().take_while(|group| length > group.cut || !self.stops_when_short);
        let mut fitting = tried.filter(|group| length > group.cut);
        let found = fitting.find(|group| group.endings.iter().any(|ending| word.ends_with(ending)));
        word.chars().take(length - found.map_or(0, |group| group.cut)).collect()
    }
}
