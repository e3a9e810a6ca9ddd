//! Random shapes, strides, dtypes and arguments: every loss gives what a plain loop gives, or an error.

use sinew_losses::*;
use sinew_testkit::property::{Array, Draw, FLOATS, assert_all_called, assert_too_large, hold, with};

const REDUCTIONS: &[Reduction] = &[Reduction::Mean, Reduction::Sum, Reduction::None, Reduction::None];

#[test]
fn no_loss_is_forgotten() {
    assert_all_called(env!("CARGO_MANIFEST_DIR"), &["src"], "tests/losses/any_input.rs", &[]);
}

fn probabilities(d: &mut Draw, shape: &[usize], dtype: DType) -> Array {
    let mut all = d.array_of(shape, dtype, |dice, _| dice.below(65) as f64 / 64.0);
    d.spoil_one(&mut all, &[-0.5, 1.5, f64::INFINITY, f64::NAN]);
    all
}

fn probability(x: f64) -> f64 {
    assert!(x.is_nan() || (0.0..=1.0).contains(&x), "the loss took {x} for a probability");
    x
}

fn softplus(x: f64) -> f64 {
    (x + x.abs()) / 2.0 + (-x.abs()).exp().ln_1p()
}

/// The mean is over `count` losses.
fn reduced(losses: Array, reduction: Reduction, count: usize) -> Array {
    let sum: f64 = losses.data.iter().sum();
    match reduction {
        Reduction::None => losses,
        Reduction::Sum => Array::new(&[], losses.dtype, vec![sum]),
        _ => Array::new(&[], losses.dtype, vec![sum / count as f64]),
    }
}

type Inputs = fn(&mut Draw, &[usize], DType) -> Array;
type Loss<'a> = &'a dyn Fn(&Tensor, &Tensor, Reduction) -> Result<Tensor>;

/// A loss of each element alone. `draws` makes the predictions and the labels.
fn each(d: &mut Draw, draws: [Inputs; 2], loss: Loss<'_>, naive: &dyn Fn(f64, f64) -> f64) {
    let (shape, dtype, reduction) = (d.shape(0..=5), d.pick(FLOATS), d.pick(REDUCTIONS));
    let label_dtype = d.pick(&[dtype, dtype, dtype, dtype.computed_in(), DType::U8, DType::Bool]);
    let (pred, label) = (draws[0](d, &shape, dtype), draws[1](d, &shape, label_dtype));
    let naive = || {
        assert_eq!(pred.shape, label.shape);
        reduced(Array::zip(&[&pred, &label], |x| naive(x[0], x[1])), reduction, pred.data.len())
    };
    d.check([&pred, &label], |[pred, label]| loss(pred, label, reduction), naive);
}

fn entropy_of_logit(x: f64, label: f64) -> f64 {
    probability(label) * softplus(-x) + (1.0 - label) * softplus(x)
}

#[test]
fn losses_of_each_element() {
    hold(
        30,
        &[
            ("mse_loss", |d| each(d, [Draw::array; 2], &|x, y, how| mse_loss(x, y, how), &|x, y| (x - y).powi(2))),
            ("l1_loss", |d| each(d, [Draw::array; 2], &|x, y, how| l1_loss(x, y, how), &|x, y| (x - y).abs())),
            ("smooth_l1_loss", |d| {
                let beta = d.number(&[0.0, 0.5, 1.0]);
                let naive = |distance: f64| {
                    if distance < beta { distance.powi(2) / (2.0 * beta) } else { distance - beta / 2.0 }
                };
                each(d, [Draw::array; 2], &|x, y, how| smooth_l1_loss(x, y, beta, how), &|x, y| naive((x - y).abs()));
            }),
            ("binary_cross_entropy", |d| {
                let log = |p: f64| probability(p).ln().clamp(-100.0, 0.0);
                let naive = |p, label| -probability(label) * log(p) - (1.0 - label) * log(1.0 - p);
                each(d, [probabilities; 2], &|x, y, how| binary_cross_entropy(x, y, how), &naive);
            }),
            ("binary_cross_entropy_with_logits", |d| {
                // Infinite logits have rules and tests of their own.
                d.finite();
                each(
                    d,
                    [Draw::array, probabilities],
                    &|x, y, how| binary_cross_entropy_with_logits(x, y, how),
                    &entropy_of_logit,
                );
            }),
            ("sigmoid_focal_loss", |d| {
                d.finite();
                let (alpha, gamma) = (d.flag().then(|| d.number(&[0.25, 1.0])), d.number(&[0.0, 0.5, 2.0]));
                let naive = |x: f64, label: f64| {
                    let p = 1.0 / (1.0 + (-x).exp());
                    let weight = alpha.map_or(1.0, |alpha| alpha * label + (1.0 - alpha) * (1.0 - label));
                    weight * (1.0 - p * label - (1.0 - p) * (1.0 - label)).powf(gamma) * entropy_of_logit(x, label)
                };
                each(d, [Draw::array, probabilities], &|x, y, how| sigmoid_focal_loss(x, y, alpha, gamma, how), &naive);
            }),
        ],
    );
}

fn entropy(d: &mut Draw, of_ids: bool) {
    d.finite();
    let (shape, dtype, reduction) = (d.shape(2..=5), d.pick(FLOATS), d.pick(REDUCTIONS));
    let (with_logits, smoothing) = (d.below(4) > 0, d.number(&[0.0, 0.0, 0.25, 1.0]));
    let ignored = (of_ids && d.flag() || d.spoil()).then(|| d.pick(&[0, 1, -1]));
    let pred = if with_logits { d.array(&shape, dtype) } else { probabilities(d, &shape, dtype) };
    let positions = [&shape[..1], &shape[2..]].concat();
    let label = if of_ids { d.positions(&positions, shape[1]) } else { probabilities(d, &shape, dtype) };
    d.refused_if(shape[1] == 0);
    let options = CrossEntropy::new().with_logits(with_logits).label_smoothing(smoothing).ignore_index(ignored);
    let plain = d.note(&options) == &CrossEntropy::default();
    let moved = |x: &Tensor| if x.dtype().is_float() { x.move_axis(1, -1) } else { Ok(x.clone()) };
    let classes_last = d.flag();
    let naive = || {
        let classes = pred.shape[1];
        let log_sums = pred.reduce(&[1], |line| line.iter().map(|x| x.exp()).sum::<f64>().ln());
        let logs = if with_logits {
            Array::zip(&[&pred, &log_sums], |x| x[0] - x[1])
        } else {
            pred.map(|p| probability(p).ln())
        };
        let mut counted = 0;
        let loss = |at: &[usize]| {
            let id = label.dtype.is_integer().then(|| label.at(&[&at[..1], &at[2..]].concat()));
            if id.is_some() && id == ignored.map(|id| id as f64) {
                return 0.0;
            }
            assert!(id.is_none_or(|id| (0.0..classes as f64).contains(&id)), "the loss took the class {id:?}");
            counted += 1;
            let term = |class: usize| {
                let share =
                    id.map_or_else(|| probability(label.at(&with(at, 1, class))), |id| (id == class as f64).into());
                let target = (1.0 - smoothing) * share + smoothing / classes as f64;
                let log = logs.at(&with(at, 1, class));
                if target == 0.0 && (id.is_some() || !log.is_nan()) { 0.0 } else { -target * log }
            };
            (0..classes).map(term).sum()
        };
        let losses = Array::from_fn(&log_sums.shape, pred.dtype, loss).without(1);
        reduced(losses, reduction, counted)
    };
    d.check(
        [&pred, &label],
        |[x, y]| match (classes_last, plain) {
            (true, _) => options.clone().classes_last(true).apply(&moved(x)?, &moved(y)?, reduction),
            (false, true) => cross_entropy(x, y, reduction),
            (false, false) => options.apply(x, y, reduction),
        },
        naive,
    );
}

#[test]
fn losses_over_classes() {
    hold(
        50,
        &[
            ("cross_entropy of ids", |d| entropy(d, true)),
            ("cross_entropy of probabilities", |d| entropy(d, false)),
            ("hinge_loss", |d| {
                let (shape, dtype, norm, reduction) =
                    (d.shape(2..=5), d.pick(FLOATS), d.pick(&[Norm::L1, Norm::L2]), d.pick(REDUCTIONS));
                let label_dtype = d.pick(&[dtype, DType::I8]);
                let (pred, label) =
                    (d.array(&shape, dtype), d.array_of(&shape, label_dtype, |dice, _| dice.pick(&[1.0, -1.0])));
                let naive = || {
                    let power = if norm == Norm::L2 { 2 } else { 1 };
                    let shortfalls =
                        Array::zip(&[&pred, &label], |x| (1.0 - x[0] * x[1]).clamp(0.0, f64::INFINITY).powi(power));
                    let rows = shortfalls.reduce(&[1], |line| line.iter().sum()).without(1);
                    let count = rows.data.len();
                    reduced(rows, reduction, count)
                };
                d.check([&pred, &label], |[pred, label]| hinge_loss(pred, label, norm, reduction), naive);
            }),
        ],
    );
}

#[test]
fn a_result_too_large_for_memory_is_an_error() {
    assert_too_large(&[
        ("mse_loss", |x| mse_loss(x, x, Reduction::None)),
        ("cross_entropy", |x| {
            cross_entropy(x, &Tensor::zeros([], DType::I64, x.device())?.broadcast_to([x.len()])?, Reduction::None)
        }),
    ]);
}
