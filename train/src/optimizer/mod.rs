//! SGD, Adam and RAdam, with Thinc's definitions and defaults.

mod adam;
#[cfg(feature = "cuda")]
mod cuda;
mod kernels;
mod step;

use std::collections::BTreeMap;

use sinew_layers::{Model, UpdateRule};
use sinew_ops_core::extend::Meta;
use sinew_ops_core::{Error, Result, Tensor};

use crate::Schedule;

/// Moves parameters against their gradients, each in one pass and in place. Keep one optimizer for each model.
///
/// Every setting is a number or a [`Schedule`]. By default each gradient is clipped to a norm of 1 and
/// [averages](Self::with_averages) are kept, as in Thinc. For `f16` and `bf16` parameters, the moments and the
/// averages are `f32`.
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
}

#[derive(Clone, Copy, Debug, PartialEq)]
enum Method {
    Sgd,
    Adam,
    RAdam,
}

/// What is remembered about one parameter.
#[derive(Clone, Debug, Default)]
pub(crate) struct State {
    pub(crate) updates: u64,
    pub(crate) moments: Option<[Tensor; 2]>,
    pub(crate) average: Option<Tensor>,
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
    pub fn step(&mut self, model: &mut Model) -> Result<()> {
        #[cfg(feature = "cuda")]
        cuda::step(self, model)?;
        model.finish_update(self)?;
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
    pub fn average(&self, id: usize) -> Option<&Tensor> {
        self.memory.states.get(&id)?.average.as_ref()
    }

    /// A copy of `model` with the averages, where there are any, in place of its parameters.
    pub fn averaged(&self, model: &Model) -> Result<Model> {
        let mut averaged = model.clone();
        for (id, weights, _) in averaged.parameters_mut() {
            if let Some(average) = self.average(id) {
                average.meta().expect_like("averaged", "model", &state_meta(weights))?;
                *weights = average.cast(weights.dtype())?;
            }
        }
        Ok(averaged)
    }

    /// Each setting's name and value.
    pub(crate) fn describe(&self) -> impl Iterator<Item = (&'static str, String)> {
        let l2 = if self.l2_is_weight_decay { "weight decay" } else { "L2 penalty" };
        let schedules = [
            ("learn_rate", &self.learn_rate),
            ("beta1", &self.beta1),
            ("beta2", &self.beta2),
            ("eps", &self.eps),
            (l2, &self.l2),
            ("grad_clip", &self.grad_clip),
        ];
        let plain = [("method", self.method.name().to_owned()), ("use_averages", self.use_averages.to_string())];
        schedules.map(|(name, schedule)| (name, schedule.describe())).into_iter().chain(plain)
    }

    /// What is remembered about parameter `id`, if the weights and their gradient suit it.
    fn state_for(&mut self, id: usize, weights: &Tensor, gradient: &Tensor) -> Result<&mut State> {
        let (name, like) = (self.method.name(), state_meta(weights));
        weights.meta().expect_float(name, "weights")?;
        gradient.meta().expect_like(name, "gradient", weights.meta())?;
        let state = self.memory.states.entry(id).or_default();
        let mut remembered = state.average.iter().chain(state.moments.iter().flatten());
        if let Some(earlier) = remembered.find(|earlier| *earlier.meta() != like) {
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
        if let Some(gpu) = cuda::card_for(weights, gradient) {
            return cuda::update(gpu, &settings, &mut [cuda::Job { state, weights, gradient: gradient.clone() }]);
        }
        settings.apply(state, weights, gradient)
    }
}

/// What the moments and the average of a parameter are like.
pub(crate) fn state_meta(weights: &Tensor) -> Meta {
    weights.meta().with_dtype(weights.dtype().computed_in())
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
