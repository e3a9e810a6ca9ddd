//! The gradients of one batch, from a share on each rank.

use sinew_layers::Model;
use sinew_ops_core::{Key, Result, Tensor};

use super::buckets::weighted_sums;
use super::micro_batches::{accumulate, split};
use super::ranks::sum_numbers;
use super::{Collective, Ranks};
use crate::batching::needs_two;
use crate::loss::Tally;
use crate::{Dataset, Loss};

/// What one rank found in its share.
struct Share {
    examples: usize,
    tally: Tally,
    /// Whether its gradients are those of a mean over the tally's count. Otherwise the shares' just add up.
    is_mean: bool,
}

impl Ranks {
    /// Leaves every rank's `model` with the gradients and the state that follow from all of `batch`, and returns the
    /// batch's tally.
    pub(crate) fn backward(
        &self,
        loss: &Loss,
        model: &mut Model,
        data: &dyn Dataset,
        batch: &[usize],
        micro_batch_size: usize,
        key: Key,
    ) -> Result<Tally> {
        if self.size() == 1 {
            let parts = split(batch, micro_batch_size, model, key)?;
            if loss.is_additive() || parts.len() == 1 {
                return accumulate(loss, model, data, &parts);
            }
            return self.backward_whole_batch(loss, model, data, &parts, batch.len());
        }
        let indices = self.share_of(batch, model);
        let old_state = model.state();
        let parts = split(indices, micro_batch_size, model, key.fold_in(self.rank() as u64)?)?;
        let tally = if loss.is_additive() {
            accumulate(loss, model, data, &parts)?
        } else {
            self.backward_whole_batch(loss, model, data, &parts, batch.len())?
        };
        let share = Share { examples: indices.len(), tally, is_mean: loss.is_additive() && !loss.is_sum };
        Ok(self.exchange(|collective| combine(collective, model, &old_state, &share))?.unwrap_or(tally))
    }

    /// Shares differ by one example at most, except that the last ranks get none of a batch that is too small.
    fn share_of<'a>(&self, batch: &'a [usize], model: &Model) -> &'a [usize] {
        let least = if batch.len() < 2 * self.size() && needs_two(model) { 2 } else { 1 };
        let busy = (batch.len() / least).clamp(1, self.size());
        let start = |rank: usize| (batch.len() * rank.min(busy)).div_ceil(busy);
        &batch[start(self.rank())..start(self.rank() + 1)]
    }
}

fn combine(collective: &dyn Collective, model: &mut Model, old_state: &[Tensor], share: &Share) -> Result<Tally> {
    // A layer that ran on one rank may not have run on another, so they first agree on what there is to sum.
    let mut state = model.state();
    let is_new = state.iter().zip(old_state).map(|(new, old)| new.identity() != old.identity());
    let votes: Vec<_> = is_new.map(|is_new| if is_new { share.examples as f64 } else { 0.0 }).collect();
    let mut numbers = [&[share.tally.total, share.tally.count], &votes[..]].concat();
    numbers.extend(model.parameters_mut().map(|(_, _, gradient)| f64::from(gradient.is_some())));
    let sums = sum_numbers(collective, &numbers)?;
    let (all_votes, gradient_counts) = sums[2..].split_at(votes.len());
    let whole = Tally { total: sums[0], count: sums[1] };
    let weight = if share.is_mean { share.tally.count / whole.count.max(1.0) } else { 1.0 };

    let mut gradients = Vec::new();
    for ((_, weights, gradient), _) in model.parameters_mut().zip(gradient_counts).filter(|(_, ranks)| **ranks > 0.0) {
        // Some ranks may hold it in `f32`, and a sum in half precision would round away its small terms.
        let own = gradient.take().map_or_else(|| weights.zeros_like(), Ok)?;
        gradients.push(gradient.insert(own.widen()?));
    }
    weighted_sums(collective, gradients, weight)?;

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
    Ok(whole)
}
