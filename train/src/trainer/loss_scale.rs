//! Dynamic loss scaling, which keeps the gradients of an `f16` model within that type's narrow range.

use serde::{Deserialize, Serialize};
use sinew_layers::Model;
use sinew_ops_core::Result;

use crate::Loss;
use crate::gradients::{has_finite_gradients, scale_gradients, trains_in_f16};
use crate::loss::Tally;

/// The scale doubles after so many steps without an overflow.
const GROWTH_INTERVAL: u32 = 100;
const FIRST_EXPONENT: i32 = 24;
/// The scale and the `f32` gradients that it multiplies must stay finite.
const MAX_EXPONENT: i32 = 60;
/// A gradient that overflows even at this scale is not finite itself.
const MIN_EXPONENT: i32 = -24;

/// The power of two that gradients are multiplied by on their way back through the model.
#[derive(Clone, Copy, Debug, Deserialize, Serialize)]
pub(crate) struct LossScale {
    exponent: i32,
    steps_without_overflow: u32,
}

impl LossScale {
    /// The first scale, if `model` trains a parameter in `f16`.
    pub(super) fn for_model(model: &mut Model) -> Option<Self> {
        trains_in_f16(model).then_some(Self { exponent: FIRST_EXPONENT, steps_without_overflow: 0 })
    }

    /// Whether training could have led here.
    pub(crate) fn is_valid(self) -> bool {
        (MIN_EXPONENT..=MAX_EXPONENT).contains(&self.exponent) && self.steps_without_overflow <= GROWTH_INTERVAL
    }

    fn factor(self) -> f64 {
        2f64.powi(self.exponent)
    }

    /// Leaves `model` with the gradients that `backward` gives it, unscaled in `f32`. After an overflow it goes over
    /// the batch again at half the scale, so no batch is lost.
    pub(super) fn backward(
        &mut self,
        loss: &Loss,
        model: &mut Model,
        backward: impl Fn(&Loss, &mut Model) -> Result<Tally>,
    ) -> Result<Tally> {
        if self.steps_without_overflow == GROWTH_INTERVAL {
            *self = Self { exponent: MAX_EXPONENT.min(self.exponent + 1), steps_without_overflow: 0 };
        }
        let mut loss = loss.clone();
        let state = model.state();
        loop {
            loss.gradient_scale = self.factor();
            let tally = backward(&loss, model)?;
            // The caller stops at a loss that is not finite, and at the parameters that such gradients lead to.
            let is_hopeless = !tally.total.is_finite() || self.exponent == MIN_EXPONENT;
            if is_hopeless || has_finite_gradients(model)? {
                self.steps_without_overflow += 1;
                scale_gradients(model, 1.0 / self.factor())?;
                return Ok(tally);
            }
            model.clear_grads();
            model.set_state(&state)?;
            *self = Self { exponent: self.exponent - 1, steps_without_overflow: 0 };
        }
    }
}
