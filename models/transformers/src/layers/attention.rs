//! Attention within each sequence of a ragged batch.

use sinew_registry::ops::{AttentionOptions, Lengths, rotary_frequencies};
use sinew_registry::prelude::*;

use super::{Parts, has_integer_maps};

/// How the rows of a sequence attend to each other.
#[derive(Clone, Copy)]
pub(crate) struct Attention {
    heads: usize,
    dropout: f64,
    rope_theta: Option<f64>,
    window: Option<usize>,
    is_first_only: bool,
}

impl Attention {
    pub(crate) fn new(heads: usize, dropout: f64) -> Self {
        Self { heads, dropout, rope_theta: None, window: None, is_first_only: false }
    }

    /// With rotary positions of this base.
    pub(crate) fn rotary(self, theta: f64) -> Self {
        Self { rope_theta: Some(theta), ..self }
    }

    /// A row sees only so many on either side.
    pub(crate) fn window(self, window: usize) -> Self {
        Self { window: Some(window), ..self }
    }

    /// Only the first row of each sequence attends. That is all that a classifier reads of its last block.
    pub(crate) fn first_only(self, is_first_only: bool) -> Self {
        Self { is_first_only, ..self }
    }

    /// The rows of `x` that attend.
    pub(crate) fn attending(&self, x: &Ragged) -> Result<Ragged> {
        if self.is_first_only { Ragged::new(x.reduce_first()?, vec![1; x.len()]) } else { Ok(x.clone()) }
    }

    /// The result for the [attending](Self::attending) rows. The parts at `paths` make the queries, keys and values.
    pub(crate) fn project_and_apply(&self, paths: [&str; 3], x: &Ragged, pass: &Pass) -> Result<Ragged> {
        let attending = self.attending(x)?;
        let projections = if self.is_first_only {
            let [keys, values] = pass.call_each([paths[1], paths[2]], x.data())?;
            [pass.call(paths[0], attending.data())?, keys, values]
        } else {
            pass.call_each(paths, x.data())?
        };
        attending.with_data(self.apply(projections, attending.lengths(), x.lengths(), pass)?)
    }

    /// The queries, keys, values and result have a row for each token, with its heads side by side. The mask of the
    /// pass's context is added to the scores.
    pub(crate) fn apply(
        &self,
        [queries, keys, values]: [Tensor; 3],
        lengths: &Lengths,
        key_lengths: &Lengths,
        pass: &Pass,
    ) -> Result<Tensor> {
        let head_width = queries.size(1)? / self.heads;
        let by_head = |x: &Tensor| x.reshape([x.size(0)?, self.heads, head_width]);
        let with_positions = |x: &Tensor, lengths: &Lengths| match self.rope_theta {
            Some(theta) => by_head(x)?.rotary(&lengths.positions(x.device())?, &rotary_frequencies(head_width, theta)),
            None => by_head(x),
        };
        let mut options = AttentionOptions::new().lengths(lengths).key_lengths(key_lengths).window(self.window);
        options = options.allow_int16(has_integer_maps(pass.model()));
        if let Some(bias) = &pass.context().mask {
            options = options.bias(bias);
        }
        if self.dropout != 0.0 && pass.is_training() {
            options = options.dropout(self.dropout, &pass.key()?);
        }
        let keys = with_positions(&keys, key_lengths)?;
        let mixed = with_positions(&queries, lengths)?.attention(&keys, &by_head(&values)?, &options)?;
        mixed.reshape(queries.shape())
    }
}
