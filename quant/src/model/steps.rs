//! A model as runs of steps, each with the part that it can play in int8.

use std::ptr;

use sinew_layers::Model;
use sinew_layers::kinds::{Activate, Add, BatchNorm, Chain, Dropout, Pool, Residual};

use super::affine::{Affine, in_kernel};
use crate::Activation;

/// A layer in a run of them, seen through nested chains.
pub(super) struct Step {
    pub(super) path: String,
    pub(super) role: Role,
}

pub(super) enum Role {
    Product(Affine),
    Norm,
    Activation(Activation),
    Pool(Pool),
    /// Moves its input's elements at most, whatever their dtype.
    Passive,
    /// Adds two branches, of which the first ends in a product that can do the adding.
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
        return vec![Step { path, role: Role::Other(Vec::new()) }];
    }
    let below = |index| if path.is_empty() { format!("{index}") } else { format!("{path}.{index}") };
    let runs = layer.children().iter().enumerate().map(|(index, child)| steps(child, below(index), kept));
    if layer.downcast::<Chain>().is_some() {
        return runs.flatten().collect();
    }
    let role = role(layer, runs.collect());
    vec![Step { path, role }]
}

fn role(layer: &Model, mut runs: Vec<Vec<Step>>) -> Role {
    let adds_two = layer.downcast::<Residual>().is_some() || layer.downcast::<Add>().is_some() && runs.len() == 2;
    let moves = matches!(layer.name(), "noop" | "flatten" | "reshape") && layer.param_names().next().is_none();
    if let Some(affine) = Affine::of(layer) {
        Role::Product(affine)
    } else if let Some(activation) = layer.downcast::<Activate>().and_then(|layer| in_kernel(layer.function())) {
        Role::Activation(activation)
    } else if let Some(&pool) = layer.downcast::<Pool>() {
        Role::Pool(pool)
    } else if layer.downcast::<BatchNorm>().is_some() {
        Role::Norm
    } else if moves || layer.downcast::<Dropout>().is_some() {
        Role::Passive
    } else if adds_two && ends_in_bare_product(&runs[0]) {
        Role::Join { main: runs.remove(0), shortcut: runs.pop().unwrap_or_default() }
    } else {
        Role::Other(runs)
    }
}

fn ends_in_bare_product(steps: &[Step]) -> bool {
    match steps {
        [.., Step { role: Role::Product(affine), .. }] => affine.activation() == Some(Activation::Identity),
        [.., Step { role: Role::Product(Affine::Conv(_)), .. }, Step { role: Role::Norm, .. }] => true,
        _ => false,
    }
}

/// Whether bytes that enter these steps reach only int8 layers. `at_end` is that for what comes after them.
pub(super) fn takes_bytes(steps: &[Step], at_end: bool) -> bool {
    match steps.iter().map(|step| &step.role).find(|role| !matches!(role, Role::Passive | Role::Pool(_))) {
        Some(Role::Product(_)) => true,
        Some(Role::Join { main, shortcut }) => takes_bytes(main, false) && takes_bytes(shortcut, true),
        Some(_) => false,
        None => at_end,
    }
}
