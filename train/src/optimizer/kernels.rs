//! The passes over a parameter's elements other than Adam's. They are formulas, so they run on any device.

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

/// `clip` scales the gradient, and `keep` is what weight decay leaves.
fn sgd<'a>(w: Expr<'a>, [g, clip, keep, rate]: [Expr<'a>; 4]) -> Expr<'a> {
    w * keep - g * (clip * rate)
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
