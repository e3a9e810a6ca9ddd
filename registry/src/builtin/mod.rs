//! The functions that every registry starts with.

mod schedules;

use crate::Registry;

pub(crate) fn register(registry: &mut Registry) {
    schedules::register(registry);
}
