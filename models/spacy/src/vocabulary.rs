//! Norms, and the numbers that stand for a token in a model.

use std::collections::HashMap;
use std::path::Path;
use std::sync::LazyLock;

use serde::Deserialize;
use sinew_ops_core::sequence::murmur;
use sinew_ops_core::{Error, Result};

use crate::Token;
use crate::msgpack::{self, entries, text};
use crate::pattern::Class;
use crate::tokenizer::{Piece, is_space};

/// The token attributes that a model can read, in the order of [`features`].
pub(crate) const ATTRIBUTES: [&str; 8] = ["NORM", "PREFIX", "SUFFIX", "SHAPE", "SPACY", "IS_SPACE", "ORTH", "LOWER"];

pub(crate) type Features = [u64; ATTRIBUTES.len()];

/// Python's `str.isdigit`: the decimal digits, and those in superscripts, circles and the like.
const DIGITS: &str = concat!(
    r"[\d\xB2\xB3\xB9\u1369-\u1371\u19DA\u2070\u2074-\u2079\u2080-\u2089\u2460-\u2468\u2474-\u247C\u2488-\u2490\u24EA",
    r"\u24F5-\u24FD\u24FF\u2776-\u277E\u2780-\u2788\u278A-\u2792",
    r"\x{10A40}-\x{10A43}\x{10E60}-\x{10E68}\x{11052}-\x{1105A}\x{1F100}-\x{1F10A}]",
);

/// What spaCy keeps in its code, and not in a pipeline's folder.
struct Tables {
    /// The fixed numbers of some strings, by their hashes.
    symbols: HashMap<u64, u64>,
    base_norms: HashMap<String, String>,
    letters: Class,
    digits: Class,
}

static TABLES: LazyLock<Tables> = LazyLock::new(|| {
    #[derive(Deserialize)]
    struct File {
        symbols: HashMap<String, u64>,
        base_norms: HashMap<String, String>,
    }
    let file: File = serde_json::from_str(include_str!("../data/tables.json")).expect("the built-in tables are JSON");
    let [letters, digits] = [r"\p{L}", DIGITS].map(|class| Class::parse(class).expect("the classes are valid"));
    let symbols = file.symbols.iter().map(|(symbol, &number)| (hash(symbol), number)).collect();
    Tables { symbols, base_norms: file.base_norms, letters, digits }
});

fn hash(string: &str) -> u64 {
    murmur::hash64a(string.as_bytes(), 1)
}

fn id(string: &str) -> u64 {
    let hash = hash(string);
    TABLES.symbols.get(&hash).copied().unwrap_or(hash)
}

/// The norms that a pipeline lists, by the ids of their words.
pub(crate) struct Norms(HashMap<u64, String>);

impl Norms {
    pub(crate) fn load(path: &Path) -> Result<Self> {
        msgpack::read(path, |file| {
            entries(file, "the list of tables")?;
            let table = &file["lexeme_norm"];
            let table = if table.is_nil() { &[] } else { entries(table, "`lexeme_norm`")? };
            let entry = |(key, norm): &(rmpv::Value, rmpv::Value)| {
                let key = key.as_u64().ok_or_else(|| Error::invalid(format_args!("the key {key} is not an id")))?;
                Ok((key, text(norm, "a norm")?.to_owned()))
            };
            table.iter().map(entry).collect::<Result<_>>().map(Self)
        })
    }

    /// The tokens of `text`, not yet tagged.
    pub(crate) fn tokens(&self, text: &str, pieces: Vec<Piece<'_>>) -> Vec<Token> {
        let (mut byte, mut char) = (0, 0);
        let token = |Piece { bytes, norm }| {
            let word = &text[bytes.clone()];
            let listed = || self.0.get(&id(word)).or_else(|| TABLES.base_norms.get(word)).map(String::as_str);
            let norm = norm.or_else(listed).map_or_else(|| word.to_lowercase(), str::to_owned);
            // Only a space can lie between tokens, and it is one byte.
            let start = char + (bytes.start - byte);
            (byte, char) = (bytes.end, start + word.chars().count());
            Token { bytes, chars: start..char, norm, tag: None }
        };
        pieces.into_iter().map(token).collect()
    }
}

/// The [`ATTRIBUTES`] of one of a text's `tokens`.
pub(crate) fn features(text: &str, tokens: &[Token], position: usize) -> Features {
    let Token { bytes, norm, .. } = &tokens[position];
    let word = &text[bytes.clone()];
    let prefix = &word[..word.chars().next().map_or(0, char::len_utf8)];
    let suffix = &word[word.char_indices().nth_back(2).map_or(0, |(start, _)| start)..];
    let space_follows = tokens.get(position + 1).map_or(text.len(), |next| next.bytes.start) > bytes.end;
    let flags = [space_follows, word.chars().all(is_space)].map(u64::from);
    [id(norm), id(prefix), id(suffix), id(&shape(word)), flags[0], flags[1], id(word), id(&word.to_lowercase())]
}

/// The word with letters as `X` and `x` and digits as `d`, and no more than four of a kind in a row.
fn shape(word: &str) -> String {
    if word.chars().nth(99).is_some() {
        return "LONG".to_owned();
    }
    let (mut shape, mut run) = (String::new(), 0);
    for c in word.chars() {
        let kind = match c {
            _ if TABLES.letters.contains(c) => ['x', 'X'][usize::from(c.is_uppercase())],
            _ if TABLES.digits.contains(c) => 'd',
            _ => c,
        };
        run = if shape.ends_with(kind) { run + 1 } else { 1 };
        shape.extend((run <= 4).then_some(kind));
    }
    shape
}

#[cfg(test)]
mod tests {
    use super::{id, shape};

    #[test]
    fn symbols_have_fixed_numbers_and_other_strings_are_hashed() {
        for (string, expected) in [("apple", 8566208034543834098), ("X", 101), ("number", 432), ("", 0)] {
            assert_eq!(id(string), expected, "{string}");
        }
    }

    #[test]
    fn shapes_use_pythons_letters_and_digits() {
        let long = "a".repeat(100);
        let cases =
            [("Apples", "Xxxxx"), ("1999999.5", "dddd.d"), ("m²½Ⅷⓐ", "xd½Ⅷⓐ"), (&long[1..], "xxxx"), (&long, "LONG")];
        for (word, expected) in cases {
            assert_eq!(shape(word), expected, "{word}");
        }
    }
}
