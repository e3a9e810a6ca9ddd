//! From texts to ids.

mod decoders;
mod files;
mod standard;
#[cfg(any(feature = "generation", feature = "speech"))]
mod vocabulary;
mod words;

use std::ops::Range;

use sinew_registry::Result;

pub(crate) use self::standard::{Options, Standard};
#[cfg(any(feature = "generation", feature = "speech"))]
pub(crate) use self::vocabulary::Vocabulary;

/// What turns a text, or a pair of them, into a model's ids.
pub trait Tokenizer: Send + Sync {
    /// The tokens, with the special ones, cut to the model's limit.
    fn encode(&self, text: Text<'_>) -> Result<Tokens>;

    /// All of a text's tokens, in as many sequences as it takes, for a model that classifies them. Neighbours overlap,
    /// and each word is among the `words` of just one, where it has context on both sides.
    fn encode_windows(&self, text: &str) -> Result<Vec<Tokens>>;

    /// The number of tokens at the start of a text that stand for `prompt`, with the special ones before it.
    fn prompt_length(&self, prompt: &str) -> Result<usize>;
}

/// A text, or a pair such as a query and a passage. A `&str` converts into it, and so does a tuple of two.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Text<'a> {
    /// The text, or the first of the pair.
    pub text: &'a str,
    /// The second.
    pub pair: Option<&'a str>,
}

impl<'a> From<&'a str> for Text<'a> {
    fn from(text: &'a str) -> Self {
        Self { text, pair: None }
    }
}

impl<'a> From<(&'a str, &'a str)> for Text<'a> {
    fn from((text, pair): (&'a str, &'a str)) -> Self {
        Self { text, pair: Some(pair) }
    }
}

/// A text as a model reads it.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct Tokens {
    /// The id of each token.
    pub ids: Vec<u32>,
    /// For each token, which text of a pair it belongs to, if the model tells them apart. Otherwise 0.
    pub type_ids: Vec<u32>,
    /// The words, if the model classifies tokens. [`encode`](Tokenizer::encode) gives those of transformers'
    /// `token-classification` pipeline. In a [window](Tokenizer::encode_windows), punctuation always stands apart.
    pub words: Vec<Word>,
    /// Whether the text was too long for the model, and so was cut.
    pub is_truncated: bool,
}

/// A run of tokens that is labelled as a whole.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Word {
    /// The position of its first token.
    pub token: usize,
    /// Where it is in the text, in code points.
    pub chars: Range<usize>,
}
