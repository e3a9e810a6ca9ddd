//! Running a layer without recording it, and again in the backward pass.
//!
//! The tape gets one op in place of all the layer's. Its inputs are every tensor that the layer can reach, so it is
//! right under any transform.

use std::fmt;
use std::ptr;
use std::sync::Arc;

use sinew_ops_core::extend::{Call, Derivatives, Meta, Primitive, Recorded, apply};
use sinew_ops_core::internal::vjp_by_replay;
use sinew_ops_core::{Key, Tensor};

use super::{Pass, Run};
use crate::{Context, Mode, Model, Result, Value};

/// One call of a layer, cut loose from the model around it.
struct Replay {
    /// It has no ties, since each place is given its value.
    model: Model,
    mode: Mode,
    x: Value,
    /// The value of each slot.
    substitutes: Vec<Option<Tensor>>,
    /// How many keys the pass had taken before, so that dropout draws the same masks each time.
    keys_taken: u64,
}

impl Replay {
    fn of(pass: &Pass, x: &Value) -> Self {
        let mut model = pass.model.clone();
        model.recomputes = false;
        for (slot, _) in model.slots_mut() {
            slot.alias_of = None;
            slot.grad = None;
        }
        let mut substitutes = Vec::new();
        pass.list_values(&mut substitutes);
        let mode = Mode {
            logits: pass.run.logits_from.is_some_and(|last| ptr::eq(last, pass.model.output_layer())),
            context: Context { lengths: pass.lengths.cloned(), ..pass.context.clone() },
            ..pass.run.mode.clone()
        };
        Self { model, mode, x: x.clone(), substitutes, keys_taken: pass.run.keys_taken.get() }
    }

    /// The same call with `change` applied to each of its tensors, always in the same order.
    fn map(&self, mut change: impl FnMut(&Tensor) -> Result<Tensor>) -> Result<Self> {
        let mut mode = self.mode.clone();
        let mut substitutes = self.substitutes.clone();
        let Context { mask, positions, memory, lengths: _ } = &mut mode.context;
        for tensor in substitutes.iter_mut().chain([mask, positions]).flatten() {
            *tensor = change(tensor)?;
        }
        if let Some(memory) = memory {
            *memory = memory.map(&mut change)?;
        }
        if let Some(key) = &mut mode.key {
            *key = Key::from_tensor(change(key.as_tensor())?);
        }
        Ok(Self { model: self.model.clone(), mode, x: self.x.map(change)?, substitutes, keys_taken: self.keys_taken })
    }

    /// The tensors of the output, with `inputs` in place of the call's own. New state is dropped: the first run has
    /// stored it.
    fn run_on<'a>(&self, inputs: impl IntoIterator<Item = &'a Tensor>) -> Result<Vec<Tensor>> {
        let mut inputs = inputs.into_iter();
        let call = self.map(|_| Ok(inputs.next().expect("the op has an input for each tensor").clone()))?;
        let run = Run::new(&call.model, &call.mode, &call.substitutes);
        run.keys_taken.set(self.keys_taken);
        Ok(run.finish(&call.x)?.0.tensors().into_iter().cloned().collect())
    }
}

/// Takes the tensors of a call and then the outputs that it gave, and returns those outputs.
#[derive(Clone)]
struct Recompute {
    replay: Arc<Replay>,
    /// The number of the call's tensors.
    inputs: usize,
}

impl Primitive for Recompute {
    fn name(&self) -> &'static str {
        "recompute"
    }

    fn infer(&self, inputs: &[&Meta]) -> Result<Vec<Meta>> {
        Ok(inputs[self.inputs..].iter().copied().cloned().collect())
    }

    fn kernel(&self, inputs: &[&Tensor], _: &[Meta]) -> Result<Option<Vec<Tensor>>> {
        Ok(Some(inputs[self.inputs..].iter().copied().cloned().collect()))
    }

    fn decompose(&self, inputs: &[&Tensor]) -> Result<Vec<Tensor>> {
        self.replay.run_on(inputs.iter().copied())
    }

    fn may_widen(&self) -> bool {
        false
    }

    fn wide_vjp(&self, call: &Call<'_>, cotangents: &[Option<Tensor>], wanted: &[bool]) -> Result<Derivatives> {
        vjp_by_replay(self, call, wanted, |tape| tape.pull_wide(cotangents))
    }

    fn vjp(&self, call: &Call<'_>, cotangents: &[Option<Tensor>], wanted: &[bool]) -> Result<Derivatives> {
        vjp_by_replay(self, call, wanted, |tape| tape.pull_once(cotangents))
    }

    fn vjp_reads(&self, tensor: Recorded, _: &[bool]) -> bool {
        matches!(tensor, Recorded::Input(position) if position < self.inputs)
    }
}

impl PartialEq for Recompute {
    fn eq(&self, other: &Self) -> bool {
        Arc::ptr_eq(&self.replay, &other.replay)
    }
}

impl fmt::Debug for Recompute {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Recompute({})", self.replay.model.name())
    }
}

impl Pass<'_> {
    /// Whether the layer is to be recomputed. Without substitutes there is no gradient of a parameter to keep it for.
    pub(crate) fn recomputes(&self) -> bool {
        self.model.recomputes && !self.run.substitutes.is_empty()
    }

    pub(super) fn forward_to_recompute(&self, x: &Value) -> Result<Value> {
        let mut inputs = Vec::new();
        let replay = Replay::of(self, x).map(|tensor| {
            inputs.push(tensor.clone());
            tensor.stop_gradient()
        })?;
        let y = self.run_first(&replay)?;

        let op = Recompute { replay: Arc::new(replay), inputs: inputs.len() };
        let mut outputs = apply(&op, &Vec::from_iter(inputs.iter().chain(y.tensors())))?.into_iter();
        y.map(|_| Ok(outputs.next().expect("the op has an output for each tensor")))
    }

    /// The output, as a part of this pass: with its keys, its new state and its errors.
    fn run_first(&self, replay: &Replay) -> Result<Value> {
        let first = self.run.part(&replay.model, &replay.mode, &replay.substitutes);
        let y = first.forward(&replay.x).inspect_err(|_| self.run.failed.set(self.model.follow(&first.failed_in())))?;
        self.run.keys_taken.set(first.keys_taken.get());
        let new_state = first.new_state.into_inner().into_iter().map(|(id, value)| (self.first_slot + id, value));
        self.run.new_state.borrow_mut().extend(new_state);
        Ok(y)
    }

    /// Adds the present value of each slot of this layer and all inside it, depth first.
    fn list_values(&self, values: &mut Vec<Option<Tensor>>) {
        values.extend(self.model.param_names().map(|name| self.state(name).ok()));
        self.children().for_each(|child| child.list_values(values));
    }
}
