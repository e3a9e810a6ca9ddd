//! AdamW and momentum as PyTorch defines them, and SGD, Adam and RAdam as Thinc does.

mod adam;
mod clip;
#[cfg(feature = "cuda")]
mod cuda;
mod describe;
mod global_norm;
mod groups;
mod kernels;
mod memory;
mod momentum;
mod settings;
mod state;
mod step;
mod update;

use sinew_layers::Model;
use sinew_ops_core::{Error, Result, Tensor};

pub use self::groups::ParamGroup;
pub(crate) use self::memory::Memory;
pub(crate) use self::state::{State, state_meta};
use self::update::Prepared;
use crate::Schedule;

/// Moves the parameters of one model against their gradients, in place.
///
/// Every setting is a number or a [`Schedule`]. [`adamw`](Self::adamw) and [`momentum`](Self::momentum) have PyTorch's
/// definitions and defaults. The others have Thinc's, so by default they clip each gradient to a norm of 1 and keep
/// [averages](Self::with_averages). For `f16` and `bf16` parameters, it updates `f32` master copies and rounds those,
/// and its moments and averages are `f32` too.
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
    max_grad_norm: Option<Schedule>,
    momentum: Schedule,
    dampening: f64,
    nesterov: bool,
    use_averages: bool,
    groups: Vec<ParamGroup>,
    /// The steps of the run, once a trainer has counted them for a schedule.
    pub(crate) run_length: Option<u64>,
    prepared: Prepared,
    pub(crate) memory: Memory,
}

#[derive(Clone, Copy, Debug, PartialEq)]
enum Method {
    Sgd,
    Adam,
    RAdam,
    AdamW,
    Momentum,
}

impl Optimizer {
    /// PyTorch's `AdamW`, with its defaults: a weight decay of 0.01, no clipping and no averages.
    pub fn adamw(learn_rate: impl Into<Schedule>) -> Self {
        Self::new(Method::AdamW, learn_rate.into()).with_weight_decay(0.01).with_grad_clip(0.0).with_averages(false)
    }

    /// PyTorch's `SGD` with `momentum`, usually 0.9, and its defaults: no weight decay, no clipping and no averages.
    pub fn momentum(learn_rate: impl Into<Schedule>, momentum: impl Into<Schedule>) -> Self {
        let optimizer = Self { momentum: momentum.into(), ..Self::new(Method::Momentum, learn_rate.into()) };
        optimizer.with_grad_clip(0.0).with_averages(false)
    }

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
            max_grad_norm: None,
            momentum: 0.0.into(),
            dampening: 0.0,
            nesterov: false,
            use_averages: true,
            groups: Vec::new(),
            run_length: None,
            prepared: Prepared::default(),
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

    /// The share of each gradient, after the first, that [`momentum`](Self::momentum) leaves out: 0 by default.
    #[must_use]
    pub fn with_dampening(self, dampening: f64) -> Self {
        Self { dampening, ..self }
    }

    /// Whether [`momentum`](Self::momentum) is Nesterov's, which takes no dampening.
    #[must_use]
    pub fn with_nesterov(self, nesterov: bool) -> Self {
        Self { nesterov, ..self }
    }

    /// Shrinks the weights by `learn_rate · l2` in each update. It replaces any L2 penalty.
    ///
    /// With [`momentum`](Self::momentum) it is added to the gradient as an L2 penalty is, since PyTorch does that.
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

    /// The largest norm of all the gradients taken together, or 0 for no limit. As PyTorch's `clip_grad_norm_` does,
    /// it scales them all alike before anything else.
    #[must_use]
    pub fn with_max_grad_norm(self, norm: impl Into<Schedule>) -> Self {
        Self { max_grad_norm: Some(norm.into()), ..self }
    }

    /// Gives some parameters a learning rate or a weight decay of their own. A parameter that is in several groups
    /// takes each setting from the last that has it.
    #[must_use]
    pub fn with_group(mut self, group: ParamGroup) -> Self {
        self.groups.push(group);
        Self { prepared: Prepared::default(), ..self }
    }

    /// Whether to keep a moving average of each parameter, which often predicts better than the last value.
    #[must_use]
    pub fn with_averages(self, use_averages: bool) -> Self {
        Self { use_averages, ..self }
    }

    /// Moves the schedules on by one step.
    pub fn step_schedules(&mut self) {
        self.memory.steps += 1;
    }

    /// How often the schedules have moved on.
    pub fn steps(&self) -> u64 {
        self.memory.steps
    }

    /// The learning rate of the next update, outside any group.
    pub fn learn_rate(&self) -> f64 {
        self.fitted(&self.learn_rate).at(self.memory.steps)
    }

    /// The moving average of the parameter with this [id](crate::UpdateRule::update), if one is kept.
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
}

impl Method {
    fn name(self) -> &'static str {
        match self {
            Self::Sgd => "SGD",
            Self::Adam => "Adam",
            Self::RAdam => "RAdam",
            Self::AdamW => "AdamW",
            Self::Momentum => "Momentum",
        }
    }
}
