//! PyTorch's SGD with momentum, in one pass over a parameter.

use sinew_ops_core::elementwise::Formula;
use sinew_ops_core::{Operand, Result, Tensor};

use super::State;
use super::adam::FLOORS;
use super::settings::Settings;
use super::state::{pull, zeros_beside};

static STEP: Formula<10, 2> = Formula::new(
    "momentum",
    ["weights", "velocity", "gradient", "clip", "L2", "momentum", "intake", "of_gradient", "of_velocity", "rate"],
    |[w, velocity, g, clip, l2, momentum, intake, of_gradient, of_velocity, rate]| {
        let g = g * clip + w * l2;
        let floor = velocity.constant(FLOORS[0]);
        let velocity = velocity * momentum + g * intake + floor - floor;
        [w - (g * of_gradient + velocity * of_velocity) * rate, velocity]
    },
);

static AVERAGE: Formula<3> =
    Formula::new("momentum", ["average", "weights", "pull"], |[average, w, pull]| [average + (w - average) * pull]);

/// `clip` scales the gradient.
pub(super) fn update(
    settings: &Settings,
    state: &mut State,
    weights: &mut Tensor,
    gradient: &Tensor,
    clip: f64,
) -> Result<()> {
    let Settings { learn_rate, l2_penalty, momentum, dampening, nesterov, .. } = *settings;
    // PyTorch dampens neither the first gradient nor one that has no momentum to join.
    let intake = if state.velocity.is_none() || momentum == 0.0 { 1.0 } else { 1.0 - dampening };
    let [of_gradient, of_velocity] = if nesterov { [1.0, momentum] } else { [0.0, 1.0] };
    let velocity = match &mut state.velocity {
        Some(velocity) => velocity,
        none => none.insert(zeros_beside(weights)?),
    };
    let numbers = [clip, l2_penalty, momentum, intake, of_gradient, of_velocity, learn_rate];
    let operands: Vec<_> = [gradient.into()].into_iter().chain(numbers.map(Operand::from)).collect();
    STEP.update([&mut *weights, velocity], &operands)?;
    if let Some(average) = &mut state.average {
        AVERAGE.update([average], &[(&*weights).into(), pull((state.updates + 1) as f64).into()])?;
    }
    Ok(())
}
