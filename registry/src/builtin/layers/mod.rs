//! `@layers`, and the `@initializers` and `@ops` that they take.

mod combinators;
mod dense;
mod initializers;
mod sequences;
mod spatial;
mod transformer;

use sinew_layers::Model;

use crate::{Registered, Registry, Result};

impl Registered for Model {
    const TABLE: &'static str = "layers";
    const DESCRIPTION: &'static str = "a layer";
}

pub(super) fn register(registry: &mut Registry) {
    combinators::register(registry);
    dense::register(registry);
    initializers::register(registry);
    sequences::register(registry);
    spatial::register(registry);
    transformer::register(registry);
}

/// Refuses a senseless argument while the error can still name its line in the config.
fn checked(layer: impl Into<Model>) -> Result<Model> {
    let layer = layer.into();
    layer.check().map(|()| layer)
}
