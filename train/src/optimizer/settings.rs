//! Reading an optimizer's schedules at one step.

use std::borrow::Cow;
use std::ops::Range;

use sinew_ops_core::{Error, Result};

use super::{Method, Optimizer};
use crate::Schedule;

/// The settings of one parameter at one step.
pub(super) struct Settings {
    pub(super) method: Method,
    pub(super) learn_rate: f64,
    pub(super) beta1: f64,
    pub(super) beta2: f64,
    pub(super) eps: f64,
    pub(super) weight_decay: f64,
    pub(super) l2_penalty: f64,
    pub(super) grad_clip: f64,
    pub(super) max_grad_norm: f64,
    pub(super) momentum: f64,
    pub(super) dampening: f64,
    pub(super) nesterov: bool,
    pub(super) use_averages: bool,
}

/// The values that a setting may have, and those in words.
struct Limits(Range<f64>, &'static str);

const SIZE: Limits = Limits(0.0..f32::MAX as f64, "a finite number, 0 or more");
const RATE: Limits = Limits(0.0..1.0, "a number from 0 up to but not including 1");
/// What [`Optimizer::check`] takes a run's length to be until it is known.
const SOME_LENGTH: u64 = 1000;

impl Optimizer {
    /// Fails if a setting is out of range at this step. Each update checks this too.
    pub fn check(&self) -> Result<()> {
        if self.run_length.is_none() {
            return Self { run_length: Some(SOME_LENGTH), ..self.clone() }.check();
        }
        if self.groups.iter().any(|group| group.patterns.is_empty()) {
            return Err(Error::invalid("a group needs at least one pattern").within(self.method.name()));
        }
        self.settings(&[])?;
        (0..self.groups.len()).try_for_each(|group| self.settings(&[group]).map(drop))
    }

    /// `schedule` in a run of this optimizer's length, if it knows one.
    pub(super) fn fitted<'a>(&self, schedule: &'a Schedule) -> Cow<'a, Schedule> {
        match self.run_length {
            Some(length) if schedule.needs_length() => Cow::Owned(schedule.with_length(length)),
            _ => Cow::Borrowed(schedule),
        }
    }

    /// Those of a parameter that is in the groups at these positions.
    pub(super) fn settings(&self, groups: &[usize]) -> Result<Settings> {
        let groups = || groups.iter().rev().map(|&index| &self.groups[index]);
        let learn_rate = groups().find_map(|group| group.learn_rate.as_ref()).unwrap_or(&self.learn_rate);
        let rate_scale = groups().find_map(|group| group.rate_scale).unwrap_or(1.0);
        let l2 = groups().find_map(|group| group.weight_decay.as_ref()).unwrap_or(&self.l2);
        let is_thincs = !matches!(self.method, Method::AdamW | Method::Momentum);
        let l2 = self.read(if is_thincs { "L2" } else { "weight_decay" }, l2, SIZE)?;
        let is_decay = self.l2_is_weight_decay && self.method != Method::Momentum;
        let max_grad_norm = self.max_grad_norm.as_ref().map(|norm| self.read("max_grad_norm", norm, SIZE));
        self.expect_valid_momentum()?;
        Ok(Settings {
            method: self.method,
            learn_rate: self.read("learn_rate", learn_rate, SIZE)?
                * self.read("rate_scale", &rate_scale.into(), SIZE)?,
            beta1: self.read("beta1", &self.beta1, RATE)?,
            beta2: self.read("beta2", &self.beta2, RATE)?,
            eps: self.read("eps", &self.eps, SIZE)?,
            weight_decay: if is_decay { l2 } else { 0.0 },
            l2_penalty: if is_decay { 0.0 } else { l2 },
            grad_clip: self.read("grad_clip", &self.grad_clip, SIZE)?,
            max_grad_norm: max_grad_norm.unwrap_or(Ok(0.0))?,
            momentum: self.read("momentum", &self.momentum, RATE)?,
            dampening: self.read("dampening", &self.dampening.into(), RATE)?,
            nesterov: self.nesterov,
            use_averages: self.use_averages,
        })
    }

    fn read(&self, name: &str, schedule: &Schedule, Limits(range, expected): Limits) -> Result<f64> {
        let (method, step) = (self.method.name(), self.steps());
        let schedule = self.fitted(schedule);
        if schedule.needs_length() {
            return Err(Error::invalid(format!(
                "{method}: the schedule for `{name}` needs the run's length, which only a `Trainer` knows; \
                 in a loop of your own, give the number of steps to `Schedule::with_length`"
            )));
        }
        match schedule.at(step) {
            value if range.contains(&value) => Ok(value),
            value if step == 0 => Err(Error::argument(method, name, expected, value)),
            value => Err(Error::argument(method, name, expected, format_args!("{value:?} at step {step}"))),
        }
    }

    fn expect_valid_momentum(&self) -> Result<()> {
        let method = self.method.name();
        if self.method != Method::Momentum && (self.nesterov || self.dampening != 0.0) {
            return Err(Error::invalid("only `Optimizer::momentum` takes dampening and Nesterov's form").within(method));
        }
        if self.nesterov && self.dampening != 0.0 {
            return Err(Error::argument(method, "dampening", "0 with Nesterov's momentum", self.dampening));
        }
        Ok(())
    }
}
