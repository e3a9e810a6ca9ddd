//! Recognising a function that a graph spells out in smaller ops.

use std::f64::consts::{FRAC_1_SQRT_2, FRAC_2_SQRT_PI};

use super::Activation;

/// How a value of a graph is computed from others, which go by their numbers.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Term {
    /// `x + y`
    Sum(usize, usize),
    /// `x - y`
    Difference(usize, usize),
    /// `x * y`
    Product(usize, usize),
    /// `x / y`
    Quotient(usize, usize),
    /// `x` plus a number.
    Shifted(usize, f64),
    /// `x` times a number.
    Scaled(usize, f64),
    /// `x` to the power of a number.
    Power(usize, f64),
    /// `√x`
    Root(usize),
    /// The error function.
    Erf(usize),
    /// An activation.
    Activated(usize, Activation),
    /// The mean over the last axis, which is kept.
    RowMean(usize),
    /// A layer norm over the last axis, without weight or bias, and its epsilon.
    Normalized(usize, f64),
    /// A softmax.
    Softmax(usize),
    /// The matmul of two stacks of matrices.
    MatMul(usize, usize),
    /// Anything else.
    Other,
}

type Terms<'a> = &'a dyn Fn(usize) -> Term;

impl Term {
    /// One term that does the work of `value` and of those before it: a layer norm, either GELU, a swish or a hard
    /// swish. `terms` describes the graph.
    pub fn recognize(value: usize, terms: &dyn Fn(usize) -> Self) -> Option<Self> {
        layer_norm(value, terms).or_else(|| gated(value, terms))
    }
}

/// Whether a number is `exact`, as far as an `f32` or six digits tell.
fn is_near(number: f64, exact: f64) -> bool {
    (number - exact).abs() <= 1e-6 * exact.abs()
}

/// `(x - mean) / √(mean((x - mean)²) + eps)`
fn layer_norm(value: usize, terms: Terms<'_>) -> Option<Term> {
    let centred = |value: usize| match terms(value) {
        Term::Difference(x, mean) if terms(mean) == Term::RowMean(x) => Some(x),
        _ => None,
    };
    let Term::Quotient(above, below) = terms(value) else { return None };
    let Term::Root(shifted) = terms(below) else { return None };
    let Term::Shifted(variance, eps) = terms(shifted) else { return None };
    let Term::RowMean(squares) = terms(variance) else { return None };
    let squared = match terms(squares) {
        Term::Power(x, 2.0) => x,
        Term::Product(x, y) if x == y => x,
        _ => return None,
    };
    let x = centred(above)?;
    (centred(squared)? == x && eps > 0.0 && eps.is_finite()).then_some(Term::Normalized(x, eps))
}

/// A product of values and a number.
struct Factors {
    number: f64,
    values: Vec<usize>,
}

impl Factors {
    /// Multiplies out a few levels of `value`, but does not look into `whole`.
    fn of(value: usize, whole: Option<usize>, terms: Terms<'_>) -> Self {
        let mut factors = Self { number: 1.0, values: Vec::new() };
        let mut waiting = vec![(value, 0)];
        while let Some((value, depth)) = waiting.pop() {
            match if Some(value) == whole || depth == 3 { Term::Other } else { terms(value) } {
                Term::Product(x, y) => waiting.extend([(x, depth + 1), (y, depth + 1)]),
                Term::Power(x, 3.0) => waiting.extend([(x, 3); 3]),
                Term::Scaled(x, number) => {
                    factors.number *= number;
                    waiting.push((x, depth + 1));
                }
                _ => factors.values.push(value),
            }
        }
        factors
    }
}

/// A function of `x` that makes an activation when it is multiplied by `x` and by `factor`.
struct Gate {
    x: usize,
    factor: f64,
    activation: Activation,
}

fn gated(value: usize, terms: Terms<'_>) -> Option<Term> {
    Factors::of(value, None, terms).values.into_iter().find_map(|candidate| {
        let Gate { x, factor, activation } = gate(candidate, terms)?;
        let Factors { number, values } = Factors::of(value, Some(x), terms);
        let is_whole = (values == [x, candidate] || values == [candidate, x]) && is_near(number, factor);
        is_whole.then_some(Term::Activated(x, activation))
    })
}

fn gate(value: usize, terms: Terms<'_>) -> Option<Gate> {
    let gate = |x, factor, activation| Some(Gate { x, factor, activation });
    match terms(value) {
        Term::Activated(x, Activation::Sigmoid) => gate(unscaled(x, 1.0, terms).unwrap_or(x), 1.0, Activation::Swish),
        Term::Activated(inner, Activation::ClippedLinear { slope, offset, min: 0.0, max }) => match terms(inner) {
            Term::Shifted(x, 3.0) if [slope, offset, max] == [1.0, 0.0, 6.0] => {
                gate(x, 1.0 / 6.0, Activation::HardSwishMobilenet)
            }
            _ if is_near(slope, 1.0 / 6.0) && [offset, max] == [0.5, 1.0] => {
                gate(inner, 1.0, Activation::HardSwishMobilenet)
            }
            _ => None,
        },
        Term::Shifted(inner, 1.0) => match terms(inner) {
            Term::Erf(x) => gate(unscaled(x, FRAC_1_SQRT_2, terms)?, 0.5, Activation::Gelu),
            Term::Activated(x, Activation::Tanh) => gate(gelu_cubic(x, terms)?, 0.5, Activation::GeluApprox),
            _ => None,
        },
        _ => None,
    }
}

/// `x`, if `value` is `x * factor`.
fn unscaled(value: usize, factor: f64, terms: Terms<'_>) -> Option<usize> {
    match terms(value) {
        Term::Scaled(x, number) if is_near(number, factor) => Some(x),
        _ => None,
    }
}

/// `x`, if `value` is `√(2 / π) * (x + 0.044715 x³)`.
fn gelu_cubic(value: usize, terms: Terms<'_>) -> Option<usize> {
    let Term::Sum(a, b) = terms(unscaled(value, FRAC_2_SQRT_PI * FRAC_1_SQRT_2, terms)?) else { return None };
    [(a, b), (b, a)].into_iter().find_map(|(x, cubic)| {
        let Factors { number, values } = Factors::of(cubic, Some(x), terms);
        (values == [x; 3] && is_near(number, 0.044715)).then_some(x)
    })
}
