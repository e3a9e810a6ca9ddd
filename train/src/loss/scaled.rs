//! Loss scaling for one batch of an `f16` model, in a loop that keeps no scale from step to step.

use sinew_layers::{Model, Value};
use sinew_ops_core::{Key, Result, Tensor};

use super::{Loss, as_number};
use crate::gradients::{add_gradients, has_finite_gradients, take_gradients};

/// The gradient of the guesses is scaled to about 2 to the first of these powers that lets nothing overflow. The first
/// lies well inside the range of `f16`, so it seldom takes a second try.
const NORM_EXPONENTS: [f64; 6] = [8.0, 4.0, 0.0, -4.0, -8.0, -12.0];
/// The scale must be finite in `f32`.
const MAX_EXPONENT: f64 = 100.0;

impl Loss {
    /// [`backward`](Self::backward), with gradients that are scaled on their way through `model` and end in `f32`.
    pub(super) fn backward_scaled(&self, model: &mut Model, x: &Value, truths: &Value, key: Key) -> Result<Tensor> {
        let (loss, mode) = self.for_training(model, key);
        let mode = mode.with_scaled_loss(true);
        let mut exponents = NORM_EXPONENTS.iter();
        loop {
            // A try that overflows must leave no gradient and no state behind.
            let mut trial = model.clone();
            trial.clear_grads();
            let (guesses, backprop) = trial.begin_update_with::<Value>(x, &mode)?;
            let (value, gradient) = loss.differentiate(&guesses.map(Tensor::widen)?, truths)?;
            let scale = scale_to(exponents.next().expect("the last try returns"), &gradient)?;
            let scaled = |gradient: &Tensor, guess: &Tensor| {
                if guess.dtype().is_float() { gradient.mul(scale)?.cast(guess.dtype()) } else { Ok(gradient.clone()) }
            };
            backprop.accumulate(gradient.zip_with(&guesses, scaled)?)?;
            if exponents.len() == 0 || has_finite_gradients(&mut trial)? {
                add_gradients(model, take_gradients(&mut trial), 1.0 / scale)?;
                model.set_state(&trial.state())?;
                return Ok(value);
            }
        }
    }
}

/// The power of two that brings the norm of `gradient` near 2 to the `exponent`.
fn scale_to(exponent: &f64, gradient: &Value) -> Result<f64> {
    let floats = gradient.tensors().into_iter().filter(|x| x.dtype().is_float());
    let squares = floats.map(|x| as_number(&x.square()?.sum(..)?)).sum::<Result<f64>>()?;
    let exponent = exponent - (squares.log2() / 2.0).round();
    Ok(2f64.powi(exponent.clamp(-MAX_EXPONENT, MAX_EXPONENT) as i32))
}
