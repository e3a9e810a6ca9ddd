use sinew_ops_core::{DType, Keep, Result, Tensor};
use sinew_testkit::property::{ANY, Array, Draw, FLOATS, hold, wrapped};

use super::elementwise::in_place;
use super::views::along;
use super::{first_largest, largest, log_softmax, softmax};

/// Calls a reduction with each way to name its axes.
macro_rules! reduction {
    ($x:ident.$op:ident($($more:expr)?)) => {
        &|$x, axes, keep| match (axes, keep) {
            (Some(axes), false) => $x.$op(axes $(, $more)?),
            (Some(axes), true) => $x.$op(Keep(axes) $(, $more)?),
            (None, false) => $x.$op(.. $(, $more)?),
            (None, true) => $x.$op(Keep(..) $(, $more)?),
        }
    };
}

type Reduction<'a> = &'a dyn Fn(&Tensor, Option<&[isize]>, bool) -> Result<Tensor>;

/// `gives` is the dtype of the result. `picks` says that there must be something to pick from.
fn reduce(
    d: &mut Draw,
    op: Reduction<'_>,
    picks: bool,
    gives: fn(DType) -> DType,
    naive: &dyn Fn(&[f64], DType) -> f64,
) {
    let (x, keep, all) = (d.any_array(0..=5, ANY), d.flag(), d.below(5) == 0);
    let rank = x.rank() as isize;
    let mut axes: Vec<_> =
        d.order(x.rank()).into_iter().map(|axis| axis as isize - rank * d.below(2) as isize).collect();
    if !all {
        axes.truncate(1 + d.below(x.rank() + 1));
    }
    let reduced: Vec<_> = axes.iter().map(|&axis| x.axis(axis)).collect();
    d.refused_if(picks && reduced.iter().any(|&axis| x.shape[axis] == 0));
    if !all && d.spoil() {
        axes.push(d.axis(x.rank()));
    }
    let axes = d.note(axes);
    d.check(
        [&x],
        |[x]| op(x, (!all).then_some(&axes), keep),
        || {
            let axes: Vec<_> = axes.iter().map(|&axis| x.axis(axis)).collect();
            let y = x.reduce(&axes, |line| naive(line, gives(x.dtype))).typed(gives(x.dtype));
            let kept = (0..x.rank()).filter(|axis| keep || !axes.contains(axis));
            y.reshape(&kept.map(|axis| y.shape[axis]).collect::<Vec<_>>())
        },
    );
}

fn summed_in(dtype: DType) -> DType {
    match dtype {
        DType::U8 | DType::U32 | DType::U64 => DType::U64,
        _ if dtype.is_float() => dtype,
        _ => DType::I64,
    }
}

fn as_float(dtype: DType) -> DType {
    if dtype.is_float() { dtype } else { DType::F64 }
}

pub(super) fn sum(line: &[f64], dtype: DType) -> f64 {
    if dtype.is_float() { line.iter().sum() } else { wrapped(line.iter().map(|&x| x as i128).sum(), dtype) }
}

pub(super) fn mean(line: &[f64]) -> f64 {
    line.iter().sum::<f64>() / line.len() as f64
}

pub(super) fn variance(line: &[f64], correction: usize) -> f64 {
    let mean = mean(line);
    line.iter().map(|x| (x - mean).powi(2)).sum::<f64>() / line.len().saturating_sub(correction) as f64
}

fn negated(line: &[f64]) -> Vec<f64> {
    line.iter().map(|x| -x).collect()
}

#[test]
fn reductions() {
    hold(
        40,
        &[
            ("sum", |d| reduce(d, reduction!(x.sum()), false, summed_in, &sum)),
            ("mean", |d| {
                // The ends of the integers would cancel.
                d.finite();
                reduce(d, reduction!(x.mean()), false, as_float, &|line, _| mean(line))
            }),
            ("variance", |d| {
                let correction = d.count(&[0, 1, 2]);
                reduce(d, reduction!(x.variance(correction)), false, as_float, &|line, _| variance(line, correction))
            }),
            ("mean_square", |d| {
                let naive = |line: &[f64], _| mean(&line.iter().map(|x| x * x).collect::<Vec<_>>());
                reduce(d, reduction!(x.mean_square()), false, as_float, &naive)
            }),
            ("max", |d| reduce(d, reduction!(x.max()), true, |same| same, &|line, _| largest(line))),
            ("min", |d| reduce(d, reduction!(x.min()), true, |same| same, &|line, _| -largest(&negated(line)))),
            ("argmax", |d| {
                reduce(d, reduction!(x.argmax()), true, |_| DType::I64, &|line, _| first_largest(line) as f64)
            }),
            ("argmin", |d| {
                reduce(d, reduction!(x.argmin()), true, |_| DType::I64, &|line, _| first_largest(&negated(line)) as f64)
            }),
            ("any", |d| {
                reduce(d, reduction!(x.any()), false, |_| DType::Bool, &|line, _| line.iter().any(|&x| x != 0.0).into())
            }),
            ("all", |d| {
                reduce(d, reduction!(x.all()), false, |_| DType::Bool, &|line, _| (!line.contains(&0.0)).into())
            }),
            ("sum_to", |d| {
                let x = d.any_array(0..=5, FLOATS);
                let shape = d.narrower(&x.shape);
                let shape = d.counts(&shape);
                let naive = || {
                    let padded = [vec![1; x.rank() - shape.len()], shape.clone()].concat();
                    let axes: Vec<_> = (0..x.rank()).filter(|&axis| padded[axis] != x.shape[axis]).collect();
                    let dtype = if shape == x.shape { x.dtype } else { summed_in(x.dtype) };
                    x.reduce(&axes, |line| sum(line, dtype)).reshape(&shape).typed(dtype)
                };
                d.check([&x], |[x]| x.sum_to(&shape), naive);
            }),
            ("norm", |d| {
                let x = d.any_array(0..=5, FLOATS);
                d.check(
                    [&x],
                    |[x]| x.norm(),
                    || Array::new(&[], x.dtype, vec![x.data.iter().map(|x| x * x).sum::<f64>().sqrt()]),
                );
            }),
        ],
    );
}

fn each_line(x: &Array, axis: isize, function: impl Fn(&[f64]) -> Vec<f64>) -> Array {
    x.lines(x.axis(axis), x.shape[x.axis(axis)], function)
}

/// NaN counts as the largest, and equal elements keep their order.
fn ranking(line: &[f64], falling: bool) -> Vec<usize> {
    let rising = |a: f64, b: f64| a.partial_cmp(&b).unwrap_or_else(|| a.is_nan().cmp(&b.is_nan()));
    let mut order: Vec<_> = (0..line.len()).collect();
    order.sort_by(|&a, &b| if falling { rising(line[b], line[a]) } else { rising(line[a], line[b]) });
    order
}

fn ranked(x: &Array, axis: isize, count: Option<usize>) -> Vec<Array> {
    let (axis, falling) = (x.axis(axis), count.is_some());
    let count = count.unwrap_or(x.shape[axis]);
    let values = x.lines(axis, count, |line| ranking(line, falling)[..count].iter().map(|&at| line[at]).collect());
    let positions = x.lines(axis, count, |line| ranking(line, falling)[..count].iter().map(|&at| at as f64).collect());
    vec![values, positions.typed(DType::I64)]
}

#[test]
fn ops_along_one_axis() {
    hold(
        40,
        &[
            ("cumsum", |d| {
                let (x, axis, _) = along(d, ANY);
                let dtype = summed_in(x.dtype);
                let running = |line: &[f64]| {
                    let (mut float, mut whole) = (0.0, 0i128);
                    let add = |&x: &f64| {
                        (float, whole) = (float + x, whole.wrapping_add(x as i128));
                        if dtype.is_float() { float } else { wrapped(whole, dtype) }
                    };
                    line.iter().map(add).collect()
                };
                d.check([&x], |[x]| x.cumsum(axis), || each_line(&x, axis, running).typed(dtype));
            }),
            ("softmax", |d| {
                let (x, axis, _) = along(d, FLOATS);
                d.check([&x], |[x]| x.softmax(axis), || each_line(&x, axis, softmax));
            }),
            ("log_softmax", |d| {
                let (x, axis, _) = along(d, FLOATS);
                d.check([&x], |[x]| x.log_softmax(axis), || each_line(&x, axis, log_softmax));
            }),
            ("softmax_in_place", |d| {
                let (x, axis, _) = along(d, FLOATS);
                in_place(d, &x, &|x| x.softmax_in_place(axis), &|| each_line(&x, axis, softmax));
            }),
            ("backprop_softmax", |d| {
                let (y, axis, _) = along(d, FLOATS);
                let dy = d.array(&y.shape, y.dtype);
                let naive = || {
                    let totals =
                        Array::zip(&[&dy, &y], |x| x[0] * x[1]).reduce(&[y.axis(axis)], |line| line.iter().sum());
                    Array::zip(&[&dy, &y, &totals], |x| (x[0] - x[2]) * x[1])
                };
                d.check([&dy, &y], |[dy, y]| dy.backprop_softmax(y, axis), naive);
            }),
            ("sort and argsort", |d| {
                let (x, axis, _) = along(d, ANY);
                d.check_all(&[&x], &|x| Ok(vec![x[0].sort(axis)?, x[0].argsort(axis)?]), &|| ranked(&x, axis, None));
            }),
            ("top_k", |d| {
                let (x, axis, most) = along(d, ANY);
                let k = d.count(&[most.min(1), most / 2, most]);
                d.check_all(&[&x], &|x| Ok(<[_; 2]>::from(x[0].top_k(k, axis)?).into()), &|| ranked(&x, axis, Some(k)));
            }),
            ("layer_norm", |d| {
                let (shape, dtype, eps) = (d.shape(1..=5), d.pick(FLOATS), d.number(&[1e-2, 0.5]));
                let tail = &shape[d.below(shape.len())..];
                let [x, weight, bias] = [&shape, tail, tail].map(|shape| d.array(shape, dtype));
                let (tail, scaled, shifted) = (d.counts(tail), d.flag(), d.flag());
                let naive = || {
                    assert!(x.shape.ends_with(&tail));
                    let axes: Vec<_> = (x.rank() - tail.len()..x.rank()).collect();
                    let (mean, variance) = (x.reduce(&axes, mean), x.reduce(&axes, |line| variance(line, 0)));
                    let y = Array::zip(&[&x, &mean, &variance], |x| (x[0] - x[1]) / (x[2] + eps).sqrt());
                    let y = if scaled { Array::zip(&[&y, &weight], |x| x[0] * x[1]) } else { y };
                    if shifted { Array::zip(&[&y, &bias], |x| x[0] + x[1]) } else { y }
                };
                d.check(
                    [&x, &weight, &bias],
                    |[x, w, b]| x.layer_norm(&tail, scaled.then_some(w), shifted.then_some(b), eps),
                    naive,
                );
            }),
        ],
    );
}
