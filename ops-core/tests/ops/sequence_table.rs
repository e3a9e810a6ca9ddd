//! The sequence ops under every transform.

use sinew_autodiff::{grad, jit, vmap};
use sinew_ops_core::sequence::{self, GateOrder, LstmWeights, SparseIndexing};
use sinew_ops_core::{Lengths, Padded, Ragged, Result, Tensor};
use sinew_testkit::{Check, assert_error, integers, noise, tensor, values};

const GAPS: [usize; 4] = [2, 0, 3, 1];
const FILLED: [usize; 3] = [2, 3, 1];

fn gaps(x: &Tensor) -> Result<Ragged> {
    Ragged::new(x.clone(), GAPS)
}

fn filled(x: &Tensor) -> Result<Ragged> {
    Ragged::new(x.clone(), FILLED)
}

#[test]
fn ops_on_rows() {
    type Op = fn(&Tensor) -> Result<Tensor>;
    let cases: [(&str, Op); 15] = [
        ("seq2col", |x| x.seq2col(1)),
        ("ragged seq2col", |x| Ok(gaps(x)?.seq2col(2)?.into_parts().0)),
        ("backprop_seq2col", |x| Ok(gaps(x)?.backprop_seq2col(1)?.into_parts().0)),
        ("reduce_sum", |x| gaps(x)?.reduce_sum()),
        ("reduce_mean", |x| gaps(x)?.reduce_mean()),
        ("reduce_max", |x| Ok(filled(x)?.reduce_max()?.0)),
        ("reduce_first", |x| filled(x)?.reduce_first()),
        ("reduce_last", |x| filled(x)?.reduce_last()),
        ("softmax_sequences", |x| Ok(gaps(x)?.softmax_sequences()?.into_parts().0)),
        ("reverse", |x| Ok(gaps(x)?.reverse()?.into_parts().0)),
        ("maxout", |x| Ok(x.maxout()?.0)),
        ("norm", Tensor::norm),
        ("flatten", |x| sequence::flatten(&gaps(x)?.to_list()?, 1)),
        ("pad", |x| sequence::pad(&gaps(x)?.to_list()?, 2)),
        ("padded and back", |x| Ok(gaps(x)?.to_padded()?.to_ragged()?.into_parts().0)),
    ];
    for (name, op) in cases {
        Check::new(name, [noise(&[6, 3])], |[x]| op(x)).run();
    }
}

#[test]
fn products_and_backward_ops() {
    type Op = fn(&Tensor, &Tensor) -> Result<Tensor>;
    fn spread(dy: &Tensor, op: fn(&Tensor, &Lengths) -> Result<Ragged>) -> Result<Tensor> {
        Ok(op(&dy.narrow(0, 0, 3)?, &Lengths::new(FILLED)?)?.into_parts().0)
    }
    let cases: [(&str, Op); 14] = [
        ("gemm", |x, y| x.gemm(y, true, false)),
        ("batch_dot", Tensor::batch_dot),
        ("batch_outer", Tensor::batch_outer),
        ("dot", |x, y| x.dot(&y.at(0, 0)?)),
        ("take_which", |x, y| x.take_which(&y.argmax(1)?)),
        ("backprop_maxout", |x, y| x.at(1, 0)?.backprop_maxout(&y.argmax(1)?, 3)),
        ("backprop_softmax", |x, y| x.backprop_softmax(y, -1)),
        ("backprop_softmax_sequences", |x, y| Ok(gaps(x)?.backprop_softmax_sequences(&gaps(y)?)?.into_parts().0)),
        ("backprop_reduce_sum", |x, _| spread(x, Tensor::backprop_reduce_sum)),
        ("backprop_reduce_mean", |x, _| spread(x, Tensor::backprop_reduce_mean)),
        ("backprop_reduce_first and last", |x, y| {
            spread(x, Tensor::backprop_reduce_first)? + spread(y, Tensor::backprop_reduce_last)
        }),
        ("backprop_reduce_max", |x, y| {
            let which = filled(y)?.reduce_max()?.1;
            Ok(x.narrow(0, 0, 3)?.backprop_reduce_max(&which, &Lengths::new(FILLED)?)?.into_parts().0)
        }),
        ("unflatten", |x, _| Tensor::concat(&sequence::unflatten(x, [2, 0, 1], 1)?, 0)),
        ("unpad", |x, _| Tensor::concat(&sequence::unpad(&x.reshape([2, 3, 3])?, [1, 3])?, 0)),
    ];
    for (name, op) in cases {
        Check::new(name, [noise(&[6, 3]), noise(&[6, 3])], |[x, y]| op(x, y)).derivatives_to_order(1).run();
    }
}

#[test]
fn ops_on_ids() {
    Check::new("hash", [integers(99, &[5])], |[ids]| ids.hash(7)).run();
    Check::new("ngrams", [integers(99, &[5])], |[ids]| ids.ngrams(2)).run();
    Check::new("gather_add", [noise(&[4, 3]), integers(4, &[5, 2])], |[table, ids]| table.gather_add(ids)).run();
    Check::new("hash_embed", [noise(&[7, 2]), integers(99, &[5])], |[table, ids]| table.hash_embed(ids, 1))
        .matches(|[table, ids]| table.take(&ids.hash(1)?.remainder(7)?, 0)?.sum(1))
        .run();
    for indexing in [SparseIndexing::V1, SparseIndexing::V2] {
        let inputs = [integers(99, &[7]), noise(&[7]), noise(&[8]), noise(&[2])];
        Check::new("sparse_linear", inputs, |[keys, values, weight, bias]| {
            sequence::sparse_linear(keys, values, &Lengths::new(GAPS)?, weight, bias, indexing)
        })
        .run();
    }
}

#[test]
fn dense_maxout() {
    for window in [0, 1] {
        let inputs = [noise(&[6, 2]), noise(&[2, 3, 2 * (2 * window + 1)]), noise(&[2, 3])];
        Check::new("window_maxout", inputs, |[x, weight, bias]| gaps(x)?.window_maxout(window, weight, bias))
            .matches(|[x, weight, bias]| {
                let products = gaps(x)?.seq2col(window)?.data().linear(&weight.flatten(0, 1)?, None)?;
                (products.reshape([6, 2, 3])? + bias)?.max(-1)
            })
            .run();
    }
}

#[test]
fn lstm() {
    let inputs = [noise(&[6, 3]), noise(&[8, 3]), noise(&[8, 2]), noise(&[8]), noise(&[2]), noise(&[2])];
    let weights = |[_, input, recurrent, bias, hidden, cell]: [&Tensor; 6]| {
        LstmWeights::new(input, recurrent, bias).map(|weights| weights.with_initial_state(hidden, cell))
    };
    Check::new("lstm", inputs, |all| gaps(all[0])?.lstm(&[weights(all)?, weights(all)?], GateOrder::Thinc))
        .matches(|all| {
            let (x, one_way) = (gaps(all[0])?, [weights(all)?]);
            let back = x.reverse()?.lstm(&one_way, GateOrder::Thinc)?.reverse()?;
            Tensor::concat(&[x.lstm(&one_way, GateOrder::Thinc)?.data(), back.data()], 1)
        })
        .run();
}

#[test]
fn batches_pass_through_transforms_with_their_lengths() -> Result<()> {
    let x = tensor([1.0f32, 2.0, 4.0]);
    let (first, second) = (Ragged::new(x.clone(), [1, 2])?, Ragged::new(x.clone(), [2, 1])?);
    let sums = jit(Ragged::reduce_sum);
    assert_eq!([values(&sums(&first)?), values(&sums(&second)?)], [[1.0, 6.0], [3.0, 4.0]]);

    let slope = grad(|x: &Ragged| x.reduce_mean()?.sum(..))(&first)?;
    assert_eq!((values(slope.data()), &slope.lengths()[..]), (vec![1.0, 0.5, 0.5], &[1, 2][..]));

    let (data, unpad) = (tensor([[1.0f32, 2.0]]), jit(Padded::to_list));
    for (indices, expected) in [([0, 1], 1.0), ([1, 0], 2.0)] {
        assert_eq!(values(&unpad(&Padded::new(data.clone(), [1, 1], indices)?)?[0]), [expected]);
    }

    // The stacked data no longer has the rows that the lengths describe.
    let stacked = vmap(|x: &Tensor| Ragged::new(x.clone(), [1, 2]))(&Tensor::stack(&[&x, &x], 0)?)?;
    assert_error(stacked.reduce_first(), "add up to the 2 rows");
    assert_eq!(values(&vmap(Ragged::reduce_last)(&stacked)?), [1.0, 4.0, 1.0, 4.0]);
    Ok(())
}
