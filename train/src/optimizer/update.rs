//! One step of a whole model: what depends on all its parameters, and then the update of each.

use std::collections::BTreeSet;

use sinew_layers::{Model, UpdateRule};
use sinew_ops_core::{Error, Result, Tensor};

#[cfg(feature = "cuda")]
use super::cuda;
use super::global_norm::{clip_factor, global_norm};
use super::groups::memberships;
use super::{Optimizer, State, state_meta};

/// What an update needs to know of the rest of the model, if there are groups or a global norm.
#[derive(Clone, Debug, Default)]
pub(super) struct Prepared {
    /// The groups that each id is in.
    groups: Vec<Vec<usize>>,
    /// The keys of the parameters that `groups` is about.
    keys: Vec<u64>,
    /// What every gradient of this step is multiplied by.
    clip: f64,
    /// The ids whose gradients `clip` is about, and that are yet to be updated.
    waiting: BTreeSet<usize>,
}

impl Optimizer {
    /// Updates each parameter of `model` that has a gradient, and moves the schedules on.
    ///
    /// Each parameter keeps its own moments when other layers are replaced, and a new one starts without any.
    /// It is an error if the optimizer holds the moments or averages of another model.
    pub fn step(&mut self, model: &mut Model) -> Result<()> {
        #[cfg(feature = "cuda")]
        cuda::step(self, model)?;
        model.finish_update(self)?;
        self.step_schedules();
        Ok(())
    }

    /// Whether an update depends on more than one parameter and its gradient.
    pub(super) fn needs_model(&self) -> bool {
        !self.groups.is_empty() || self.max_grad_norm.is_some()
    }

    /// What is remembered about parameter `id`, if the weights and their gradient suit it.
    pub(super) fn state_for(&mut self, id: usize, weights: &Tensor, gradient: &Tensor) -> Result<&mut State> {
        let (name, like) = (self.method.name(), state_meta(weights));
        weights.meta().expect_float(name, "weights")?;
        if *gradient.meta() != like {
            gradient.meta().expect_like(name, "gradient", weights.meta())?;
        }
        let state = self.memory.states.entry(id).or_default();
        if let Some(earlier) = state.tensors().find(|earlier| *earlier.meta() != like) {
            let expected = format_args!("{}, which parameter {id} was at its last update", earlier.meta());
            return Err(Error::argument(name, "weights", expected, weights.meta()));
        }
        Ok(state)
    }

    fn prepare(&mut self, model: &mut Model) -> Result<()> {
        if self.prepared.keys != self.memory.keys {
            self.check()?;
            self.prepared.groups =
                memberships(&self.groups, model).map_err(|error| error.within(self.method.name()))?;
            self.prepared.keys.clone_from(&self.memory.keys);
        }
        let (ids, gradients): (_, Vec<_>) =
            model.parameters_mut().filter_map(|(id, _, gradient)| Some((id, gradient.as_ref()?))).unzip();
        let limit = self.settings(&[])?.max_grad_norm;
        self.prepared.clip = if limit == 0.0 { 1.0 } else { clip_factor(global_norm(&gradients)?, limit) };
        self.prepared.waiting = ids;
        Ok(())
    }
}

impl UpdateRule for Optimizer {
    fn update(&mut self, id: usize, weights: &mut Tensor, gradient: &Tensor) -> Result<()> {
        let (settings, clip) = if !self.needs_model() {
            (self.settings(&[])?, 1.0)
        } else if self.prepared.waiting.remove(&id) {
            (self.settings(&self.prepared.groups[id])?, self.prepared.clip)
        } else {
            let message = "groups and `max_grad_norm` need the whole model: use `step`, not `update`";
            return Err(Error::invalid(message).within(self.method.name()));
        };
        let state = self.state_for(id, weights, gradient)?;
        #[cfg(feature = "cuda")]
        if let Some(gpu) = cuda::gpu_for(&settings, weights, gradient).filter(|_| clip == 1.0) {
            return cuda::update(gpu, &settings, &mut [cuda::Job { state, weights, gradient: gradient.clone() }]);
        }
        settings.apply(state, weights, gradient, clip)
    }

    fn takes_f32_gradients(&self) -> bool {
        true
    }

    fn attach(&mut self, model: &mut Model) -> Result<()> {
        let lineage = model.lineage();
        self.expect_model(lineage)?;
        self.memory.model = Some(lineage);
        self.memory.follow(model.parameter_keys());
        if self.needs_model() { self.prepare(model) } else { Ok(()) }
    }
}
