//! What is known about words apart from their context: norms, ids, flags and vectors.

mod flags;
mod language;
mod lexical;
pub(crate) mod morphology;
mod strings;
mod vectors;

use std::path::Path;
use std::sync::Arc;

use sinew_ops_core::Result;

pub(crate) use self::flags::Flag;
pub(crate) use self::language::Language;
pub(crate) use self::lexical::{is_alphabetic, is_punctuation, prefix, shape, suffix};
pub(crate) use self::strings::{id, strings_of, symbol};
pub(crate) use self::vectors::Vectors;
use crate::attribute::Attribute;
use crate::msgpack::{self, entries, number, text};
use crate::tokenizer::Piece;
use crate::{Document, HashMap, Token};

/// The token attributes that a model can read, in the order of [`features`].
pub(crate) const FEATURES: [Attribute; 8] = [
    Attribute::Norm,
    Attribute::Prefix,
    Attribute::Suffix,
    Attribute::Shape,
    Attribute::Spacy,
    Attribute::Flag(Flag::Space),
    Attribute::Orth,
    Attribute::Lower,
];

pub(crate) type Features = [u64; FEATURES.len()];

/// A pipeline's `vocab` folder, and its language.
pub(crate) struct Vocabulary {
    pub(crate) language: Arc<Language>,
    pub(crate) vectors: Option<Vectors>,
    /// The norms that the pipeline lists, by the ids of their words.
    norms: HashMap<u64, String>,
}

impl Vocabulary {
    pub(crate) fn load(folder: &Path, language: Language) -> Result<Self> {
        let norms = msgpack::read(&folder.join("lookups.bin"), read_norms)?;
        Ok(Self { language: language.into(), vectors: Vectors::load(folder)?, norms })
    }

    /// The tokens of `text`, not yet annotated.
    pub(crate) fn tokens(&self, text: &str, pieces: Vec<Piece<'_>>) -> Vec<Token> {
        let mut last_byte = 0;
        let mut last_char = 0;
        let token = |Piece { bytes, norm }| {
            let word = &text[bytes.clone()];
            // Only a space can lie between tokens, and it is one byte.
            let first_char = last_char + (bytes.start - last_byte);
            last_byte = bytes.end;
            last_char = first_char + word.chars().count();
            Token::new(bytes, first_char..last_char, norm.map_or_else(|| self.norm(word), str::to_owned))
        };
        pieces.into_iter().map(token).collect()
    }

    fn norm(&self, word: &str) -> String {
        self.norms.get(&id(word)).cloned().unwrap_or_else(|| self.language.norm(word))
    }
}

fn read_norms(file: &rmpv::Value) -> Result<HashMap<u64, String>> {
    entries(file, "the list of tables")?;
    let table = &file["lexeme_norm"];
    let table = if table.is_nil() { &[] } else { entries(table, "`lexeme_norm`")? };
    table.iter().map(|(key, norm)| Ok((number(key, "a word's id")?, text(norm, "a norm")?.to_owned()))).collect()
}

/// The [`FEATURES`] of one of a document's tokens.
pub(crate) fn features(document: &Document, position: usize) -> Features {
    let token = &document.tokens[position];
    let word = document.word(position);
    let next_start = document.tokens.get(position + 1).map_or(document.text.len(), |next| next.bytes.start);
    [
        id(&token.norm),
        id(prefix(word)),
        id(suffix(word)),
        id(&shape(word)),
        (next_start > token.bytes.end).into(),
        document.is_space(position).into(),
        id(word),
        id(&word.to_lowercase()),
    ]
}
