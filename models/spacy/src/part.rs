//! Where a document's tokens are in a batch.

use std::ops::Range;

/// Some tokens of one document.
pub(crate) struct Part {
    pub(crate) document: usize,
    pub(crate) tokens: Range<usize>,
    /// The row of the first token in the models' outputs, which also have rows for the context around each part.
    pub(crate) first_row: usize,
}
