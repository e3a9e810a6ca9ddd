//! What a model has read of one sequence.

use sinew_registry::layers::Cache;

/// The tokens that one model has read, with their keys and values.
///
/// Generation is always given the whole prompt, and reads only what follows the start that it shares with the cache. So
/// keeping one between the turns of a chat changes the time, but not the text. A clone is independent.
///
/// It belongs to the weights that filled it: after changing them, start a new one.
#[derive(Clone, Debug, Default)]
pub struct PromptCache {
    pub(super) ids: Vec<u32>,
    pub(super) layers: Cache,
}

impl PromptCache {
    /// A cache of no tokens.
    pub fn new() -> Self {
        Self::default()
    }

    /// The tokens that have been read. The last one of a generated text has not.
    pub fn ids(&self) -> &[u32] {
        &self.ids
    }

    /// Forgets all but the first `len` tokens, and keeps their memory for the next ones.
    pub fn truncate(&mut self, len: usize) {
        self.ids.truncate(len);
        self.layers.truncate(len);
    }

    /// Keeps the start that it shares with `ids`.
    pub(super) fn keep_start_of(&mut self, ids: &[u32]) {
        self.truncate(self.ids.iter().zip(ids).take_while(|(own, other)| own == other).count());
    }
}
