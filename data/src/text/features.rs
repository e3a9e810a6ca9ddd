//! The features of a word. Saved models depend on every detail here, so add a feature rather than change one.

use std::borrow::Cow;

use serde::{Deserialize, Serialize};

use crate::classes::nfc;

/// Something about a word that a model can embed.
#[derive(Clone, Copy, Debug, Deserialize, PartialEq, Eq, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Feature {
    /// The word as it is.
    Text,
    /// The word in lower case.
    Lower,
    /// The first character.
    Prefix,
    /// The last three characters.
    Suffix,
    /// `X` for a capital, `x` for another letter and `d` for a digit, with at most four alike in a row.
    Shape,
}

impl Feature {
    /// The 64-bit FNV-1a hash of the feature's text. `HashEmbed` mixes it further.
    ///
    /// A word has the same features however its accents are encoded.
    pub fn id(self, word: &str) -> u64 {
        let word = &*nfc(word);
        let hash = |text: &str| {
            text.bytes()
                .fold(0xcbf2_9ce4_8422_2325, |hash, byte| (hash ^ u64::from(byte)).wrapping_mul(0x100_0000_01b3))
        };
        match self {
            Self::Text => hash(word),
            Self::Lower => hash(&word.to_lowercase()),
            Self::Prefix => hash(&word[..word.chars().next().map_or(0, char::len_utf8)]),
            Self::Suffix => hash(&word[word.char_indices().nth_back(2).map_or(0, |(start, _)| start)..]),
            Self::Shape => hash(&shape(word)),
        }
    }
}

/// The word with the quotes, dashes and ellipses of a word processor as they are typed.
pub fn plain_punctuation(word: &str) -> Cow<'_, str> {
    const TYPED: [(&[char], &str); 4] =
        [(&['‘', '’', '‚'], "'"), (&['“', '”', '„'], "\""), (&['‐', '‑', '–', '—'], "-"), (&['…'], "...")];
    if word.is_ascii() {
        return word.into();
    }
    TYPED.iter().fold(word.to_owned(), |word, &(typeset, typed)| word.replace(typeset, typed)).into()
}

fn shape(word: &str) -> String {
    let class = |c: char| match c {
        _ if c.is_uppercase() => 'X',
        _ if c.is_alphabetic() => 'x',
        _ if c.is_numeric() => 'd',
        _ => c,
    };
    let classes: Vec<_> = word.chars().map(class).collect();
    classes.chunk_by(|a, b| a == b).flat_map(|run| run.iter().take(4)).collect()
}

#[cfg(test)]
mod tests {
    use super::Feature::*;

    #[test]
    fn features_hash_the_expected_text() {
        assert_eq!(Text.id("a"), 0xaf63_dc4c_8601_ec8c);
        let cases = [
            (Lower, "Élan", "élan"),
            (Prefix, "Élan", "É"),
            (Suffix, "naïve", "ïve"),
            (Suffix, "of", "of"),
            (Shape, "Tendons-2024", "Xxxxx-dddd"),
            (Prefix, "", ""),
            (Prefix, "E\u{301}lan", "É"),
        ];
        for (feature, word, text) in cases {
            assert_eq!(feature.id(word), Text.id(text), "{feature:?} of {word}");
        }
    }
}
