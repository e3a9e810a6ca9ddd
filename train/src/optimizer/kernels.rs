//! The passes over a parameter's elements other than Adam's. They are formulas, so they run on any device.
//!
//! Beside half-precision weights, the state and every number are `f32`.

use sinew_ops_core::elementwise::{Expr, Formula};
use sinew_ops_core::extend::apply_one;
use sinew_ops_core::internal::Builder;
use sinew_ops_core::internal::primitives::{Map, MapReduce, Reduce, Reducer};
use sinew_ops_core::{Operand, Result, Tensor};

pub(super) static SGD: Formula<5> =
    Formula::new("sgd", ["weights", "gradient", "clip", "keep", "rate"], |[w, rest @ ..]| {
        [sgd(w, rest).cast(w.dtype())]
    });

pub(super) static SGD_AVERAGED: Formula<7, 2> = Formula::new(
    "sgd",
    ["weights", "average", "gradient", "clip", "keep", "rate", "pull"],
    |[w, average, rest @ .., pull]| {
        let moved = sgd(w, rest);
        [moved.cast(w.dtype()), average + (moved - average) * pull]
    },
);

/// `clip` scales the gradient, and `keep` is what weight decay leaves.
fn sgd<'a>(w: Expr<'a>, [g, clip, keep, rate]: [Expr<'a>; 4]) -> Expr<'a> {
    wide(w) * keep - wide(g) * (clip * rate)
}

fn wide(x: Expr<'_>) -> Expr<'_> {
    x.cast(x.dtype().computed_in())
}

pub(super) fn number_beside<'a>(weights: &Tensor) -> impl Fn(f64) -> Operand<'a> + Copy + use<'a> {
    let dtype = weights.dtype().computed_in();
    move |value| Operand::Typed(value.into(), dtype)
}

/// The first value of a moment or an average.
pub(super) fn zeros_beside(weights: &Tensor) -> Result<Tensor> {
    Tensor::zeros([], weights.dtype().computed_in(), weights.device())?.broadcast_to(weights.shape())
}

pub(super) fn penalise(gradient: &Tensor, weights: &Tensor, l2: f64) -> Result<Tensor> {
    static PENALISE: Formula<3> =
        Formula::new("l2_penalty", ["gradient", "weights", "L2"], |[g, w, l2]| [wide(g) + wide(w) * l2]);
    PENALISE.apply([gradient.into(), weights.into(), number_beside(weights)(l2)])
}

/// The factor that brings the gradient's norm down to `limit`. It stays a tensor, so that nothing waits for a device.
pub(super) fn clip_factor(gradient: &Tensor, limit: f64) -> Result<Tensor> {
    static FACTOR: Formula<2> =
        Formula::new("grad_clip", ["squares", "grad_clip"], |[squares, limit]| [limit / squares.sqrt().max(limit)]);
    let builder = Builder::new("grad_clip");
    let g = wide(builder.input(gradient.dtype()));
    let map = Map::new(builder.finish(&[g * g])?);
    let reduce = Reduce::all(Reducer::Sum, gradient.rank());
    let squares = apply_one(&MapReduce { map, reduce }, &[gradient])?;
    FACTOR.apply([(&squares).into(), limit.into()])
}
