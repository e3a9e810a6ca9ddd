//! A training step: forward, backward, update.

use std::fmt;

use sinew_ops_core::internal::{Recorder, Tape};
use sinew_ops_core::{Key, Tensor};

use super::{Model, output, unique_number};
use crate::init::derive_seed;
use crate::pass::Run;
use crate::{Error, FromValue, Mode, Result, Value};

/// How [`Model::finish_update`] moves a parameter. Optimizers implement it, and so do closures of the same signature.
pub trait UpdateRule {
    /// Changes `weights` in place. `id` tells the parameters of one model apart: it counts all of them depth first,
    /// frozen or not, so it is the same in every run.
    fn update(&mut self, id: usize, weights: &mut Tensor, gradient: &Tensor) -> Result<()>;

    /// Sees the model whose updates follow, and may refuse it. A rule that keeps state by `id` finds in
    /// [`Model::parameter_keys`] whether the ids have changed hands.
    fn attach(&mut self, _model: &mut Model) -> Result<()> {
        Ok(())
    }

    /// Whether it takes the `f32` gradient that a loss leaves beside half-precision weights. Otherwise that is rounded
    /// to their dtype.
    fn takes_f32_gradients(&self) -> bool {
        false
    }
}

impl<F: FnMut(usize, &mut Tensor, &Tensor) -> Result<()>> UpdateRule for F {
    fn update(&mut self, id: usize, weights: &mut Tensor, gradient: &Tensor) -> Result<()> {
        self(id, weights, gradient)
    }
}

/// The callback of [`Model::begin_update`]. It runs once, and frees the recording as it goes.
#[must_use = "no gradient is computed until the callback is called"]
pub struct Backprop<'m> {
    model: &'m mut Model,
    tape: Tape,
    /// The ids of the watched parameters. The tape's inputs are these, and then the tensors of `input`.
    watched: Vec<usize>,
    input: Option<Value>,
    output: Value,
    is_scaled: bool,
}

/// # Training
impl Model {
    /// The output for `x` in training, and a callback that takes its gradient. Each call draws new dropout masks,
    /// which follow from the seed given to [`initialize`](Self::initialize).
    pub fn begin_update<Y: FromValue>(&mut self, x: impl Into<Value>) -> Result<(Y, Backprop<'_>)> {
        self.dropout_seed = derive_seed(self.dropout_seed, 0);
        self.begin_update_with(x, &Mode::train(Key::new(self.dropout_seed, self.device())?))
    }

    /// [`begin_update`](Self::begin_update) in a mode of your choice.
    pub fn begin_update_with<Y: FromValue>(&mut self, x: impl Into<Value>, mode: &Mode) -> Result<(Y, Backprop<'_>)> {
        let (y, backprop) = self.record(x.into(), mode)?;
        Ok((output(y)?, backprop))
    }

    fn record(&mut self, x: Value, mode: &Mode) -> Result<(Value, Backprop<'_>)> {
        let mut recorder = Recorder::new("begin_update");
        let slots = self.all_slots().into_iter();
        let substitutes: Vec<_> = slots
            .map(|(slot, trained)| slot.value.as_ref().filter(|_| trained).map(|value| recorder.watch(value)))
            .collect();
        let traced_x = mode.input_gradient.then(|| x.map(|x| Ok(recorder.watch(x)))).transpose()?;
        let (y, new_state) = Run::new(self, mode, &substitutes).finish(traced_x.as_ref().unwrap_or(&x))?;

        if !new_state.is_empty() {
            let mut slots = self.slots_mut();
            new_state.iter().for_each(|(id, value)| slots[*id].0.value = Some(recorder.release(value)));
        }
        let output = y.map(|y| Ok(recorder.release(y)))?;
        let (_, tape) = recorder.finish(&y.tensors().into_iter().cloned().collect::<Vec<_>>());
        let watched = (0..substitutes.len()).filter(|&id| substitutes[id].is_some()).collect();
        let input = mode.input_gradient.then_some(x);
        Ok((output.clone(), Backprop { model: self, tape, watched, input, output, is_scaled: mode.loss_is_scaled }))
    }

    /// Hands each trained parameter that has a gradient to `rule`, and clears the gradient.
    pub fn finish_update(&mut self, rule: &mut (impl UpdateRule + ?Sized)) -> Result<()> {
        rule.attach(self)?;
        for (id, (slot, trained)) in self.slots_mut().into_iter().enumerate() {
            if let (Some(weights), Some(gradient), true) = (&mut slot.value, slot.grad.take(), trained) {
                let is_rounded = weights.dtype().is_half() && !rule.takes_f32_gradients();
                let gradient = if is_rounded { gradient.cast(weights.dtype())? } else { gradient };
                rule.update(id, weights, &gradient)?;
            }
        }
        Ok(())
    }

    /// A number by which an optimizer knows its model. It is given at the first call, and later clones share it.
    pub fn lineage(&mut self) -> u64 {
        *self.lineage.get_or_insert_with(unique_number)
    }

    /// For each [id](UpdateRule::update), a number that stays with the parameter when layers around it are replaced. It
    /// is given at the first call, and later clones share it. A parameter that was [reset](Self::reset) gets a new one.
    pub fn parameter_keys(&mut self) -> Vec<u64> {
        self.slots_mut().into_iter().map(|(slot, _)| *slot.key.get_or_insert_with(unique_number)).collect()
    }

    /// Forgets every gradient.
    pub fn clear_grads(&mut self) {
        self.slots_mut().into_iter().for_each(|(slot, _)| slot.grad = None);
    }

    /// Each trained parameter with its [id](UpdateRule::update) and its gradient so far, for changing them together:
    /// to swap in averages, or to sum gradients over replicas. Shapes must stay as they are.
    pub fn parameters_mut(&mut self) -> impl Iterator<Item = (usize, &mut Tensor, &mut Option<Tensor>)> {
        let trained = self.slots_mut().into_iter().enumerate().filter(|(_, (_, trained))| *trained);
        trained.filter_map(|(id, (slot, _))| Some((id, slot.value.as_mut()?, &mut slot.grad)))
    }
}

impl Backprop<'_> {
    /// Adds to the gradients of the model's parameters, and returns the gradient of the input. That has the input's
    /// form, with zeros for integers.
    pub fn call<X: FromValue>(mut self, d_output: impl Into<Value>) -> Result<X> {
        let skipped = || Error::invalid("the mode left out the input's gradient; use `accumulate` in place of `call`");
        let input = self.input.take().ok_or_else(skipped)?;
        let mut gradients = self.pull(&d_output.into())?.into_iter();
        let d_input =
            input.map(|x| gradients.next().flatten().map_or_else(|| x.zeros_like(), |dx| dx.cast(x.dtype())))?;
        X::from_value(d_input).map_err(|error| error.within("the input's gradient"))
    }

    /// Adds to the gradients of the model's parameters. Those of `f16` parameters are `f32`.
    pub fn accumulate(self, d_output: impl Into<Value>) -> Result<()> {
        self.pull(&d_output.into()).map(drop)
    }

    fn pull(self, d_output: &Value) -> Result<Vec<Option<Tensor>>> {
        let Self { model, tape, watched, output, is_scaled, .. } = self;
        output.expect_form(d_output).map_err(|error| error.within("the output's gradient"))?;
        drop(output);
        let cotangents: Vec<_> = d_output.tensors().into_iter().cloned().map(Some).collect();
        tape.check(&cotangents)?;
        let gradients = if is_scaled { tape.pull_scaled(&cotangents) } else { tape.pull_wide(&cotangents) };
        let mut gradients = gradients?.into_iter();
        let mut slots = model.slots_mut();
        for (id, gradient) in watched.into_iter().zip(&mut gradients) {
            match (&mut slots[id].0.grad, gradient) {
                (Some(total), Some(gradient)) => total.add_in_place(&gradient.cast(total.dtype())?)?,
                (total @ None, gradient) => *total = gradient,
                (Some(_), None) => {}
            }
        }
        Ok(gradients.collect())
    }
}

impl fmt::Debug for Backprop<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Backprop").field("model", &self.model.name()).finish_non_exhaustive()
    }
}
