//! One update of one parameter: the arithmetic that is done once, in `f64`, around the pass over its elements.

use sinew_ops_core::{Result, Tensor};

use super::clip::clip;
use super::settings::Settings;
use super::state::pull;
use super::{Method, State, adam, kernels, momentum};

impl Settings {
    /// The gradient is `factor` times the one that is given.
    pub(super) fn apply(&self, state: &mut State, weights: &mut Tensor, gradient: &Tensor, factor: f64) -> Result<()> {
        if !weights.dtype().is_half() {
            return self.apply_wide(state, weights, gradient.clone(), factor);
        }
        let mut master = state.take_master(weights)?;
        self.apply_wide(state, &mut master, gradient.widen()?, factor)?;
        state.put_master(master, weights)
    }

    /// The weights are `f32` or `f64`.
    fn apply_wide(&self, state: &mut State, weights: &mut Tensor, mut gradient: Tensor, mut factor: f64) -> Result<()> {
        // Momentum adds the penalty in its own pass.
        if self.l2_penalty != 0.0 && self.method != Method::Momentum {
            let operands = [(&gradient).into(), factor.into(), (&*weights).into(), self.l2_penalty.into()];
            gradient = kernels::PENALISE.apply(operands)?;
            factor = 1.0;
        }
        let (gradient, own_factor) = clip(gradient, if self.grad_clip == 0.0 { 0.0 } else { self.grad_clip / factor })?;
        let factor = factor * own_factor;
        state.keep_average(self.use_averages, weights)?;
        let keep = self.keep();
        let [rate, root, eps, pull] = self.numbers(state);
        match self.method {
            Method::Momentum => momentum::update(self, state, weights, &gradient, factor)?,
            Method::Sgd => {
                let operands = [(&gradient).into(), factor.into(), keep.into(), rate.into(), pull.into()];
                match &mut state.average {
                    Some(average) => kernels::SGD_AVERAGED.update([weights, average], &operands)?,
                    None => kernels::SGD.update([weights], &operands[..4])?,
                }
            }
            Method::Adam | Method::RAdam | Method::AdamW => {
                let numbers = [keep, rate, self.beta1, 1.0 - self.beta1, self.beta2, 1.0 - self.beta2, root, eps, pull];
                adam::update(weights, state, &gradient, factor, numbers)?;
            }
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
        let (gain, root) = self.gain(t);
        // Thinc decays the weights after the step, and PyTorch before it.
        let kept = if self.method == Method::AdamW { 1.0 } else { self.keep() };
        [kept * self.learn_rate * gain, root.unwrap_or(0.0), root.map_or(1.0, |_| self.eps), pull(t)]
    }

    /// What multiplies the learning rate at update `t`, and the root mean square if the step is divided by that.
    fn gain(&self, t: f64) -> (f64, Option<f64>) {
        let corrections = |t: f64| (1.0 - self.beta1.powf(t), 1.0 - self.beta2.powf(t));
        match self.method {
            Method::Sgd | Method::Momentum => (1.0, None),
            Method::AdamW => {
                let (first, second) = corrections(t);
                (1.0 / first, Some(1.0 / second.sqrt()))
            }
            Method::Adam => {
                let (first, second) = corrections(t);
                (second.sqrt() / first, Some(1.0))
            }
            Method::RAdam => {
                // Thinc counts one ahead here, and settings tuned with it rely on that.
                let t = t + 1.0;
                let (first, second) = corrections(t);
                let limit = 2.0 / (1.0 - self.beta2) - 1.0;
                let rho = limit - 2.0 * t * self.beta2.powf(t) / second;
                let rectifier = (rho - 4.0) * (rho - 2.0) * limit / ((limit - 4.0) * (limit - 2.0) * rho);
                if rho >= 5.0 { ((rectifier * second).sqrt() / first, Some(1.0)) } else { (1.0 / first, None) }
            }
        }
    }
}
