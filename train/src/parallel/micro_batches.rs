//! Gradient accumulation: the gradients of a rank's share of a batch, from a few examples at a time.

use sinew_layers::Model;
use sinew_ops_core::{Key, Result};

use crate::batching::needs_two;
use crate::gradients::{add_gradients, take_gradients};
use crate::loss::{Tally, as_number};
use crate::{Dataset, Loss};

/// Examples that run through the model together.
pub(super) struct MicroBatch<'a> {
    pub(super) indices: &'a [usize],
    pub(super) key: Key,
}

/// The fewest parts of at most `limit` examples, as equal as can be. A batch norm gets two, whatever the limit.
pub(super) fn split<'a>(share: &'a [usize], limit: usize, model: &Model, key: Key) -> Result<Vec<MicroBatch<'a>>> {
    let mut count = share.len().div_ceil(limit);
    if count > 1 && needs_two(model) {
        count = count.min(share.len() / 2);
    }
    if count == 1 {
        return Ok(vec![MicroBatch { indices: share, key }]);
    }
    let start = |part: usize| (share.len() * part).div_ceil(count);
    let part = |part| Ok(MicroBatch { indices: &share[start(part)..start(part + 1)], key: key.fold_in(part as u64)? });
    (0..count).map(part).collect()
}

/// Gives `model`, which has no gradients, those of all the `parts` taken as one batch. The loss must be additive,
/// unless there is one part.
pub(super) fn accumulate(loss: &Loss, model: &mut Model, data: &dyn Dataset, parts: &[MicroBatch]) -> Result<Tally> {
    if let [whole] = parts {
        return backward(loss, model, data, whole);
    }
    let mut whole = Tally::default();
    // They are kept out of the model, since a part's weight isn't known until it has run.
    let mut sums = Vec::new();
    for part in parts {
        let tally = backward(loss, model, data, part)?;
        let terms = take_gradients(model);
        add_gradients(model, sums, 1.0)?;
        add_gradients(model, terms, if loss.is_sum { 1.0 } else { tally.count })?;
        sums = take_gradients(model);
        whole = Tally { total: whole.total + tally.total, count: whole.count + tally.count };
    }
    add_gradients(model, sums, if loss.is_sum { 1.0 } else { 1.0 / whole.count.max(1.0) })?;
    Ok(whole)
}

fn backward(loss: &Loss, model: &mut Model, data: &dyn Dataset, part: &MicroBatch) -> Result<Tally> {
    let (x, truths) = data.batch(part.indices, model.device())?;
    let (value, count) = loss.backward_then(model, x, &truths, part.key.clone(), |value, guesses| {
        Ok((value, loss.count(guesses, &truths, part.indices.len())?))
    })?;
    let value = as_number(&value)?;
    // The mean of nothing may be NaN, and so may its gradients.
    if count == 0 && !value.is_finite() {
        model.clear_grads();
    }
    Ok(loss.tally(value, count))
}
