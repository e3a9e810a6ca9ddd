//! The functions that every registry starts with.

mod layers;
mod losses;
mod optimizers;
mod plain_losses;
mod schedules;

use crate::Registry;

pub(crate) fn register(registry: &mut Registry) {
    layers::register(registry);
    losses::register(registry);
    optimizers::register(registry);
    plain_losses::register(registry);
    #[cfg(feature = "quant")]
    crate::quantized::register(registry);
    schedules::register(registry);
}
