//! SGD, Adam and RAdam, with Thinc's definitions and defaults.

mod adam;
mod clip;
#[cfg(feature = "cuda")]
mod cuda;
mod kernels;
mod state;
mod step;

use std::collections::BTreeMap;

use sinew_layers::{Model, UpdateRule};
use sinew_ops_core::{Error, Result, Tensor};

pub(crate) use self::state::{State, state_meta};
use crate::Schedule;

/// Moves the parameters of one model against their gradients, in place.
///
/// Every setting is a number or a [`Schedule`]. By default each gradient is clipped to a norm of 1 and
/// [averages](Self::with_averages) are kept, as in Thinc. For `f16` and `bf16` parameters, it updates `f32` master
/// copies and rounds those, and its moments and averages are `f32` too.
///
/// ```
/// use sinew_train::{Optimizer, Tensor, UpdateRule};
///
/// let mut sgd = Optimizer::sgd(0.5).with_grad_clip(0.0);
/// let mut weights = Tensor::new([1.0f32, 2.0], sinew_train::cpu())?;
/// sgd.update(0, &mut weights, &Tensor::new([4.0f32, 0.0], sinew_train::cpu())?)?;
/// assert_eq!(weights.to_vec::<f32>()?, [-1.0, 2.0]);
/// # Ok::<(), sinew_train::Error>(())
/// ```
#[derive(Clone, Debug)]
pub struct Optimizer {
    method: Method,
    learn_rate: Schedule,
    beta1: Schedule,
    beta2: Schedule,
    eps: Schedule,
    l2: Schedule,
    l2_is_weight_decay: bool,
    grad_clip: Schedule,
    use_averages: bool,
    pub(crate) memory: Memory,
}

/// All of an optimizer that changes in training.
#[derive(Clone, Debug, Default)]
pub(crate) struct Memory {
    /// The position in the schedules.
    pub(crate) steps: u64,
    pub(crate) states: BTreeMap<usize, State>,
    /// The [lineage](Model::lineage) of the model that the states are about, once one has been seen.
    pub(crate) model: Option<u64>,
    /// The [key](Model::parameter_keys) of the parameter that each id stood for when the model was last seen.
    pub(crate) keys: Vec<u64>,
}

impl Memory {
    /// The state of the parameter that has this id and key, whatever its id was before.
    fn state_of(&self, id: usize, key: u64) -> Option<&State> {
        if self.keys.is_empty() || self.keys.get(id) == Some(&key) {
            return self.states.get(&id);
        }
        self.states.get(&self.keys.iter().position(|&known| known == key)?)
    }

    /// Moves each state to its parameter's present id, and drops those of parameters that are gone.
    fn follow(&mut self, keys: Vec<u64>) {
        if self.keys != keys {
            let moved = |(id, &key): (usize, &u64)| Some((id, self.state_of(id, key)?.clone()));
            self.states = keys.iter().enumerate().filter_map(moved).collect();
            self.keys = keys;
        }
    }
}

#[derive(Clone, Copy, Debug, PartialEq)]
enum Method {
    Sgd,
    Adam,
    RAdam,
}

impl Optimizer {
    /// Plain gradient descent.
    pub fn sgd(learn_rate: impl Into<Schedule>) -> Self {
        Self::new(Method::Sgd, learn_rate.into())
    }

    /// Adam (Kingma and Ba, 2015).
    pub fn adam(learn_rate: impl Into<Schedule>) -> Self {
        Self::new(Method::Adam, learn_rate.into())
    }

    /// Rectified Adam (Liu et al., 2020), which needs no warm-up.
    pub fn radam(learn_rate: impl Into<Schedule>) -> Self {
        Self::new(Method::RAdam, learn_rate.into())
    }

    fn new(method: Method, learn_rate: Schedule) -> Self {
        Self {
            method,
            learn_rate,
            beta1: 0.9.into(),
            beta2: 0.999.into(),
            eps: 1e-8.into(),
            l2: 0.0.into(),
            l2_is_weight_decay: true,
            grad_clip: 1.0.into(),
            use_averages: true,
            memory: Memory::default(),
        }
    }

    /// The decay rates of the gradient's mean and mean square: 0.9 and 0.999 by default. SGD has neither.
    #[must_use]
    pub fn with_betas(self, beta1: impl Into<Schedule>, beta2: impl Into<Schedule>) -> Self {
        Self { beta1: beta1.into(), beta2: beta2.into(), ..self }
    }

    /// What is added to the gradient's root mean square before dividing by it: 1e-8 by default.
    #[must_use]
    pub fn with_eps(self, eps: impl Into<Schedule>) -> Self {
        Self { eps: eps.into(), ..self }
    }

    /// Shrinks the weights by `learn_rate · l2` after each update, as AdamW does. It replaces any L2 penalty.
    #[must_use]
    pub fn with_weight_decay(self, l2: impl Into<Schedule>) -> Self {
        Self { l2: l2.into(), l2_is_weight_decay: true, ..self }
    }

    /// Adds `l2` times the weights to their gradient, before it is clipped. It replaces any weight decay.
    #[must_use]
    pub fn with_l2_penalty(self, l2: impl Into<Schedule>) -> Self {
        Self { l2: l2.into(), l2_is_weight_decay: false, ..self }
    }

    /// The largest norm of each parameter's gradient, or 0 for no limit.
    #[must_use]
    pub fn with_grad_clip(self, norm: impl Into<Schedule>) -> Self {
        Self { grad_clip: norm.into(), ..self }
    }

    /// Whether to keep a moving average of each parameter, which often predicts better than the last value.
    #[must_use]
    pub fn with_averages(self, use_averages: bool) -> Self {
        Self { use_averages, ..self }
    }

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

    /// A [`step`](Self::step) on gradients that are `scale` times too large. They are divided in `f32`.
    pub(crate) fn step_scaled(&mut self, model: &mut Model, scale: f64) -> Result<()> {
        self.attach(model)?;
        let settings = self.settings()?;
        model.finish_update(&mut |id: usize, weights: &mut Tensor, gradient: &Tensor| {
            settings.apply(self.state_for(id, weights, gradient)?, weights, &gradient.widen()?.div(scale)?)
        })?;
        self.step_schedules();
        Ok(())
    }

    /// Moves the schedules on by one step.
    pub fn step_schedules(&mut self) {
        self.memory.steps += 1;
    }

    /// How often the schedules have moved on.
    pub fn steps(&self) -> u64 {
        self.memory.steps
    }

    /// The learning rate of the next update.
    pub fn learn_rate(&self) -> f64 {
        self.learn_rate.at(self.memory.steps)
    }

    /// Fails if a setting is out of range at this step. Each update checks this too.
    pub fn check(&self) -> Result<()> {
        self.settings().map(drop)
    }

    /// The moving average of the parameter with this [id](UpdateRule::update), if one is kept.
    pub fn average(&self, id: usize) -> Result<Option<Tensor>> {
        self.memory.states.get(&id).map_or(Ok(None), State::unbiased_average)
    }

    /// The [`average`](Self::average) as Thinc's `Optimizer.averages` holds it: it starts at zero, so early on it is
    /// too small to predict with.
    pub fn biased_average(&self, id: usize) -> Option<&Tensor> {
        self.memory.states.get(&id)?.average.as_ref()
    }

    /// A copy of `model` with the averages, where there are any, in place of its parameters.
    pub fn averaged(&self, model: &Model) -> Result<Model> {
        let mut averaged = model.clone();
        self.expect_model(averaged.lineage())?;
        let keys = averaged.parameter_keys();
        for (id, weights, _) in averaged.parameters_mut() {
            if let Some(average) = self.memory.state_of(id, keys[id]).map_or(Ok(None), State::unbiased_average)? {
                average.meta().expect_like("averaged", "model", &state_meta(weights))?;
                *weights = average.cast(weights.dtype())?;
            }
        }
        Ok(averaged)
    }

    /// Whether nothing is remembered of a model with another lineage.
    pub(crate) fn suits(&self, lineage: u64) -> bool {
        self.memory.model.is_none_or(|known| known == lineage)
            || self.memory.states.values().all(|state| state.tensors().next().is_none())
    }

    fn expect_model(&self, lineage: u64) -> Result<()> {
        if self.suits(lineage) {
            return Ok(());
        }
        let message = "this optimizer holds the state of another model; give each model an optimizer of its own";
        Err(Error::invalid(message).within(self.method.name()))
    }

    /// The settings that may change from step to step, by name.
    pub(crate) fn schedules(&self) -> [(&'static str, &Schedule); 6] {
        let l2 = if self.l2_is_weight_decay { "weight decay" } else { "L2 penalty" };
        [
            ("learn_rate", &self.learn_rate),
            ("beta1", &self.beta1),
            ("beta2", &self.beta2),
            ("eps", &self.eps),
            (l2, &self.l2),
            ("grad_clip", &self.grad_clip),
        ]
    }

    /// Each setting's name and value.
    pub(crate) fn describe(&self) -> impl Iterator<Item = (&'static str, String)> {
        let plain = [("method", self.method.name().to_owned()), ("use_averages", self.use_averages.to_string())];
        self.schedules().map(|(name, schedule)| (name, schedule.describe())).into_iter().chain(plain)
    }

    /// What is remembered about parameter `id`, if the weights and their gradient suit it.
    fn state_for(&mut self, id: usize, weights: &Tensor, gradient: &Tensor) -> Result<&mut State> {
        let (name, like) = (self.method.name(), state_meta(weights));
        weights.meta().expect_float(name, "weights")?;
        gradient.meta().expect_like(name, "gradient", weights.meta())?;
        let state = self.memory.states.entry(id).or_default();
        if let Some(earlier) = state.tensors().find(|earlier| *earlier.meta() != like) {
            let expected = format_args!("{}, which parameter {id} was at its last update", earlier.meta());
            return Err(Error::argument(name, "weights", expected, weights.meta()));
        }
        Ok(state)
    }
}

impl UpdateRule for Optimizer {
    fn update(&mut self, id: usize, weights: &mut Tensor, gradient: &Tensor) -> Result<()> {
        let (settings, state) = (self.settings()?, self.state_for(id, weights, gradient)?);
        #[cfg(feature = "cuda")]
        if let Some(gpu) = cuda::gpu_for(weights, gradient) {
            return cuda::update(gpu, &settings, &mut [cuda::Job { state, weights, gradient: gradient.clone() }]);
        }
        settings.apply(state, weights, gradient)
    }

    fn attach(&mut self, model: &mut Model) -> Result<()> {
        let lineage = model.lineage();
        self.expect_model(lineage)?;
        self.memory.model = Some(lineage);
        self.memory.follow(model.parameter_keys());
        Ok(())
    }
}

impl Method {
    fn name(self) -> &'static str {
        match self {
            Self::Sgd => "SGD",
            Self::Adam => "Adam",
            Self::RAdam => "RAdam",
        }
    }
}
