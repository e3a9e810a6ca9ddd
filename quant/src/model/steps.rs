//! A model as runs of steps, each with the part that it can play in int8.

use std::ptr;

use sinew_layers::kinds::{Activate, Add, BatchNorm, Chain, Dropout, Pool, Residual};
use sinew_layers::{Model, Role};

use super::affine::Affine;
use crate::Activation;

/// A layer in a run of them, seen through nested chains.
pub(super) struct Step {
    pub(super) path: String,
    pub(super) kind: Kind,
    /// What it could fuse with, if it was converted.
    pub(super) role: Role,
}

pub(super) enum Kind {
    Affine(Affine),
    BatchNorm,
    Activation(Activation),
    Pool(Pool),
    /// Moves its input's elements at most, whatever their dtype.
    Passive,
    /// Adds two branches, of which the first ends in a layer that can do the adding.
    Join {
        main: Vec<Step>,
        shortcut: Vec<Step>,
    },
    /// Stays in floats. These are the runs of its children.
    Other(Vec<Vec<Step>>),
}

/// The steps of the layer at `path`. Those that are `kept` stay closed.
pub(super) fn steps(layer: &Model, path: String, kept: &[&Model]) -> Vec<Step> {
    if kept.iter().any(|&kept| ptr::eq(kept, layer)) {
        return vec![Step { path, kind: Kind::Other(Vec::new()), role: Role::Other }];
    }
    let below = |index| if path.is_empty() { format!("{index}") } else { format!("{path}.{index}") };
    let runs = layer.children().iter().enumerate().map(|(index, child)| steps(child, below(index), kept));
    if layer.downcast::<Chain>().is_some() {
        return runs.flatten().collect();
    }
    let kind = kind(layer, runs.collect());
    let role = match kind {
        Kind::Affine(_) | Kind::BatchNorm | Kind::Activation(_) => layer.role(),
        _ => Role::Other,
    };
    vec![Step { path, kind, role }]
}

fn kind(layer: &Model, mut runs: Vec<Vec<Step>>) -> Kind {
    let adds_two = layer.downcast::<Residual>().is_some() || layer.downcast::<Add>().is_some() && runs.len() == 2;
    let moves = matches!(layer.name(), "noop" | "flatten" | "reshape") && layer.param_names().next().is_none();
    if let Some(affine) = Affine::of(layer) {
        Kind::Affine(affine)
    } else if let Some(activation) = layer.downcast::<Activate>().and_then(|layer| Activation::of(layer.function())) {
        Kind::Activation(activation)
    } else if let Some(&pool) = layer.downcast::<Pool>() {
        Kind::Pool(pool)
    } else if layer.downcast::<BatchNorm>().is_some() {
        Kind::BatchNorm
    } else if moves || layer.downcast::<Dropout>().is_some() {
        Kind::Passive
    } else if adds_two && last_role(&runs[0]).fuse(Role::Residual).is_some() {
        Kind::Join { main: runs.remove(0), shortcut: runs.pop().unwrap_or_default() }
    } else {
        Kind::Other(runs)
    }
}

/// The role of the last group of steps that fuse.
fn last_role(steps: &[Step]) -> Role {
    steps.iter().fold(Role::Other, |role, step| role.fuse(step.role).unwrap_or(step.role))
}

/// Whether quantized values that enter these steps reach only int8 layers. `at_end` is that for what comes after them.
pub(super) fn takes_quantized(steps: &[Step], at_end: bool) -> bool {
    match steps.iter().map(|step| &step.kind).find(|kind| !matches!(kind, Kind::Passive | Kind::Pool(_))) {
        Some(Kind::Affine(_)) => true,
        Some(Kind::Join { main, shortcut }) => takes_quantized(main, false) && takes_quantized(shortcut, true),
        Some(_) => false,
        None => at_end,
    }
}
