//! The functions that every registry starts with.

mod layers;
mod schedules;

use crate::Registry;

pub(crate) fn register(registry: &mut Registry) {
    layers::register(registry);
    schedules::register(registry);
}
