use std::f64::consts::{FRAC_2_SQRT_PI, PI, SQRT_2};

use sinew_ops_core::{DType, Operand, Result, Scalar, Tensor};
use sinew_testkit::property::{ANY, Array, Draw, FLOATS, NUMBERS, hold, wrapped};

use super::{largest, relu, sigmoid};

/// Takes a tensor and the further operands.
type Op = fn(&Tensor, &[Operand<'_>]) -> Result<Tensor>;

/// Draws `count` operands that broadcast. Those after the first may be plain numbers.
fn formula(d: &mut Draw, dtypes: &[DType], count: usize, op: Op, naive: &dyn Fn(&[&Array]) -> Array) {
    d.extreme();
    let (shape, dtype) = (d.shape(0..=5), d.pick(dtypes));
    let mut operand = |position: usize| {
        let (shape, plain) =
            (if count == 1 { shape.clone() } else { d.narrower(&shape) }, position > 0 && d.below(3) == 0);
        let x = d.array(if plain { &[] } else { &shape }, dtype);
        let number = (plain && x.rank() == 0 && x.dtype == dtype).then(|| Scalar::from(x.data[0]).cast(dtype));
        (x, d.note(number))
    };
    let (arrays, numbers): (Vec<_>, Vec<_>) = (0..count).map(&mut operand).unzip();
    if numbers.iter().any(Option::is_some) && arrays.iter().any(|x| x.dtype != dtype) {
        // The number would take another dtype than it was drawn for.
        return;
    }
    let call = |all: &[Tensor]| {
        let operands: Vec<_> =
            all.iter().zip(&numbers).map(|(x, number)| number.map_or(x.into(), Operand::from)).collect();
        Ok(vec![op(&all[0], &operands[1..])?])
    };
    let arrays: Vec<_> = arrays.iter().collect();
    d.check_all(&arrays, &call, &|| vec![naive(&arrays)]);
}

fn unary(d: &mut Draw, op: Op, naive: fn(f64) -> f64) {
    formula(d, FLOATS, 1, op, &|x| x[0].map(naive));
}

fn plain(d: &mut Draw, dtypes: &[DType], count: usize, op: Op, naive: fn(&[f64]) -> f64) {
    formula(d, dtypes, count, op, &|all| Array::zip(all, naive));
}

/// Integers are computed exactly, and then wrap.
fn arithmetic(d: &mut Draw, count: usize, op: Op, floats: fn(f64, f64) -> f64, integers: fn(i128, i128) -> i128) {
    formula(d, NUMBERS, count, op, &|all| {
        Array::zip(all, |x| match all[0].dtype {
            dtype if dtype.is_float() => floats(x[0], x[count - 1]),
            dtype => wrapped(integers(x[0] as i128, x[count - 1] as i128), dtype),
        })
    });
}

fn test(d: &mut Draw, dtypes: &[DType], count: usize, op: Op, naive: fn(f64, f64) -> bool) {
    formula(d, dtypes, count, op, &|all| Array::zip(all, |x| naive(x[0], x[count - 1]).into()).typed(DType::Bool));
}

fn erf(x: f64) -> f64 {
    if x.abs() > 6.0 {
        return x.signum();
    }
    let (mut term, mut sum, mut odd) = (x, x, 1.0);
    while term.abs() > 1e-17 * sum.abs() {
        odd += 2.0;
        term *= 2.0 * x * x / odd;
        sum += term;
    }
    FRAC_2_SQRT_PI * (-x * x).exp() * sum
}

fn softplus(x: f64) -> f64 {
    relu(x) + (-x.abs()).exp().ln_1p()
}

/// `(1 + x / √(1 + x²)) / 2` is the square of the sine of half an angle.
fn dish(x: f64) -> f64 {
    x.clamp(f64::MIN, f64::INFINITY) * (1f64.atan2(-x) / 2.0).sin().powi(2)
}

fn clip(x: f64, low: f64, high: f64) -> f64 {
    let raised = if x <= low { low } else { x };
    if raised >= high { high } else { raised }
}

fn hard_swish(x: f64, edge: f64) -> f64 {
    if x.abs() > edge { relu(x) } else { x * (x + edge) / (2.0 * edge) }
}

fn smallest(x: f64, y: f64) -> f64 {
    -largest(&[-x, -y])
}

/// As in Python and NumPy.
fn remainder(x: f64, y: f64) -> f64 {
    if x % y != 0.0 && (x % y < 0.0) != (y < 0.0) { x % y + y } else { x % y }
}

fn floor_div(x: f64, y: f64) -> f64 {
    let exact = ((x - x % y) / y).round() - f64::from(x % y != 0.0 && (x % y < 0.0) != (y < 0.0));
    if y == 0.0 { x / y } else { exact }
}

fn whole_quotient(x: i128, y: i128) -> i128 {
    if y == 0 { 0 } else { (x * y.signum()).div_euclid(y.abs()) }
}

#[test]
fn functions_of_one_float() {
    hold(
        12,
        &[
            ("exp", |d| unary(d, |x, _| x.exp(), f64::exp)),
            ("log", |d| unary(d, |x, _| x.log(), f64::ln)),
            ("log1p", |d| unary(d, |x, _| x.log1p(), f64::ln_1p)),
            ("sqrt", |d| unary(d, |x, _| x.sqrt(), f64::sqrt)),
            ("sin", |d| unary(d, |x, _| x.sin(), f64::sin)),
            ("cos", |d| unary(d, |x, _| x.cos(), f64::cos)),
            ("tanh", |d| unary(d, |x, _| x.tanh(), f64::tanh)),
            ("erf", |d| unary(d, |x, _| x.erf(), erf)),
            ("floor", |d| unary(d, |x, _| x.floor(), f64::floor)),
            ("ceil", |d| unary(d, |x, _| x.ceil(), f64::ceil)),
            ("round", |d| unary(d, |x, _| x.round(), f64::round_ties_even)),
            ("sigmoid", |d| unary(d, |x, _| x.sigmoid(), sigmoid)),
            ("softplus", |d| unary(d, |x, _| x.softplus(), softplus)),
            ("swish", |d| unary(d, |x, _| x.swish(), |x| x * sigmoid(x))),
            ("mish", |d| unary(d, |x, _| x.mish(), |x| x * softplus(x).tanh())),
            ("gelu", |d| unary(d, |x, _| x.gelu(), |x| x * (1.0 + erf(x / SQRT_2)) / 2.0)),
            ("gelu_approx", |d| {
                unary(
                    d,
                    |x, _| x.gelu_approx(),
                    |x| x * (1.0 + ((2.0 / PI).sqrt() * (x + 0.044715 * x.powi(3))).tanh()) / 2.0,
                )
            }),
            ("dish", |d| unary(d, |x, _| x.dish(), dish)),
            ("hard_sigmoid", |d| unary(d, |x, _| x.hard_sigmoid(), |x| (0.2 * x + 0.5).clamp(0.0, 1.0))),
            ("hard_tanh", |d| unary(d, |x, _| x.hard_tanh(), |x| x.clamp(-1.0, 1.0))),
            ("hard_swish", |d| unary(d, |x, _| x.hard_swish(), |x| hard_swish(x, 2.5))),
            ("hard_swish_mobilenet", |d| unary(d, |x, _| x.hard_swish_mobilenet(), |x| hard_swish(x, 3.0))),
            ("softplus_with", |d| {
                let (x, beta, threshold) =
                    (d.any_array(0..=5, FLOATS), d.number(&[0.5, 2.0, -4.0]), d.number(&[1.0, 20.0]));
                let naive = |x: f64| if beta * x > threshold { x } else { softplus(beta * x) / beta };
                d.check([&x], |[x]| x.softplus_with(beta, threshold), || x.map(naive));
            }),
        ],
    );
}

#[test]
fn arithmetic_and_limits() {
    hold(
        24,
        &[
            ("add", |d| arithmetic(d, 2, |x, y| x.add(y[0]), |x, y| x + y, |x, y| x + y)),
            ("sub", |d| arithmetic(d, 2, |x, y| x.sub(y[0]), |x, y| x - y, |x, y| x - y)),
            ("mul", |d| arithmetic(d, 2, |x, y| x.mul(y[0]), |x, y| x * y, i128::wrapping_mul)),
            ("floor_div", |d| arithmetic(d, 2, |x, y| x.floor_div(y[0]), floor_div, whole_quotient)),
            ("remainder", |d| {
                arithmetic(
                    d,
                    2,
                    |x, y| x.remainder(y[0]),
                    remainder,
                    |x, y| (x - whole_quotient(x, y) * y) * y.abs().signum(),
                )
            }),
            ("neg", |d| arithmetic(d, 1, |x, _| x.neg(), |x, _| -x, |x, _| -x)),
            ("abs", |d| arithmetic(d, 1, |x, _| x.abs(), |x, _| x.abs(), |x, _| x.abs())),
            ("square", |d| arithmetic(d, 1, |x, _| x.square(), |x, _| x * x, i128::wrapping_mul)),
            ("sign", |d| plain(d, NUMBERS, 1, |x, _| x.sign(), |x| if x[0] == 0.0 { 0.0 } else { x[0].signum() })),
            ("div", |d| plain(d, FLOATS, 2, |x, y| x.div(y[0]), |x| x[0] / x[1])),
            ("pow", |d| plain(d, FLOATS, 2, |x, y| x.pow(y[0]), |x| x[0].powf(x[1]))),
            ("operators", |d| plain(d, FLOATS, 1, |x, _| (1.0 - (-x)?)? + (x * 2)? / 4.0, |x| 1.0 + x[0] + x[0] / 2.0)),
            ("maximum", |d| plain(d, ANY, 2, |x, y| x.maximum(y[0]), largest)),
            ("minimum", |d| plain(d, ANY, 2, |x, y| x.minimum(y[0]), |x| smallest(x[0], x[1]))),
            ("clamp", |d| plain(d, NUMBERS, 3, |x, y| x.clamp(y[0], y[1]), |x| smallest(largest(&x[..2]), x[2]))),
            ("relu", |d| plain(d, NUMBERS, 1, |x, _| x.relu(), |x| relu(x[0]))),
            ("relu_k", |d| plain(d, NUMBERS, 2, |x, y| x.relu_k(y[0]), |x| clip(x[0], 0.0, x[1]))),
            ("clip_low", |d| plain(d, NUMBERS, 2, |x, y| x.clip_low(y[0]), |x| clip(x[0], x[1], f64::INFINITY))),
            ("clipped_linear", |d| {
                d.ordinary();
                plain(
                    d,
                    FLOATS,
                    5,
                    |x, y| x.clipped_linear(y[0], y[1], y[2], y[3]),
                    |x| clip(x[0] * x[1] + x[2], x[3], x[4]),
                )
            }),
        ],
    );
}

#[test]
fn comparisons_and_logic() {
    hold(
        16,
        &[
            ("eq", |d| test(d, ANY, 2, |x, y| x.eq(y[0]), |x, y| x == y)),
            ("ne", |d| test(d, ANY, 2, |x, y| x.ne(y[0]), |x, y| x != y)),
            ("lt", |d| test(d, ANY, 2, |x, y| x.lt(y[0]), |x, y| x < y)),
            ("le", |d| test(d, ANY, 2, |x, y| x.le(y[0]), |x, y| x <= y)),
            ("gt", |d| test(d, ANY, 2, |x, y| x.gt(y[0]), |x, y| x > y)),
            ("ge", |d| test(d, ANY, 2, |x, y| x.ge(y[0]), |x, y| x >= y)),
            ("is_nan", |d| test(d, ANY, 1, |x, _| x.is_nan(), |x, _| x.is_nan())),
            ("is_finite", |d| test(d, ANY, 1, |x, _| x.is_finite(), |x, _| x.is_finite())),
            ("logical_and", |d| test(d, ANY, 2, |x, y| x.logical_and(y[0]), |x, y| x != 0.0 && y != 0.0)),
            ("logical_or", |d| test(d, ANY, 2, |x, y| x.logical_or(y[0]), |x, y| x != 0.0 || y != 0.0)),
            ("logical_xor", |d| test(d, ANY, 2, |x, y| x.logical_xor(y[0]), |x, y| (x != 0.0) != (y != 0.0))),
            ("logical_not", |d| test(d, ANY, 1, |x, _| x.logical_not(), |x, _| x == 0.0)),
        ],
    );
}

/// Updates a tensor that may share its memory, which must not change then. After an error nothing has changed.
pub(super) fn in_place(d: &mut Draw, x: &Array, update: &dyn Fn(&mut Tensor) -> Result<()>, naive: &dyn Fn() -> Array) {
    let mut target = d.view(x);
    let other = d.flag().then(|| target.clone());
    let result = update(&mut target);
    for unchanged in other.iter().chain(result.is_err().then_some(&target)) {
        assert!(
            Array::of(unchanged)
                .data
                .iter()
                .map(|x| x.to_bits())
                .eq(Array::of(&x.tensor()).data.iter().map(|x| x.to_bits()))
        );
    }
    d.expect(result.map(|()| target), naive);
}

#[test]
fn selections_casts_and_updates() {
    hold(
        40,
        &[
            ("select", |d| {
                let (shape, dtype) = (d.shape(0..=5), d.pick(ANY));
                let [mask, x, y] = [DType::Bool, dtype, dtype].map(|dtype| {
                    let shape = d.narrower(&shape);
                    d.array(&shape, dtype)
                });
                let naive = || Array::zip(&[&x, &y, &mask], |all| if all[2] == 1.0 { all[0] } else { all[1] });
                d.check([&mask, &x, &y], |[mask, x, y]| mask.select(x, y), naive);
            }),
            ("cast", |d| {
                d.extreme();
                let (x, to) = (d.any_array(0..=5, DType::ALL), d.pick(DType::ALL));
                let wraps = x.dtype.is_integer() && to.is_integer();
                let naive = |x: f64| if wraps { wrapped(x as i128, to) } else { Array::rounded(x, to) };
                d.check([&x], |[x]| x.cast(to), || x.map(naive).typed(to));
            }),
            ("add_in_place", |d| {
                let x = d.any_array(0..=5, NUMBERS);
                let shape = d.narrower(&x.shape);
                let delta = d.array(&shape, x.dtype);
                let add = |y: &[f64]| {
                    if x.dtype.is_float() { y[0] + y[1] } else { wrapped(y[0] as i128 + y[1] as i128, x.dtype) }
                };
                let view = d.view(&delta);
                in_place(d, &x, &|x| x.add_in_place(&view), &|| Array::zip(&[&x, &delta], add));
            }),
            ("add_update", |d| {
                let (x, [alpha, beta, bias]) =
                    (d.any_array(0..=5, FLOATS), [(); 3].map(|()| d.number(&[1.0, -0.5, 2.0])));
                let shape = d.narrower(&x.shape);
                let delta = d.array(&shape, x.dtype);
                let blend = |y: &[f64]| match x.dtype.is_float() {
                    true => alpha * y[0] + beta * y[1] + bias,
                    false => {
                        wrapped(alpha as i128 * y[0] as i128 + beta as i128 * y[1] as i128 + bias as i128, x.dtype)
                    }
                };
                let view = d.view(&delta);
                in_place(d, &x, &|x| x.add_update(&view, alpha, beta, bias), &|| Array::zip(&[&x, &delta], blend));
            }),
        ],
    );
}
