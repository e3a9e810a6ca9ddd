//! The array ops that users of Thinc's `Ops` expect, on random shapes, against loops.

use sinew_autodiff::vjp;
use sinew_ops_core::{DType, Key, Ragged, Result, Tensor, sequence};
use sinew_testkit::{Dice, assert_close, device, noise, tensor, values};

/// Matrices of at least two rows, whose elements reach far enough to overflow a careless `exp`.
fn matrices() -> impl Iterator<Item = (Tensor, [usize; 2])> {
    let mut dice = Dice(3);
    (0..10).map(move |_| {
        let shape = [2 + dice.below(9), 1 + dice.below(40)];
        (dice.tensor(&shape, DType::F32).mul(dice.pick(&[1, 50])).unwrap(), shape)
    })
}

fn rows(x: &Tensor) -> Vec<Vec<f64>> {
    values(x).chunks(x.shape()[x.rank() - 1]).map(<[f64]>::to_vec).collect()
}

fn dot(a: &[f64], b: &[f64]) -> f64 {
    a.iter().zip(b).map(|(a, b)| a * b).sum()
}

fn largest(row: &[f64]) -> f64 {
    row.iter().copied().fold(f64::NEG_INFINITY, f64::max)
}

#[test]
fn an_id_hashes_to_four_distinct_words_even_if_it_is_zero() -> Result<()> {
    let words = tensor([0u64; 5]).hash(0)?;
    assert_eq!((words.shape(), words.dtype()), (&[5, 4][..], DType::U32));
    for row in rows(&words) {
        assert!((0..4).all(|at| row[at] != 0.0 && !row[..at].contains(&row[at])), "{row:?}");
    }
    Ok(())
}

#[test]
fn a_window_of_two_spreads_rows_and_collects_their_gradients() -> Result<()> {
    let windows = tensor([[1.0f32], [2.0], [3.0], [4.0]]).seq2col(2)?;
    assert_close(&windows, &tensor([[0, 0, 1, 2, 3], [0, 1, 2, 3, 4], [1, 2, 3, 4, 0], [2, 3, 4, 0, 0]]), 0.0);
    let gradient = Tensor::arange(0, 20, 1, DType::F32, device())?.reshape([4, 5])?;
    let collected = tensor([[2 + 6 + 10], [3 + 7 + 11 + 15], [4 + 8 + 12 + 16], [9 + 13 + 17]]);
    assert_close(&gradient.backprop_seq2col(2)?, &collected, 0.0);
    Ok(())
}

#[test]
fn dropout_and_its_gradient_drop_the_same_cells_and_scale_the_rest() -> Result<()> {
    let key = Key::new(4, device())?;
    for (x, shape) in matrices() {
        let mask = key.dropout_mask(shape, 0.25, DType::F32)?.expect("the rate isn't 0");
        let factors = (mask.gt(0)?.cast(DType::F64)? / 0.75)?;
        let (y, pullback) = vjp(|x: &Tensor| x.dropout(0.25, &key), &x)?;
        assert_close(&mask, &factors, 1e-7);
        assert_close(&y, &(x.cast(DType::F64)? * &factors)?, 1e-6);
        assert_close(&pullback.call(&y.ones_like()?)?, &factors, 1e-7);
    }
    Ok(())
}

#[test]
fn a_softmax_sums_to_one_for_each_row_or_sequence() -> Result<()> {
    for (x, [height, width]) in matrices() {
        let (y, mut in_place) = (x.softmax(-1)?, x.mul(1)?);
        in_place.softmax_in_place(-1)?;
        assert_close(&y.sum(1)?, &tensor(1).broadcast_to([height])?, 5e-6);
        assert_close(&in_place, &y, 1e-6);
        let halves = Ragged::new(x, [height / 2, height.div_ceil(2)])?.softmax_sequences()?;
        assert_close(&halves.reduce_sum()?, &tensor(1).broadcast_to([2, width])?, 5e-6);
    }
    Ok(())
}

#[test]
fn products_and_norms_are_sums_of_products() -> Result<()> {
    for (x, [height, width]) in matrices() {
        let weight = noise(&[3, width]).mul(0.02)?;
        let (by_row, by_output) = (rows(&x), rows(&weight));
        let products = by_row.iter().flat_map(|row| by_output.iter().map(|output| dot(row, output)));
        let want = Tensor::from_vec(products.collect(), [height, 3], device())?;
        let (x_t, weight_t) = (x.t()?.contiguous()?, weight.t()?.contiguous()?);
        for got in [
            x.gemm(&weight, false, true)?,
            x_t.gemm(&weight_t, true, false)?,
            x.batch_dot(&weight)?,
            x_t.batch_outer(&weight_t)?,
        ] {
            assert_close(&got, &want, 1e-4);
        }
        let last = x.at(0, -1)?;
        assert_close(&weight.dot(&last)?, &want.at(0, -1)?, 1e-4);
        assert_close(&last.norm()?, &tensor(dot(&by_row[height - 1], &by_row[height - 1]).sqrt()), 1e-5);
    }
    Ok(())
}

#[test]
fn argmax_points_at_the_maximum_and_take_which_fetches_it() -> Result<()> {
    for (x, [height, width]) in matrices() {
        for x in [x, noise(&[height, width, 3])] {
            let (which, all) = (x.argmax(-1)?, rows(&x));
            let maxima: Vec<_> = all.iter().map(|row| largest(row)).collect();
            assert!(all.iter().zip(values(&which)).map(|(row, at)| row[at as usize]).eq(maxima.iter().copied()));
            assert_eq!(values(&x.take_which(&which)?), maxima);
        }
    }
    Ok(())
}

#[test]
fn clip_low_at_zero_keeps_what_is_positive() -> Result<()> {
    for (x, _) in matrices() {
        assert_eq!(values(&x.clip_low(0.0)?), values(&x).iter().map(|x| x.max(0.0)).collect::<Vec<_>>());
    }
    Ok(())
}

#[test]
fn vectors_flatten_to_a_vector_and_come_back() -> Result<()> {
    for (x, [height, width]) in matrices() {
        let flat = sequence::flatten(&x.unstack(0)?, 0)?;
        assert_eq!(flat.shape(), [height * width]);
        assert_close(&Tensor::stack(&sequence::unflatten(&flat, vec![width; height], 0)?, 0)?, &x, 0.0);
    }
    Ok(())
}
