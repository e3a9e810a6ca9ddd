//! A model as a pure function of its parameters.

use sinew_ops_core::Tensor;

use super::{Model, Slot, join, output};
use crate::pass::Run;
use crate::{Error, FromValue, Mode, Result, Value};

/// Picks slots, given whether each is trained.
type Selection = fn(&Slot, bool) -> bool;

const TRAINED: Selection = |slot, trained| trained && slot.value.is_some();
const STATE: Selection = |slot, _| !slot.trainable && slot.value.is_some();

/// # Under transforms
///
/// [`apply`](Self::apply) takes the parameters as an argument, so `grad`, `vmap` and `jit` treat a model like any
/// other function. The lists here cover the whole model, depth first.
impl Model {
    /// The parameters that are trained: all but the frozen ones.
    pub fn parameters(&self) -> Vec<Tensor> {
        self.select(TRAINED)
    }

    /// The paths of [`parameters`](Self::parameters) in child numbers, such as `"1.0.W"`.
    pub fn parameter_paths(&self) -> Vec<String> {
        let paths = self.walk().flat_map(|(path, layer)| layer.param_names().map(move |name| join(&path, name)));
        let slots = paths.zip(self.all_slots());
        slots.filter(|(_, (slot, trained))| TRAINED(slot, *trained)).map(|(path, _)| path).collect()
    }

    /// Stores new values of [`parameters`](Self::parameters).
    pub fn set_parameters(&mut self, parameters: &[Tensor]) -> Result<()> {
        self.store("parameters", TRAINED, parameters)
    }

    /// The state, such as running statistics.
    pub fn state(&self) -> Vec<Tensor> {
        self.select(STATE)
    }

    /// Stores new values of [`state`](Self::state).
    pub fn set_state(&mut self, state: &[Tensor]) -> Result<()> {
        self.store("state", STATE, state)
    }

    /// The output for `x` with `parameters` in place of the model's own.
    ///
    /// It can't return new state. So training a layer that keeps some, such as a batch norm, is an error: use
    /// [`apply_with_state`](Self::apply_with_state).
    pub fn apply<Y: FromValue>(&self, parameters: &[Tensor], x: impl Into<Value>, mode: &Mode) -> Result<Y> {
        let substitutes = self.spread("parameters", TRAINED, parameters)?;
        output(Run::new(self, mode, &substitutes).finish_stateless(&x.into())?)
    }

    /// Like [`apply`](Self::apply), but also takes the state, and returns it updated.
    pub fn apply_with_state<Y: FromValue>(
        &self,
        parameters: &[Tensor],
        state: &[Tensor],
        x: impl Into<Value>,
        mode: &Mode,
    ) -> Result<(Y, Vec<Tensor>)> {
        let (parameters, mut state) =
            (self.spread("parameters", TRAINED, parameters)?, self.spread("state", STATE, state)?);
        let substitutes: Vec<_> = parameters.into_iter().zip(&state).map(|(a, b)| a.or_else(|| b.clone())).collect();
        let (y, updates) = Run::new(self, mode, &substitutes).finish(&x.into())?;
        for (slot, value) in updates {
            state[slot] = Some(value);
        }
        Ok((output(y)?, state.into_iter().flatten().collect()))
    }

    fn select(&self, selected: Selection) -> Vec<Tensor> {
        let slots = self.all_slots().into_iter().filter(|(slot, trained)| selected(slot, *trained));
        slots.filter_map(|(slot, _)| slot.value.clone()).collect()
    }

    /// Gives each selected slot its entry of `values`, and the other slots none.
    fn spread(&self, argument: &str, selected: Selection, values: &[Tensor]) -> Result<Vec<Option<Tensor>>> {
        let slots = self.all_slots();
        let count = slots.iter().filter(|(slot, trained)| selected(slot, *trained)).count();
        if values.len() != count {
            return Err(Error::argument(self.name(), argument, format_args!("{count} tensors"), values.len()));
        }
        let mut values = values.iter().enumerate();
        let mut next = |slot: &Slot| {
            let (Some((position, new)), Some(old)) = (values.next(), &slot.value) else { return Ok(None) };
            if new.meta() != old.meta() {
                new.meta().expect_like(self.name(), &format!("{argument}[{position}]"), old.meta())?;
            }
            Ok(Some(new.clone()))
        };
        slots.into_iter().map(|(slot, trained)| if selected(slot, trained) { next(slot) } else { Ok(None) }).collect()
    }

    fn store(&mut self, argument: &str, selected: Selection, values: &[Tensor]) -> Result<()> {
        let values = self.spread(argument, selected, values)?;
        for ((slot, _), value) in self.slots_mut().into_iter().zip(values).filter(|(_, value)| value.is_some()) {
            slot.value = value;
        }
        Ok(())
    }
}
