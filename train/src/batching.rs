//! Cutting a dataset into batches.

use sinew_layers::Model;
use sinew_layers::kinds::BatchNorm;
use sinew_ops_core::{DType, Error, Key, Result};

use crate::Schedule;

/// The indices `0..count` in batches, shuffled if there is a key. Batch `i` has `size.at(i)` of them, rounded down,
/// and the last has what is left.
///
/// ```
/// # use sinew_train::{Schedule, minibatches};
/// assert_eq!(minibatches(6, Schedule::compounding(1.0, 8.0, 2.0), None)?, [&[0][..], &[1, 2], &[3, 4, 5]]);
/// # Ok::<(), sinew_train::Error>(())
/// ```
pub fn minibatches(count: usize, size: impl Into<Schedule>, shuffle: Option<&Key>) -> Result<Vec<Vec<usize>>> {
    let order: Vec<usize> = match shuffle {
        Some(key) => {
            key.permutation(count)?.cast(DType::U64)?.to_vec::<u64>()?.into_iter().map(|i| i as usize).collect()
        }
        None => (0..count).collect(),
    };
    let (size, mut batches, mut rest) = (size.into(), Vec::new(), &order[..]);
    while !rest.is_empty() {
        let size = size.at(batches.len() as u64);
        if size.is_nan() || size < 1.0 {
            return Err(Error::argument("minibatches", "size", "a batch size of at least 1", size));
        }
        let batch;
        (batch, rest) = rest.split_at(rest.len().min(size as usize));
        batches.push(batch.to_vec());
    }
    Ok(batches)
}

/// Whether one example may be too few to train `model` on: a batch norm cannot measure the variance of one row.
pub(crate) fn needs_two(model: &Model) -> bool {
    (model.downcast::<BatchNorm>().is_some() && !model.is_frozen()) || model.children().iter().any(needs_two)
}

/// Adds a last batch of one example to the batch before it.
pub(crate) fn absorb_leftover(batches: &mut Vec<Vec<usize>>) {
    if let [.., before, last] = &mut batches[..]
        && last.len() == 1
        && before.len() > 1
    {
        before.append(last);
        batches.pop();
    }
}
