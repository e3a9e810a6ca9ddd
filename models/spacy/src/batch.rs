//! Documents on their way through a pipeline.

use std::sync::Arc;

use sinew_ops_core::Tensor;

use crate::Document;
use crate::vocabulary::{Features, Language, Vocabulary, features};

/// The documents that each component takes in turn.
pub(crate) struct Batch<'a> {
    pub(crate) drafts: Vec<Draft>,
    pub(crate) vocabulary: &'a Vocabulary,
    /// The outputs of `tok2vec` components, by name, while a later one still listens. Each has a row for every token
    /// of the batch.
    pub(crate) shared: Vec<(String, Tensor)>,
}

/// A document, with what only components need to know about it.
pub(crate) struct Draft {
    pub(crate) document: Document,
    /// For each token.
    pub(crate) features: Vec<Features>,
    /// Whether a component has looked for entities, so that a token in none is known to be outside.
    pub(crate) has_entities: bool,
    pub(crate) language: Arc<Language>,
}

impl Draft {
    pub(crate) fn new(document: Document, language: Arc<Language>) -> Self {
        let features = (0..document.tokens.len()).map(|position| features(&document, position)).collect();
        Self { document, features, has_entities: false, language }
    }

    /// The number of tokens.
    pub(crate) fn len(&self) -> usize {
        self.features.len()
    }
}

impl Batch<'_> {
    /// Each document, with the number of tokens before it in the batch.
    pub(crate) fn with_first_rows(&mut self) -> impl Iterator<Item = (&mut Draft, usize)> {
        let mut next_row = 0;
        self.drafts.iter_mut().map(move |draft| {
            let first_row = next_row;
            next_row += draft.len();
            (draft, first_row)
        })
    }
}
