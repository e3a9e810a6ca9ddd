use sinew_ops_core::sequence::{flatten, pad, unflatten, unpad};
use sinew_ops_core::{DType, Lengths, Padded, Ragged, Result, Tensor};
use sinew_testkit::device;
use sinew_testkit::property::{ANY, Array, Draw, FLOATS, INTEGERS, NUMBERS, hold, with};

use super::indexing::scatter;
use super::reductions::{mean, sum};
use super::views::parts;
use super::{first_largest, largest, softmax};

fn batch(d: &mut Draw, dtypes: &[DType]) -> (Array, Vec<usize>) {
    let x = d.any_array(1..=4, dtypes);
    let lengths = d.lengths(x.shape.first().map_or(0, |&rows| rows));
    (x, lengths)
}

pub(super) fn ragged(x: &Tensor, lengths: &[usize]) -> Result<Ragged> {
    Ragged::new(x.clone(), lengths)
}

/// Replaces each column of each sequence.
fn each_sequence(x: &Array, lengths: &[usize], rows: usize, function: impl Fn(&[f64]) -> Vec<f64>) -> Array {
    assert_eq!(lengths.iter().sum::<usize>(), x.shape[0], "the op took lengths that don't add up");
    x.lines(0, rows, |column| {
        let mut rest = column;
        lengths.iter().flat_map(|&length| function(rest.split_off(..length).unwrap())).collect()
    })
}

/// `picks` says that no sequence may be empty.
fn pooled(
    d: &mut Draw,
    dtypes: &[DType],
    picks: bool,
    op: fn(&Ragged) -> Result<Tensor>,
    naive: fn(&[f64], DType) -> f64,
) {
    let (x, lengths) = batch(d, dtypes);
    d.refused_if(picks && lengths.contains(&0));
    let naive = || each_sequence(&x, &lengths, lengths.len(), |column| vec![naive(column, x.dtype)]);
    d.check([&x], |[x]| op(&ragged(x, &lengths)?), naive);
}

/// `naive` gives a row of a sequence of some length, from the sequence's gradient.
fn unpooled(
    d: &mut Draw,
    picks: bool,
    op: fn(&Tensor, &Lengths) -> Result<Ragged>,
    naive: fn(f64, usize, usize) -> f64,
) {
    let (shape, dtype) = (d.shape(1..=4), d.pick(FLOATS));
    let lengths = d.lengths(shape[0]);
    let dy = d.array(&with(&shape, 0, lengths.len()), dtype);
    d.refused_if(picks && lengths.contains(&0));
    let spread = |column: &[f64]| {
        assert_eq!(column.len(), lengths.len());
        column
            .iter()
            .zip(&lengths)
            .flat_map(|(&dy, &length)| (0..length).map(move |row| naive(dy, row, length)))
            .collect()
    };
    d.check(
        [&dy],
        |[dy]| Ok(op(dy, &Lengths::new(&lengths)?)?.into_parts().0),
        || dy.lines(0, lengths.iter().sum(), spread),
    );
}

#[test]
fn pooling_and_its_gradients() {
    hold(
        30,
        &[
            ("reduce_sum", |d| pooled(d, NUMBERS, false, |x| x.reduce_sum(), sum)),
            ("reduce_mean", |d| {
                pooled(d, FLOATS, false, |x| x.reduce_mean(), |x, _| if x.is_empty() { 0.0 } else { mean(x) })
            }),
            ("reduce_first", |d| pooled(d, ANY, true, |x| x.reduce_first(), |x, _| x[0])),
            ("reduce_last", |d| pooled(d, ANY, true, |x| x.reduce_last(), |x, _| x[x.len() - 1])),
            ("reduce_max", |d| {
                let (x, lengths) = batch(d, ANY);
                d.refused_if(lengths.contains(&0));
                let pool =
                    |pick: fn(&[f64]) -> f64| each_sequence(&x, &lengths, lengths.len(), |column| vec![pick(column)]);
                let naive = || vec![pool(largest), pool(|column| first_largest(column) as f64).typed(DType::I64)];
                d.check_all(&[&x], &|x| Ok(<[_; 2]>::from(ragged(&x[0], &lengths)?.reduce_max()?).into()), &naive);
            }),
            ("backprop_reduce_sum", |d| {
                unpooled(d, false, |dy, lengths| dy.backprop_reduce_sum(lengths), |dy, _, _| dy)
            }),
            ("backprop_reduce_mean", |d| {
                unpooled(d, false, |dy, lengths| dy.backprop_reduce_mean(lengths), |dy, _, n| dy / n as f64)
            }),
            ("backprop_reduce_first", |d| {
                unpooled(
                    d,
                    true,
                    |dy, lengths| dy.backprop_reduce_first(lengths),
                    |dy, row, _| if row == 0 { dy } else { 0.0 },
                )
            }),
            ("backprop_reduce_last", |d| {
                unpooled(
                    d,
                    true,
                    |dy, lengths| dy.backprop_reduce_last(lengths),
                    |dy, row, n| if row + 1 == n { dy } else { 0.0 },
                )
            }),
            ("backprop_reduce_max", |d| {
                let (shape, dtype) = (d.shape(1..=4), d.pick(FLOATS));
                let lengths = d.lengths(shape[0]);
                let (shape, shortest) = (with(&shape, 0, lengths.len()), lengths.iter().copied().min().unwrap_or(1));
                let (dy, which) = (d.array(&shape, dtype), d.positions(&shape, shortest));
                let spread = |(at, &length): (usize, &usize)| {
                    let zeros = Array::from_fn(&with(&dy.shape, 0, length), dy.dtype, |_| 0.0);
                    scatter(&zeros, &which.slices(0, [at]), &dy.slices(0, [at]), 0, false)
                };
                d.check(
                    [&dy, &which],
                    |[dy, which]| Ok(dy.backprop_reduce_max(which, &Lengths::new(&lengths)?)?.into_parts().0),
                    || {
                        Array::join(
                            &[dy.slices(0, [])]
                                .into_iter()
                                .chain(lengths.iter().enumerate().map(spread))
                                .collect::<Vec<_>>(),
                            0,
                        )
                    },
                );
            }),
            ("softmax_sequences", |d| {
                let (x, lengths) = batch(d, FLOATS);
                let naive = || each_sequence(&x, &lengths, x.shape[0], softmax);
                d.check([&x], |[x]| Ok(ragged(x, &lengths)?.softmax_sequences()?.into_parts().0), naive);
            }),
            ("backprop_softmax_sequences", |d| {
                d.finite();
                let (y, lengths) = batch(d, FLOATS);
                let dy = d.array(&y.shape, y.dtype);
                let naive = || {
                    let products = Array::zip(&[&dy, &y], |x| x[0] * x[1]);
                    let totals = each_sequence(&products, &lengths, y.shape[0], |x| vec![x.iter().sum(); x.len()]);
                    Array::zip(&[&dy, &y, &totals], |x| (x[0] - x[2]) * x[1])
                };
                let op =
                    |[dy, y]: &[Tensor; 2]| ragged(dy, &lengths)?.backprop_softmax_sequences(&ragged(y, &lengths)?);
                d.check([&dy, &y], |both| Ok(op(both)?.into_parts().0), naive);
            }),
        ],
    );
}

fn list(d: &mut Draw) -> Vec<Array> {
    let (shape, dtype) = (d.shape(1..=4), d.pick(ANY));
    let lengths = d.lengths(shape[0]);
    d.refused_if(lengths.is_empty());
    lengths.iter().map(|&length| d.array(&with(&shape, 0, length.min(shape[0])), dtype)).collect()
}

/// `[sequence, step, …]`, filled with zeros.
fn stacked(list: &[Array], steps: usize) -> Array {
    let filled = list.iter().map(|x| x.lines(0, steps, |column| [column, &vec![0.0; steps - column.len()]].concat()));
    Array::join(&filled.map(|x| x.reshape(&[&[1], &x.shape[..]].concat())).collect::<Vec<_>>(), 0)
}

#[test]
fn containers() {
    hold(
        30,
        &[
            ("reverse and to_list", |d| {
                let (x, lengths) = batch(d, ANY);
                let naive = || {
                    parts(&each_sequence(&x, &lengths, x.shape[0], |x| x.iter().rev().copied().collect()), 0, &lengths)
                };
                d.check_all(&[&x], &|x| ragged(&x[0], &lengths)?.reverse()?.to_list(), &naive);
            }),
            ("flatten and unflatten", |d| {
                let (list, gap) = (list(d), d.count(&[0, 1, 2]));
                let both = |list: &[Tensor]| {
                    let (flat, lengths) = (flatten(list, gap)?, Ragged::from_list(list)?.lengths().clone());
                    Ok([unflatten(&flat, lengths, gap)?, vec![flat]].concat())
                };
                let naive = || {
                    let zeros = |rows| Array::from_fn(&with(&list[0].shape, 0, rows), list[0].dtype, |_| 0.0);
                    let filled = list.iter().filter(|x| x.shape[0] > 0);
                    let mut all: Vec<_> = filled.flat_map(|x| [zeros(gap), x.clone()]).collect();
                    all.push(zeros(if all.is_empty() { 0 } else { gap }));
                    [list.clone(), vec![Array::join(&all, 0)]].concat()
                };
                d.check_all(&list.iter().collect::<Vec<_>>(), &both, &naive);
            }),
            ("unflatten", |d| {
                let ((x, lengths), gap) = (batch(d, ANY), d.count(&[0]));
                let naive = || match gap {
                    0 => parts(&x, 0, &lengths),
                    _ => {
                        let gap = |length: usize| if length == 0 { 0 } else { gap };
                        let sizes =
                            lengths.iter().flat_map(|&length| [gap(length), length]).chain([gap(lengths.iter().sum())]);
                        parts(&x, 0, &sizes.collect::<Vec<_>>()).into_iter().skip(1).step_by(2).collect()
                    }
                };
                d.check_all(&[&x], &|x| unflatten(&x[0], &lengths, gap), &naive);
            }),
            ("pad", |d| {
                let (list, round_to) = (list(d), d.count(&[1, 1, 4]));
                let steps = || list.iter().map(|x| x.shape[0]).max().unwrap().next_multiple_of(round_to);
                d.check_all(&list.iter().collect::<Vec<_>>(), &|list| Ok(vec![pad(list, round_to)?]), &|| {
                    vec![stacked(&list, steps())]
                });
            }),
            ("unpad", |d| {
                let ([steps, width], count, dtype) = (d.sizes(1), d.below(4), d.pick(ANY));
                let (x, lengths) =
                    (d.array(&[count, steps, width], dtype), (0..count).map(|_| d.count(&[0, steps / 2, steps])));
                let lengths: Vec<_> = lengths.collect();
                let naive = || {
                    lengths
                        .iter()
                        .enumerate()
                        .map(|(at, &length)| x.slices(0, [at]).without(0).slices(0, 0..length))
                        .collect()
                };
                d.check_all(&[&x], &|x| unpad(&x[0], &lengths), &naive);
            }),
            ("to_padded and back", |d| {
                let (list, by_ragged) = (list(d), d.flag());
                let both = |list: &[Tensor]| {
                    let padded =
                        if by_ragged { Ragged::from_list(list)?.to_padded() } else { Padded::from_list(list) }?;
                    Ok([padded.to_list()?, vec![padded.data().clone()]].concat())
                };
                let naive = || {
                    let mut slots = list.clone();
                    slots.sort_by_key(|x| x.shape[0]);
                    slots.reverse();
                    let padded = stacked(&slots, slots[0].shape[0]);
                    [
                        list.clone(),
                        vec![padded.permute(&[1, 0].into_iter().chain(2..padded.rank()).collect::<Vec<_>>())],
                    ]
                    .concat()
                };
                d.check_all(&list.iter().collect::<Vec<_>>(), &both, &naive);
            }),
            ("Padded::new", |d| {
                let ([steps, width], count, dtype) = (d.sizes(1), 1 + d.below(4), d.pick(ANY));
                let (x, indices) = (d.array(&[steps, count, width], dtype), d.order(count));
                let (lengths, indices) = (d.counts(&[steps, steps / 2, steps / 2, 0][..count]), d.counts(&indices));
                let sequence = |index| {
                    let slot = indices.iter().position(|&at| at == index).unwrap();
                    x.slices(1, [slot]).without(1).slices(0, 0..lengths[slot])
                };
                d.check(
                    [&x],
                    |[x]| {
                        Ok(Padded::new(x.clone(), &lengths, &indices)?
                            .with_data(x.clone())?
                            .to_ragged()?
                            .into_parts()
                            .0)
                    },
                    || Array::join(&(0..count).map(sequence).collect::<Vec<_>>(), 0),
                );
            }),
            ("lengths from a tensor and back", |d| {
                let (shape, dtype) = (d.shape(1..=1), d.pick(INTEGERS));
                let mut lengths = d.array_of(&shape, dtype, |dice, _| dice.below(9) as f64);
                d.spoil_one(&mut lengths, &[-1.0, f64::MAX, 2f64.powi(32)]);
                let result = Lengths::from_tensor(&d.view(&lengths)).and_then(|lengths| lengths.to_tensor(device()));
                d.expect(result, || lengths.clone().typed(DType::I64));
            }),
        ],
    );
}
