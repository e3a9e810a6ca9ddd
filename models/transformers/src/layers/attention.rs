//! Attention within each sequence of a ragged batch.

use sinew_registry::ops::{AttentionOptions, Lengths, rotary_frequencies};
use sinew_registry::prelude::*;

/// How the rows of a sequence attend to each other.
#[derive(Clone, Copy)]
pub(crate) struct Attention {
    heads: usize,
    dropout: f64,
    rope_theta: Option<f64>,
    window: Option<usize>,
}

impl Attention {
    pub(crate) fn new(heads: usize, dropout: f64) -> Self {
        Self { heads, dropout, rope_theta: None, window: None }
    }

    /// With rotary positions of this base.
    pub(crate) fn rotary(self, theta: f64) -> Self {
        Self { rope_theta: Some(theta), ..self }
    }

    /// A row sees only so many on either side.
    pub(crate) fn window(self, window: usize) -> Self {
        Self { window: Some(window), ..self }
    }

    /// The queries, keys, values and result have a row for each token, with its heads side by side. The mask of the
    /// pass's context is added to the scores.
    pub(crate) fn apply(&self, [queries, keys, values]: [Tensor; 3], lengths: &Lengths, pass: &Pass) -> Result<Tensor> {
        let head_width = queries.size(1)? / self.heads;
        let by_head = |x: &Tensor| x.reshape([lengths.total(), self.heads, head_width]);
        let with_positions = |x: &Tensor| match self.rope_theta {
            Some(theta) => by_head(x)?.rotary(&lengths.positions(x.device())?, &rotary_frequencies(head_width, theta)),
            None => by_head(x),
        };
        let mut options = AttentionOptions::new().lengths(lengths).window(self.window);
        if let Some(bias) = &pass.context().mask {
            options = options.bias(bias);
        }
        if self.dropout != 0.0 && pass.is_training() {
            options = options.dropout(self.dropout, &pass.key()?);
        }
        let mixed = with_positions(&queries)?.attention(&with_positions(&keys)?, &by_head(&values)?, &options)?;
        mixed.reshape(queries.shape())
    }
}
