//! The passes over a parameter's elements. They are formulas, so they run on any device.
//!
//! `clip` scales the gradient, `keep` is what weight decay leaves, and `pull` moves the average. `root` is 1, or 0
//! with an `eps` of 1 for the first steps of RAdam, which don't divide by the root mean square.

use sinew_ops_core::elementwise::{Builder, Expr, Formula};
use sinew_ops_core::extend::apply_one;
use sinew_ops_core::primitives::{Map, MapReduce, Reduce, Reducer};
use sinew_ops_core::{Result, Tensor};

pub(super) static SGD: Formula<5> =
    Formula::new("sgd", ["weights", "gradient", "clip", "keep", "rate"], |[w, rest @ ..]| [sgd(w, rest)]);

pub(super) static SGD_AVERAGED: Formula<7, 2> = Formula::new(
    "sgd",
    ["weights", "average", "gradient", "clip", "keep", "rate", "pull"],
    |[w, average, rest @ .., pull]| {
        let w = sgd(w, rest);
        [w, average + (w - average) * pull]
    },
);

pub(super) static ADAM: Formula<13, 3> = Formula::new(
    "adam",
    ["weights", "m", "v", "gradient", "clip", "keep", "rate", "beta1", "rest1", "beta2", "rest2", "root", "eps"],
    |[w, m, v, rest @ ..]| adam([w, m, v], rest),
);

pub(super) static ADAM_AVERAGED: Formula<15, 4> = Formula::new(
    "adam",
    [
        "weights", "m", "v", "average", "gradient", "clip", "keep", "rate", "beta1", "rest1", "beta2", "rest2", "root",
        "eps", "pull",
    ],
    |[w, m, v, average, rest @ .., pull]| {
        let [w, m, v] = adam([w, m, v], rest);
        [w, m, v, average + (w - average) * pull]
    },
);

fn sgd<'a>(w: Expr<'a>, [g, clip, keep, rate]: [Expr<'a>; 4]) -> Expr<'a> {
    w * keep - g * (clip * rate)
}

/// `rest1` and `rest2` are one minus the betas. In `f32`, that subtraction would lose half of their digits.
fn adam<'a>([w, m, v]: [Expr<'a>; 3], operands: [Expr<'a>; 10]) -> [Expr<'a>; 3] {
    let [g, clip, keep, rate, beta1, rest1, beta2, rest2, root, eps] = operands;
    let g = g * clip;
    let (m, v) = (m * beta1 + g * rest1, v * beta2 + g * g * rest2);
    [w * keep - m / (v.sqrt() * root + eps) * rate, m, v]
}

pub(super) fn penalise(gradient: &Tensor, weights: &Tensor, l2: f64) -> Result<Tensor> {
    static PENALISE: Formula<3> = Formula::new("l2_penalty", ["gradient", "weights", "L2"], |[g, w, l2]| [g + w * l2]);
    PENALISE.apply([gradient.into(), weights.into(), l2.into()])
}

/// The factor that brings the gradient's norm down to `limit`. It stays a tensor, so that nothing waits for a device.
pub(super) fn clip_factor(gradient: &Tensor, limit: f64) -> Result<Tensor> {
    static FACTOR: Formula<2> =
        Formula::new("grad_clip", ["squares", "grad_clip"], |[squares, limit]| [limit / squares.sqrt().max(limit)]);
    let builder = Builder::new("grad_clip");
    let g = builder.input(gradient.dtype());
    let map = Map::new(builder.finish(&[g * g])?);
    let reduce = Reduce::all(Reducer::Sum, gradient.rank());
    let squares = apply_one(&MapReduce { map, reduce }, &[gradient])?;
    FACTOR.apply([(&squares).into(), limit.into()])
}
