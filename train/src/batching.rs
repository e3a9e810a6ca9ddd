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
    let mut rest = &order[..];
    let next = |size| rest.split_off(..size).unwrap_or_default().to_vec();
    Ok(batch_sizes(count, &size.into())?.into_iter().map(next).collect())
}

fn batch_sizes(count: usize, schedule: &Schedule) -> Result<Vec<usize>> {
    if schedule.needs_length() {
        return Err(Error::invalid("the batch size cannot depend on the run's length, which follows from it"));
    }
    let mut sizes = Vec::new();
    let mut left = count;
    while left > 0 {
        let size = schedule.at(sizes.len() as u64);
        if size.is_nan() || size < 1.0 {
            return Err(Error::argument("minibatches", "size", "a batch size of at least 1", size));
        }
        let size = left.min(size as usize);
        sizes.push(size);
        left -= size;
    }
    Ok(sizes)
}

/// The steps that `model` takes in so many `epochs` over `count` examples.
pub(crate) fn count_steps(model: &Model, count: usize, batch_size: &Schedule, epochs: usize) -> Result<u64> {
    let in_epoch = |first_step| -> Result<u64> {
        let sizes = batch_sizes(count, &batch_size.clone().skip(first_step))?;
        let is_absorbed = matches!(sizes[..], [.., 2..=usize::MAX, 1]) && needs_two(model);
        Ok((sizes.len() - usize::from(is_absorbed)) as u64)
    };
    if batch_size.is_constant() {
        return Ok(in_epoch(0)?.saturating_mul(epochs as u64));
    }
    (0..epochs).try_fold(0, |steps, _| Ok(steps + in_epoch(steps)?))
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
