//! The gradients of one batch, from a share on each rank.

use sinew_layers::Model;
use sinew_ops_core::{Key, Result, Tensor};

use super::buckets::weighted_sums;
use super::ranks::sum_numbers;
use super::{Collective, Ranks};
use crate::batching::needs_two;
use crate::loss::as_number;
use crate::{Dataset, Loss};

/// What one rank found in its share.
#[derive(Default)]
struct Share {
    examples: usize,
    loss: f64,
    /// What the loss is a mean over, or `None` if it is a sum.
    count: Option<usize>,
}

impl Ranks {
    /// Leaves every rank's `model` with the gradients and the state that follow from all of `batch`, and returns the
    /// batch's loss.
    pub(crate) fn backward(
        &self,
        loss: &Loss,
        model: &mut Model,
        data: &dyn Dataset,
        batch: &[usize],
        key: Key,
    ) -> Result<f64> {
        if self.size() == 1 {
            let (x, truths) = data.batch(batch, model.device())?;
            return as_number(&loss.backward(model, x, truths, key)?);
        }
        let (indices, old_state) = (self.share_of(batch, model), model.state());
        let mut share = Share { count: (!loss.is_sum).then_some(0), ..Share::default() };
        if !indices.is_empty() {
            let (x, truths) = data.batch(indices, model.device())?;
            let (value, count) = loss.backward_counting(model, x, &truths, key.fold_in(self.rank() as u64)?)?;
            let count = share.count.map(|_| count.unwrap_or(indices.len()));
            share = Share { examples: indices.len(), loss: as_number(&value)?, count };
        }
        // The mean of nothing may be NaN, which no weight would cancel.
        if share.count == Some(0) {
            share.loss = 0.0;
            model.clear_grads();
        }
        Ok(self.exchange(|collective| combine(collective, model, &old_state, &share))?.unwrap_or(share.loss))
    }

    /// Shares differ by one example at most, except that the last ranks get none of a batch that is too small.
    fn share_of<'a>(&self, batch: &'a [usize], model: &Model) -> &'a [usize] {
        let least = if batch.len() < 2 * self.size() && needs_two(model) { 2 } else { 1 };
        let busy = (batch.len() / least).clamp(1, self.size());
        let start = |rank: usize| (batch.len() * rank.min(busy)).div_ceil(busy);
        &batch[start(self.rank())..start(self.rank() + 1)]
    }
}

fn combine(collective: &dyn Collective, model: &mut Model, old_state: &[Tensor], share: &Share) -> Result<f64> {
    // A layer that ran on one rank may not have run on another, so they first agree on what there is to sum.
    let mut state = model.state();
    let is_new = state.iter().zip(old_state).map(|(new, old)| new.identity() != old.identity());
    let votes: Vec<_> = is_new.map(|is_new| if is_new { share.examples as f64 } else { 0.0 }).collect();
    let count = share.count.unwrap_or(1) as f64;
    let mut numbers = [&[share.loss * count, count], &votes[..]].concat();
    numbers.extend(model.parameters_mut().map(|(_, _, gradient)| f64::from(gradient.is_some())));
    let sums = sum_numbers(collective, &numbers)?;
    let (all_votes, gradient_counts) = sums[2..].split_at(votes.len());
    let divisor = if share.count.is_some() { sums[1].max(1.0) } else { 1.0 };

    let mut gradients = Vec::new();
    for ((_, weights, gradient), _) in model.parameters_mut().zip(gradient_counts).filter(|(_, ranks)| **ranks > 0.0) {
        gradients.push(match gradient {
            Some(gradient) => gradient,
            none => none.insert(weights.zeros_like()?),
        });
    }
    weighted_sums(collective, gradients, count / divisor)?;

    // State becomes the mean of the ranks that changed it. Integers have no mean, so they are those of rank 0.
    let mut floats = Vec::new();
    for ((value, own), all) in state.iter_mut().zip(votes).zip(all_votes).filter(|(_, all)| **all > 0.0) {
        if value.dtype().is_float() {
            *value = if own > 0.0 { value.mul(own / all)? } else { value.zeros_like()? };
            floats.push(value);
        } else {
            collective.broadcast(value, 0)?;
        }
    }
    weighted_sums(collective, floats, 1.0)?;
    model.set_state(&state)?;
    Ok(sums[0] / divisor)
}
