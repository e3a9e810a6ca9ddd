//! What the property tests found, and sizes that they cannot draw.

use sinew_ops_core::ndarray::arr0;
use sinew_ops_core::sequence::{GateOrder, LstmWeights, SparseIndexing, flatten, pad, sparse_linear};
use sinew_ops_core::spatial::{ConvOptions, Normalizer, PoolOptions};
use sinew_ops_core::{DType, Key, Lengths, Padded, Ragged, Result, Tensor};
use sinew_testkit::property::assert_too_large;
use sinew_testkit::{assert_error, device, difference, noise, tensor};

#[test]
fn results_that_were_wrong() -> Result<()> {
    let halves = |x: Tensor| x.cast(DType::F16);
    let (big, one) = (halves(tensor([40_000.0f32]))?, Lengths::new([1])?);
    let sparse =
        sparse_linear(&tensor([7]), &halves(tensor([0.25f32]))?, &one, &big, &big.zeros_like()?, SparseIndexing::V2);
    let rows = [
        ("the squares of a norm overflow f16", halves(tensor([300.0f32, 400.0]))?.norm()?, tensor(500.0)),
        ("the weights of a key overflow f16", sparse?, tensor([[20_000.0]])),
        ("dish cancels far below zero", tensor([-2500.0f32, -1e6]).dish()?, tensor([-1e-4, -2.5e-7])),
        ("booleans are finite", tensor([false, true]).is_finite()?, tensor([true, true])),
    ];
    for (name, got, want) in rows {
        assert_eq!(difference(&got, &want, 0.0, 1e-6), None, "{name}");
    }
    Ok(())
}

#[test]
fn calls_that_were_accepted() -> Result<()> {
    let (ids, infinity) = (tensor([1u8, 2]), f64::INFINITY);
    let batch = Ragged::new(ids.clone(), [2])?;
    let rows = [
        (Tensor::linspace(0.0, infinity, 3, DType::F32, device()), "a finite range"),
        (Tensor::arange(0.0, 1.0, infinity, DType::F32, device()), "a finite range"),
        (ids.backprop_softmax(&ids, 0), "a float dtype"),
        (batch.backprop_softmax_sequences(&batch).map(|dx| dx.into_parts().0), "a float dtype"),
        (noise(&[1, 1, 2, 2]).adaptive_avg_pool2d([1, 1 << 37]), "sides from 1 to 2^20"),
    ];
    rows.into_iter().for_each(|(result, words)| assert_error(result, words));
    Ok(())
}

/// A view takes no room, but its result would, and so would a table with an entry for each of its rows.
#[test]
fn a_result_too_large_for_memory_is_an_error() {
    fn batch(x: &Tensor) -> Result<Ragged> {
        Ragged::new(x.clone(), [x.shape()[0]])
    }
    fn images(x: &Tensor) -> Result<Tensor> {
        x.reshape([1, 1, -1, 1])
    }
    fn small(x: &Tensor, shape: &[usize]) -> Result<Tensor> {
        Tensor::ones(shape, x.dtype(), x.device())
    }
    fn ids(x: &Tensor) -> Result<Tensor> {
        Tensor::zeros([], DType::I64, x.device())?.broadcast_to(x.shape())
    }
    assert_too_large(&[
        ("exp", |x| x.exp()),
        ("add_in_place", |x| x.clone().add_in_place(1).map(|()| x.clone())),
        ("to_le_bytes", |x| x.to_le_bytes().map(|_| x.clone())),
        ("copy_ndarray", |x| Tensor::copy_ndarray(&arr0(0u8).broadcast(x.len()).unwrap(), x.device())),
        ("sum", |x| x.sum(1)),
        ("argmax", |x| x.argmax(1)),
        ("cumsum", |x| x.cumsum(0)),
        ("softmax", |x| x.softmax(1)),
        ("sort", |x| x.sort(0)),
        ("flip", |x| x.flip(0)),
        ("unstack", |x| Ok(x.unstack(0)?.remove(0))),
        ("concat", |x| Tensor::concat(&[x, x], 0)),
        ("take", |x| small(x, &[1])?.take(&ids(x)?, 0)),
        ("gather", |x| x.gather(&ids(x)?, 0)),
        ("scatter", |x| x.scatter(&ids(x)?, x, 0)),
        ("cond_take", |x| Ok(x.cond_take(&Tensor::ones([], DType::Bool, x.device())?.broadcast_to(x.shape())?)?.0)),
        ("layer_norm", |x| x.t()?.layer_norm([x.len()], None, None, 0.1)),
        ("dropout", |x| x.dropout(0.5, &Key::new(0, x.device())?)),
        ("linear", |x| x.linear(&small(x, &[1, 1])?, None)),
        ("linear by a vast weight", |x| small(x, &[1, 1])?.linear(x, None)),
        ("batched matmul", |x| x.reshape([2, -1, 1])?.matmul(&small(x, &[2, 1, 1])?)),
        ("hash", |x| ids(x)?.hash(0)),
        ("gather_add", |x| small(x, &[1, 1])?.gather_add(&ids(x)?)),
        ("seq2col", |x| x.seq2col(1)),
        ("backprop_seq2col", |x| x.broadcast_to([x.len(), 3])?.backprop_seq2col(1)),
        ("window_maxout", |x| x.window_maxout(1, &small(x, &[1, 2, 3])?, &small(x, &[1, 2])?)),
        ("reverse", |x| Ok(batch(x)?.reverse()?.into_parts().0)),
        ("to_padded", |x| Ok(batch(x)?.to_padded()?.data().clone())),
        ("to_ragged", |x| Ok(Padded::new(x.clone(), [x.len()], [0])?.to_ragged()?.into_parts().0)),
        ("flatten", |x| flatten(&[x], 1)),
        ("pad", |x| pad(&[x], 1)),
        ("softmax_sequences", |x| Ok(batch(x)?.softmax_sequences()?.into_parts().0)),
        ("lstm", |x| {
            let weights = LstmWeights::new(&small(x, &[4, 1])?, &small(x, &[4, 1])?, &small(x, &[4])?)?;
            Ok(batch(x)?.lstm(&[weights], GateOrder::Torch)?.into_parts().0)
        }),
        ("conv2d", |x| images(x)?.conv2d(&small(x, &[1; 4])?, None, ConvOptions::new())),
        ("conv_transpose2d", |x| images(x)?.conv_transpose2d(&small(x, &[1; 4])?, None, ConvOptions::new())),
        ("max_pool2d", |x| images(x)?.max_pool2d(PoolOptions::new(1))),
        ("adaptive_avg_pool2d", |x| images(x)?.adaptive_avg_pool2d([1 << 20, 1 << 19])),
        ("batch_norm_train", |x| {
            Ok(x.batch_norm_train(Normalizer::new(&small(x, &[1])?, &small(x, &[1])?))?[0].clone())
        }),
    ]);
}
