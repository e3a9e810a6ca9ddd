//! A decoder's attention to the tokens so far.

use sinew_registry::ops::{AttentionOptions, Lengths};
use sinew_registry::prelude::*;

/// Each token attends to itself and those before it, whether they came in this call or are in the cache.
#[derive(Clone, Copy)]
pub(crate) struct CausalAttention {
    pub(crate) head_width: usize,
    /// What multiplies the scores, if not `1 / √head_width`.
    pub(crate) scale: Option<f64>,
    /// The most tokens that one sees, itself included.
    pub(crate) window: Option<usize>,
    pub(crate) dropout: f64,
}

impl CausalAttention {
    /// `[tokens, heads, head_width]`, of rows with their heads side by side.
    pub(crate) fn split_heads(&self, x: &Tensor) -> Result<Tensor> {
        x.reshape([x.size(0)?, x.size(1)? / self.head_width, self.head_width])
    }

    /// Takes queries, keys and values that are [split](Self::split_heads), and gives rows.
    pub(crate) fn apply(&self, projections: [&Tensor; 3], lengths: &Lengths, pass: &Pass) -> Result<Tensor> {
        let distance = self.window.map(|tokens| tokens - 1);
        let mut options = AttentionOptions::new().causal(true).scale(self.scale).window(distance);
        if self.dropout != 0.0 && pass.is_training() {
            options = options.dropout(self.dropout, &pass.key()?);
        }
        pass.attend(projections, Some(lengths), options)?.flatten(1, 2)
    }
}
