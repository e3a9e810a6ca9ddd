//! What a batch of sequences costs in copies and launches.

use sinew_autodiff::{grad, jit};
use sinew_ops_core::sequence::{GateOrder, LstmWeights};
use sinew_ops_core::{Key, Lengths, Ragged, Result, Tensor};
use sinew_testkit::{assert_close, in_own_process, values};

use crate::{gpu, launches, noise, usage};

fn weights(seed: u64) -> [Tensor; 4] {
    [noise(seed, &[9, 4]), noise(seed + 1, &[4, 2, 12]), noise(seed + 2, &[4, 2]), noise(seed + 3, &[16, 4])]
}

/// Every op that reads lengths on the card.
fn model([table, mix, bias, gates]: &[Tensor; 4], ids: &Ragged) -> Result<Tensor> {
    let words = ids.with_data(table.hash_embed(ids.data(), 1)?)?.window_maxout(1, mix, bias)?;
    let direction = LstmWeights::new(gates, gates, &gates.sum(1)?)?;
    let states = words.lstm(&[direction.clone(), direction], GateOrder::Torch)?.softmax_sequences()?;
    ((states.reduce_mean()? * states.reduce_max()?.0)? + states.reduce_first()? * states.reduce_last()?)?.sum(..)
}

fn ids(lengths: &[usize]) -> Ragged {
    let lengths = Lengths::new(lengths).unwrap();
    Ragged::from_parts(Key::new(0, gpu()).unwrap().integers(50, [lengths.total()]).unwrap(), lengths).unwrap()
}

#[test]
#[ignore = "needs a GPU"]
fn lengths_are_uploaded_once_and_launches_do_not_grow_with_them() {
    in_own_process(&[], || {
        let cost = |ids: &Ragged| {
            let (weights, before) = (weights(0), usage());
            let launches = launches(|| grad(|weights: &[Tensor; 4]| model(weights, ids))(&weights));
            (usage().uploads - before.uploads, usage().downloads - before.downloads, launches)
        };
        let (short, long) = (ids(&[9, 2, 3]), ids(&[1, 20, 3]));
        let (uploads, downloads, launches) = cost(&short);
        assert_eq!((uploads, downloads), (2, 0));
        assert_eq!([cost(&short), cost(&long)], [(0, 0, launches), (2, 0, launches)]);
    });
}

#[test]
#[ignore = "needs a GPU"]
fn a_graph_replays_the_kernels_of_sequences() {
    in_own_process(&[], || {
        let gradients = |weights: &[Tensor; 4]| grad(|weights: &[Tensor; 4]| model(weights, &ids(&[4, 1, 3])))(weights);
        let jitted = jit(gradients);
        for weights in [0, 4, 8].map(weights) {
            let (got, want) = (jitted(&weights).unwrap(), gradients(&weights).unwrap());
            got.iter().zip(&want).for_each(|(got, want)| assert_close(got, want, 1e-5));
            // The graph, a copy on each side, and the passing on of its errors.
            assert_eq!(launches(|| jitted(&weights)), 4);
        }
    });
}

#[test]
#[ignore = "needs a GPU"]
fn views_that_follow_each_other_are_joined_in_one_launch() {
    in_own_process(&[], || {
        let x = noise(0, &[200, 3]);
        let mut parts = x.split([2; 100], 0).unwrap();
        parts.swap(0, 50);
        assert_eq!(launches(|| Tensor::concat(&parts, 0)), 1);
        assert_eq!(values(&Tensor::concat(&parts, 0).unwrap()), parts.iter().flat_map(values).collect::<Vec<_>>());
    });
}
