//! Holding examples out of training.

use sinew_ops_core::sequence::murmur::hash64a;

use crate::{Classes, Example, Label};

/// Whether each example is held out: one in `every` of each class, chosen by `seed`.
///
/// Every class keeps an example to train on, and so does every tag. Sentences and quantities count as one class.
pub fn stratified(examples: &[Example], every: usize, seed: u64) -> Vec<bool> {
    let classes = Classes::of(examples);
    let stratum = |example: &Example| stratum(example, &classes);
    let mut sizes = vec![0; classes.len().max(1)];
    examples.iter().for_each(|example| sizes[stratum(example)] += 1);
    let mut wanted: Vec<_> = sizes.iter().map(|size| (size + every / 2) / every.max(1)).collect();

    let mut order: Vec<_> = (0..examples.len()).collect();
    order.sort_by_cached_key(|&index| rank(index, seed));
    let mut is_trained = vec![false; classes.len()];
    let mut is_held_out = vec![false; examples.len()];
    for index in order {
        let own = || examples[index].classes().iter().filter_map(|class| classes.position(class));
        let wanted = &mut wanted[stratum(&examples[index])];
        if *wanted > 0 && own().all(|class| is_trained[class]) {
            *wanted -= 1;
            is_held_out[index] = true;
        } else {
            own().for_each(|class| is_trained[class] = true);
        }
    }
    is_held_out
}

/// The fold of each example, from 0: each class is dealt out evenly, in an order that `seed` decides.
pub fn folds(examples: &[Example], count: usize, seed: u64) -> Vec<usize> {
    let classes = Classes::of(examples);
    let mut order: Vec<_> = (0..examples.len()).collect();
    order.sort_by_cached_key(|&index| (stratum(&examples[index], &classes), rank(index, seed)));
    let mut folds = vec![0; examples.len()];
    order.into_iter().enumerate().for_each(|(nth, index)| folds[index] = nth % count.max(1));
    folds
}

fn stratum(example: &Example, classes: &Classes) -> usize {
    match &example.label {
        Some(Label::Class(class)) => classes.position(class).unwrap_or(0),
        _ => 0,
    }
}

fn rank(index: usize, seed: u64) -> u64 {
    hash64a(&(index as u64).to_le_bytes(), seed)
}

/// Whether each of `count` examples is held out: the last of every so many, whatever its class.
pub fn periodic(count: usize, every: usize) -> Vec<bool> {
    (1..=count).map(|number| number.checked_rem(every) == Some(0)).collect()
}

/// At most `most` of the items, evenly spread, since files are often sorted by class.
pub fn spread<T: Clone>(items: &[T], most: usize) -> Vec<T> {
    let count = items.len().min(most) as u64;
    (0..count).map(|nth| items[(nth * items.len() as u64 / count) as usize].clone()).collect()
}
