//! The passes over a parameter's elements in Thinc's SGD, and the L2 penalty. They are formulas, so they run on any device.

use sinew_ops_core::elementwise::{Expr, Formula};

pub(super) static SGD: Formula<5> =
    Formula::new("sgd", ["weights", "gradient", "clip", "keep", "rate"], |[w, rest @ ..]| [sgd(w, rest)]);

pub(super) static SGD_AVERAGED: Formula<7, 2> = Formula::new(
    "sgd",
    ["weights", "average", "gradient", "clip", "keep", "rate", "pull"],
    |[w, average, rest @ .., pull]| {
        let moved = sgd(w, rest);
        [moved, average + (moved - average) * pull]
    },
);

pub(super) static PENALISE: Formula<4> =
    Formula::new("l2_penalty", ["gradient", "clip", "weights", "L2"], |[g, clip, w, l2]| [g * clip + w * l2]);

/// `clip` scales the gradient, and `keep` is what weight decay leaves.
fn sgd<'a>(w: Expr<'a>, [g, clip, keep, rate]: [Expr<'a>; 4]) -> Expr<'a> {
    w * keep - g * (clip * rate)
}
