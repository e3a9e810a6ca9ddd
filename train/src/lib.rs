//! Optimizers, schedules, losses and the training loop.

mod schedule;

pub use schedule::Schedule;
