//! What a pipeline finds in a text.

use std::fmt::{self, Display};
use std::ops::Range;
use std::sync::Arc;

/// A text with its tokens and entities. It prints as `word/TAG`, with entities as `[… LABEL]`.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct Document {
    /// The text as it was given.
    pub text: String,
    /// The tokens. They cover all of the text but for single spaces after them.
    pub tokens: Vec<Token>,
    /// The named entities, from left to right. They never overlap.
    pub entities: Vec<Entity>,
}

/// A word, a punctuation mark or a run of extra whitespace.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct Token {
    /// Its bytes in the text, for slicing.
    pub bytes: Range<usize>,
    /// Its characters in the text, as spaCy counts: in code points.
    pub chars: Range<usize>,
    /// Its normal form, such as "not" for "n't".
    pub norm: String,
    /// Its part of speech, if the pipeline has a tagger.
    pub tag: Option<Arc<str>>,
}

/// A run of tokens that names something.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct Entity {
    /// Its positions in [`Document::tokens`].
    pub tokens: Range<usize>,
    /// Its bytes in the text, for slicing.
    pub bytes: Range<usize>,
    /// Its characters in the text, in code points.
    pub chars: Range<usize>,
    /// What it names, such as "PERSON".
    pub label: Arc<str>,
}

impl Document {
    /// The text of each token.
    pub fn words(&self) -> impl ExactSizeIterator<Item = &str> {
        self.tokens.iter().map(|token| &self.text[token.bytes.clone()])
    }

    pub(crate) fn add_entity(&mut self, tokens: Range<usize>, label: Arc<str>) {
        let (first, last) = (&self.tokens[tokens.start], &self.tokens[tokens.end - 1]);
        let (bytes, chars) = (first.bytes.start..last.bytes.end, first.chars.start..last.chars.end);
        self.entities.push(Entity { tokens, bytes, chars, label });
    }
}

impl Display for Document {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let mut entities = self.entities.iter().peekable();
        for (position, (word, token)) in self.words().zip(&self.tokens).enumerate() {
            f.write_str(if position > 0 { " " } else { "" })?;
            f.write_str(if entities.peek().is_some_and(|entity| entity.tokens.start == position) { "[" } else { "" })?;
            // Quotes make whitespace visible, and keep control characters from reaching a terminal.
            match word.contains(|c: char| c.is_whitespace() || c.is_control()) {
                true => write!(f, "{word:?}")?,
                false => f.write_str(word)?,
            }
            if let Some(tag) = &token.tag {
                write!(f, "/{tag}")?;
            }
            if let Some(entity) = entities.next_if(|entity| entity.tokens.end == position + 1) {
                write!(f, " {}]", entity.label)?;
            }
        }
        Ok(())
    }
}
