//! What a pipeline finds in a text.

mod conllu;

use std::fmt::{self, Display};
use std::ops::Range;
use std::sync::Arc;

use sinew_ops_core::{Error, Result};

use crate::tokenizer::is_space;

/// A text with its tokens, sentences and entities. It prints as `word/TAG`, with entities as `[… LABEL]`.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct Document {
    /// The text as it was given.
    pub text: String,
    /// The tokens. They cover all of the text but for single spaces after them.
    pub tokens: Vec<Token>,
    /// The named entities, from left to right. They never overlap.
    pub entities: Vec<Entity>,
    /// A score for each label of the text classifiers, in their order.
    pub categories: Vec<Category>,
    /// The mean of the tokens' word vectors. A pipeline without those gives the mean of its `tok2vec` component's
    /// output, and one without either leaves this empty.
    pub vector: Vec<f32>,
}

/// A word, a punctuation mark or a run of extra whitespace. What no enabled component has set is `None`.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct Token {
    /// Its bytes in the text, for slicing.
    pub bytes: Range<usize>,
    /// Its characters in the text, as spaCy counts: in code points.
    pub chars: Range<usize>,
    /// Its normal form, such as "not" for "n't".
    pub norm: String,
    /// Its fine part of speech, such as "VBZ".
    pub tag: Option<Arc<str>>,
    /// Its universal part of speech, such as "VERB".
    pub pos: Option<Arc<str>>,
    /// Its morphological features, such as "Number=Sing|Person=3". A word may have none.
    pub morph: Option<Arc<str>>,
    /// Its dictionary form, such as "be" for "is".
    pub lemma: Option<String>,
    /// The position in [`Document::tokens`] of the token that it depends on. A sentence's root is its own head.
    pub head: Option<usize>,
    /// Its relation to its head, such as "nsubj", or "ROOT".
    pub dep: Option<Arc<str>>,
    /// Whether a sentence starts here.
    pub starts_sentence: Option<bool>,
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
    /// The `id` of the entity ruler's pattern that found it, if that has one.
    pub id: Option<Arc<str>>,
}

/// Where a sentence is in its document.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct Sentence {
    /// Its positions in [`Document::tokens`].
    pub tokens: Range<usize>,
    /// Its bytes in the text, for slicing.
    pub bytes: Range<usize>,
    /// Its characters in the text, in code points.
    pub chars: Range<usize>,
}

/// How well a label fits a whole text.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct Category {
    /// Such as "POSITIVE".
    pub label: Arc<str>,
    /// From 0 to 1. The scores of a `textcat` add up to 1, and those of a `textcat_multilabel` need not.
    pub score: f32,
}

impl Document {
    /// The text of each token.
    pub fn words(&self) -> impl ExactSizeIterator<Item = &str> {
        self.tokens.iter().map(|token| &self.text[token.bytes.clone()])
    }

    /// The sentences, which cover all the tokens. There are none unless a `parser`, `senter` or `sentencizer` ran,
    /// or the document is a single token.
    pub fn sentences(&self) -> impl Iterator<Item = Sentence> {
        let is_marked =
            self.tokens.len() == 1 || self.tokens.iter().skip(1).any(|token| token.starts_sentence.is_some());
        self.runs_of_tokens().filter(move |_| is_marked).map(|tokens| Sentence {
            bytes: self.bytes_of(&tokens),
            chars: self.chars_of(&tokens),
            tokens,
        })
    }

    /// The cosine between two documents' [vectors](Self::vector). As in spaCy, it is 1 for the same words, and
    /// otherwise 0 if no word of one has a vector.
    pub fn similarity(&self, other: &Self) -> Result<f32> {
        if self.vector.is_empty() || other.vector.is_empty() {
            return Err(Error::invalid("similarity needs a pipeline with word vectors, or with `tok2vec` enabled"));
        }
        if self.vector.len() != other.vector.len() {
            let widths = format!("{} and {}", self.vector.len(), other.vector.len());
            return Err(Error::invalid(format!("the vectors have {widths} numbers; use one pipeline for both texts")));
        }
        if self.words().eq(other.words()) {
            return Ok(1.0);
        }
        let norms = (dot(&self.vector, &self.vector) * dot(&other.vector, &other.vector)).sqrt();
        Ok(if norms == 0.0 { 0.0 } else { (dot(&self.vector, &other.vector) / norms) as f32 })
    }

    pub(crate) fn new(text: String, tokens: Vec<Token>) -> Self {
        Self { text, tokens, entities: Vec::new(), categories: Vec::new(), vector: Vec::new() }
    }

    pub(crate) fn word(&self, position: usize) -> &str {
        &self.text[self.tokens[position].bytes.clone()]
    }

    pub(crate) fn is_space(&self, position: usize) -> bool {
        self.word(position).chars().all(is_space)
    }

    /// An entity over one or more tokens, which is not yet among the document's.
    pub(crate) fn new_entity(&self, tokens: Range<usize>, label: Arc<str>) -> Entity {
        Entity { bytes: self.bytes_of(&tokens), chars: self.chars_of(&tokens), tokens, label, id: None }
    }

    /// The entity that a token is part of.
    pub(crate) fn entity_at(&self, position: usize) -> Option<&Entity> {
        let first_possible = self.entities.partition_point(|entity| entity.tokens.end <= position);
        self.entities.get(first_possible).filter(|entity| entity.tokens.contains(&position))
    }

    /// The tokens from each start of a sentence to the next.
    fn runs_of_tokens(&self) -> impl Iterator<Item = Range<usize>> {
        let mut end = 0;
        self.tokens.chunk_by(|_, next| next.starts_sentence != Some(true)).map(move |run| {
            end += run.len();
            end - run.len()..end
        })
    }

    fn bytes_of(&self, tokens: &Range<usize>) -> Range<usize> {
        self.tokens[tokens.start].bytes.start..self.tokens[tokens.end - 1].bytes.end
    }

    fn chars_of(&self, tokens: &Range<usize>) -> Range<usize> {
        self.tokens[tokens.start].chars.start..self.tokens[tokens.end - 1].chars.end
    }
}

impl Token {
    pub(crate) fn new(bytes: Range<usize>, chars: Range<usize>, norm: String) -> Self {
        let starts_sentence = (bytes.start == 0).then_some(true);
        Self {
            bytes,
            chars,
            norm,
            tag: None,
            pos: None,
            morph: None,
            lemma: None,
            head: None,
            dep: None,
            starts_sentence,
        }
    }
}

fn dot(a: &[f32], b: &[f32]) -> f64 {
    a.iter().zip(b).map(|(&a, &b)| f64::from(a) * f64::from(b)).sum()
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
            if let Some(tag) = token.tag.as_ref().or(token.pos.as_ref()) {
                write!(f, "/{tag}")?;
            }
            if let Some(entity) = entities.next_if(|entity| entity.tokens.end == position + 1) {
                write!(f, " {}]", entity.label)?;
            }
        }
        Ok(())
    }
}
