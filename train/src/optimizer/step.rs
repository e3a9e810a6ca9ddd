//! One update of one parameter: the arithmetic that is done once, in `f64`, around the pass over its elements.

use std::ops::Range;

use sinew_ops_core::{Error, Result, Tensor};

use super::clip::clip;
use super::state::pull;
use super::{Method, Optimizer, State, adam, kernels};
use crate::Schedule;

/// An optimizer's settings at one step.
pub(super) struct Settings {
    pub(super) method: Method,
    learn_rate: f64,
    pub(super) beta1: f64,
    pub(super) beta2: f64,
    eps: f64,
    weight_decay: f64,
    pub(super) l2_penalty: f64,
    pub(super) grad_clip: f64,
    pub(super) use_averages: bool,
}

impl Optimizer {
    pub(super) fn settings(&self) -> Result<Settings> {
        let read =
            |name: &str, schedule: &Schedule, (range, expected): (Range<f64>, &str)| match schedule.at(self.steps()) {
                value if range.contains(&value) => Ok(value),
                value if self.steps() == 0 => Err(Error::argument(self.method.name(), name, expected, value)),
                value => Err(Error::argument(
                    self.method.name(),
                    name,
                    expected,
                    format_args!("{value:?} at step {}", self.steps()),
                )),
            };
        const SIZE: (Range<f64>, &str) = (0.0..f32::MAX as f64, "a finite number, 0 or more");
        const RATE: (Range<f64>, &str) = (0.0..1.0, "a number from 0 up to but not including 1");
        let l2 = read("L2", &self.l2, SIZE)?;
        Ok(Settings {
            method: self.method,
            learn_rate: read("learn_rate", &self.learn_rate, SIZE)?,
            beta1: read("beta1", &self.beta1, RATE)?,
            beta2: read("beta2", &self.beta2, RATE)?,
            eps: read("eps", &self.eps, SIZE)?,
            weight_decay: if self.l2_is_weight_decay { l2 } else { 0.0 },
            l2_penalty: if self.l2_is_weight_decay { 0.0 } else { l2 },
            grad_clip: read("grad_clip", &self.grad_clip, SIZE)?,
            use_averages: self.use_averages,
        })
    }
}

impl Settings {
    pub(super) fn apply(&self, state: &mut State, weights: &mut Tensor, gradient: &Tensor) -> Result<()> {
        if !weights.dtype().is_half() {
            return self.apply_wide(state, weights, gradient.clone());
        }
        let mut master = state.take_master(weights)?;
        self.apply_wide(state, &mut master, gradient.widen()?)?;
        state.put_master(master, weights)
    }

    /// The weights are `f32` or `f64`.
    fn apply_wide(&self, state: &mut State, weights: &mut Tensor, mut gradient: Tensor) -> Result<()> {
        if self.l2_penalty != 0.0 {
            gradient = kernels::PENALISE.apply([(&gradient).into(), (&*weights).into(), self.l2_penalty.into()])?;
        }
        let (gradient, factor) = clip(gradient, self.grad_clip)?;
        state.keep_average(self.use_averages, weights)?;
        let keep = self.keep();
        let [rate, root, eps, pull] = self.numbers(state);
        if self.method == Method::Sgd {
            let operands = [(&gradient).into(), factor.into(), keep.into(), rate.into(), pull.into()];
            match &mut state.average {
                Some(average) => kernels::SGD_AVERAGED.update([weights, average], &operands)?,
                None => kernels::SGD.update([weights], &operands[..4])?,
            }
        } else {
            let numbers = [keep, rate, self.beta1, 1.0 - self.beta1, self.beta2, 1.0 - self.beta2, root, eps, pull];
            adam::update(weights, state, &gradient, factor, numbers)?;
        }
        state.updates += 1;
        Ok(())
    }

    /// What weight decay leaves.
    pub(super) fn keep(&self) -> f64 {
        1.0 - self.learn_rate * self.weight_decay
    }

    /// Those of Adam's [numbers](adam::Numbers) that change with each update: `rate`, `root`, `eps` and `pull`.
    pub(super) fn numbers(&self, state: &State) -> [f64; 4] {
        let t = (state.updates + 1) as f64;
        let (gain, adaptive) = self.gain(t);
        let (root, eps) = if adaptive { (1.0, self.eps) } else { (0.0, 1.0) };
        [self.keep() * self.learn_rate * gain, root, eps, pull(t)]
    }

    /// What multiplies the learning rate at update `t`, and whether the step is divided by the root mean square.
    fn gain(&self, t: f64) -> (f64, bool) {
        let corrections = |t: f64| (1.0 - self.beta1.powf(t), 1.0 - self.beta2.powf(t));
        match self.method {
            Method::Sgd => (1.0, false),
            Method::Adam => {
                let (first, second) = corrections(t);
                (second.sqrt() / first, true)
            }
            Method::RAdam => {
                // Thinc counts one ahead here, and settings tuned with it rely on that.
                let t = t + 1.0;
                let (first, second) = corrections(t);
                let limit = 2.0 / (1.0 - self.beta2) - 1.0;
                let rho = limit - 2.0 * t * self.beta2.powf(t) / second;
                let rectifier = (rho - 4.0) * (rho - 2.0) * limit / ((limit - 4.0) * (limit - 2.0) * rho);
                if rho >= 5.0 { ((rectifier * second).sqrt() / first, true) } else { (1.0 / first, false) }
            }
        }
    }
}
