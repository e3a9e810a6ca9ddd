//! `@schedules`.

use serde::Deserialize;
use sinew_train::Schedule;

use crate::{Error, Json, Registered, Registry, register};

impl Registered for Schedule {
    const TABLE: &'static str = "schedules";
    const DESCRIPTION: &'static str = "a number, non-empty list or schedule";

    fn from_plain(value: &Json) -> Option<Self> {
        value.as_f64().map(Self::constant).or_else(|| Self::listed(Vec::deserialize(value).ok()?).ok())
    }
}

pub(super) fn register(registry: &mut Registry) {
    register! { registry,
        /// Always `rate`.
        "constant.v1"(rate: f64) -> Schedule {
            Ok(Schedule::constant(rate))
        }
        /// `rate` for `steps` steps, and then `schedule` from its start.
        "constant_then.v1"(rate: f64, steps: u64, schedule: Schedule) -> Schedule {
            Ok(Schedule::constant_then(rate, steps, schedule))
        }
        /// `base_rate / (1 + decay · step)`, starting at step `t`.
        "decaying.v1"(base_rate: f64, decay: f64, t: u64 = 0) -> Schedule {
            Ok(Schedule::decaying(base_rate, decay).skip(t))
        }
        /// `start`, multiplied by `compound` at each step until it reaches `stop`. As in Thinc, `t` has no effect.
        "compounding.v1"(start: f64, stop: f64, compound: f64, t: f64 = 0.0) -> Schedule {
            let _ = t;
            Ok(Schedule::compounding(start, stop, compound))
        }
        /// Rises from `max_rate / ratio` to `max_rate` over `cut_frac` of `num_steps`, then falls; starts at step `t`.
        /// As in Thinc, `decay` has no effect.
        "slanted_triangular.v1"(
            max_rate: f64, num_steps: u64, cut_frac: f64 = 0.1, ratio: f64 = 32, decay: f64 = 1.0, t: f64 = 0.0,
        ) -> Schedule {
            let _ = decay;
            if t < 0.0 || t.fract() != 0.0 {
                return Err(Error::argument("slanted_triangular", "t", "a whole number of steps", t));
            }
            Ok(Schedule::slanted_triangular(max_rate, num_steps, cut_frac, ratio)?.skip(t as u64))
        }
        /// Rises from 0 to `initial_rate` over `warmup_steps`, and falls to 0 at `total_steps`.
        "warmup_linear.v1"(initial_rate: f64, warmup_steps: u64, total_steps: u64) -> Schedule {
            Ok(Schedule::warmup_linear(initial_rate, warmup_steps, total_steps))
        }
        /// Rises from 0 to `initial_rate` over `warmup_steps`, and falls along half a cosine to 0 at `total_steps`.
        "warmup_cosine.v1"(initial_rate: f64, warmup_steps: u64, total_steps: u64) -> Schedule {
            Ok(Schedule::warmup_cosine(initial_rate, warmup_steps, total_steps))
        }
        /// Rises from 0 to `rate` over the share `warmup` of the run, and falls in a line to 0 at its end.
        "linear_decay.v1"(rate: f64, warmup: f64 = 0.0) -> Schedule {
            Schedule::linear_decay(rate, warmup)
        }
        /// Rises from 0 to `rate` over the share `warmup` of the run, and falls along half a cosine to 0 at its end.
        "cosine_decay.v1"(rate: f64, warmup: f64 = 0.0) -> Schedule {
            Schedule::cosine_decay(rate, warmup)
        }
        /// Rises from `min_lr` to `max_lr` over `period` steps, falls back over as many, and repeats.
        "cyclic_triangular.v1"(min_lr: f64, max_lr: f64, period: u64) -> Schedule {
            Schedule::cyclic_triangular(min_lr, max_lr, period)
        }
    }
}
