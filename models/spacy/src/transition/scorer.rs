//! Choosing the best action in a state.

use std::collections::VecDeque;

use sinew_ops_core::{Result, Tensor};
use sinew_ops_cpu::vectorize;

use super::{Action, Hidden, Output, Transitions};
use crate::maxout::keep_largest_piece;

/// Terms are computed for this many tokens at a time. Those of a whole book would take a gigabyte.
const BLOCK_ROWS: usize = 48;

/// A state seldom reaches back past this many blocks. If it does, the block is computed again.
const KEPT_BLOCKS: usize = 16;

/// Scores the states of one batch.
pub(crate) struct Scorer<'a, Kind> {
    model: &'a Transitions<Kind>,
    terms: Terms<'a>,
    sum: Vec<f32>,
    scores: Vec<f32>,
}

/// The terms of the tokens that were used of late.
struct Terms<'a> {
    hidden: &'a Hidden,
    /// A row for each token of the batch.
    vectors: Tensor,
    /// Each with its first row, the newest first.
    blocks: VecDeque<(usize, Tensor)>,
}

impl<'a, Kind> Scorer<'a, Kind> {
    pub(super) fn new(model: &'a Transitions<Kind>, vectors: Tensor) -> Self {
        let terms = Terms { hidden: &model.hidden, vectors, blocks: VecDeque::new() };
        Self { model, terms, sum: Vec::new(), scores: Vec::new() }
    }

    /// The first of the valid actions that score highest. `slots` has tokens of the document that starts at `first_row`.
    pub(crate) fn best(
        &mut self,
        first_row: usize,
        slots: &[Option<usize>],
        is_valid: impl Fn(&Action<Kind>) -> bool,
    ) -> Result<Option<&'a Action<Kind>>> {
        let model = self.model;
        self.terms.forget_before(first_row);
        let scores = vectorize!(_ => self.score(first_row, slots))?;
        let valid = model.actions.iter().zip(scores).filter(|(action, _)| is_valid(action));
        let best = valid.reduce(|best, next| if next.1 > best.1 { next } else { best });
        Ok(best.map(|(action, _)| action))
    }

    #[inline(always)]
    fn score(&mut self, first_row: usize, slots: &[Option<usize>]) -> Result<&[f32]> {
        let hidden = &self.model.hidden;
        self.sum.clone_from(&hidden.bias);
        for (slot, token) in slots.iter().enumerate() {
            let terms = match token {
                Some(token) => self.terms.of(first_row + token)?,
                None => &hidden.padding,
            };
            for (sum, term) in self.sum.iter_mut().zip(&terms[slot * hidden.bias.len()..]) {
                *sum += term;
            }
        }
        let units = keep_largest_piece(&mut self.sum, hidden.width);
        let Some(output) = &self.model.output else { return Ok(units) };
        output.apply(units, &mut self.scores);
        Ok(&self.scores)
    }
}

impl Output {
    #[inline(always)]
    fn apply(&self, units: &[f32], scores: &mut Vec<f32>) {
        scores.clone_from(&self.bias);
        for (unit, row) in units.iter().zip(self.weight.chunks_exact(self.bias.len())) {
            for (score, weight) in scores.iter_mut().zip(row) {
                *score += unit * weight;
            }
        }
    }
}

impl Terms<'_> {
    /// A token's terms for all slots.
    fn of(&mut self, row: usize) -> Result<&[f32]> {
        let start = row - row % BLOCK_ROWS;
        let index = match self.blocks.iter().position(|(first_row, _)| *first_row == start) {
            Some(index) => index,
            None => self.compute_block(start)?,
        };
        let terms = self.blocks[index].1.as_slice::<f32>()?;
        Ok(&terms[(row - start) * self.hidden.padding.len()..])
    }

    /// Returns the block's place.
    #[cold]
    fn compute_block(&mut self, start: usize) -> Result<usize> {
        self.blocks.truncate(KEPT_BLOCKS - 1);
        let rows = BLOCK_ROWS.min(self.vectors.size(0)? - start);
        self.blocks.push_front((start, self.hidden.terms(self.vectors.narrow(0, start, rows)?)?));
        Ok(0)
    }

    /// Frees the blocks of finished documents, so that the next block gets memory that is still in the cache.
    fn forget_before(&mut self, row: usize) {
        while self.blocks.back().is_some_and(|(start, _)| start + BLOCK_ROWS <= row) {
            self.blocks.pop_back();
        }
    }
}
