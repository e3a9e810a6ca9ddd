//! `@optimizers`.

use sinew_train::{Optimizer, ParamGroup, Schedule};

use crate::{Argument, Json, Registered, Registry, Result, Slot, did_you_mean, register};

impl Registered for Optimizer {
    const TABLE: &'static str = "optimizers";
    const DESCRIPTION: &'static str = "an optimizer";
}

const GROUP_KEYS: [&str; 4] = ["paths", "learn_rate", "rate_scale", "weight_decay"];

impl Argument for ParamGroup {
    fn expected() -> String {
        "a section with `paths`, and any of `learn_rate`, `rate_scale` and `weight_decay`".into()
    }

    fn read(slot: &Slot) -> Result<Self> {
        let section = slot.value().as_object().ok_or_else(|| slot.mismatch())?;
        if let Some(key) = section.keys().find(|key| !GROUP_KEYS.contains(&key.as_str())) {
            return Err(
                slot.error(format!("a group has no setting `{key}`{}", did_you_mean(key, GROUP_KEYS.into_iter())))
            );
        }
        let value = |key| section.get(key).unwrap_or(&Json::Null);
        let mut group = Self::new(slot.child::<Vec<String>>("paths", value("paths"))?);
        if let Some(rate) = slot.child::<Option<Schedule>>("learn_rate", value("learn_rate"))? {
            group = group.with_learn_rate(rate);
        }
        if let Some(scale) = slot.child("rate_scale", value("rate_scale"))? {
            group = group.with_rate_scale(scale);
        }
        if let Some(decay) = slot.child::<Option<Schedule>>("weight_decay", value("weight_decay"))? {
            group = group.with_weight_decay(decay);
        }
        Ok(group)
    }
}

/// Groups in the order written. Their names are only for the reader.
struct Groups(Vec<ParamGroup>);

impl Argument for Groups {
    fn expected() -> String {
        "a section of parameter groups".into()
    }

    fn read(slot: &Slot) -> Result<Self> {
        let named: Vec<(String, ParamGroup)> = slot.entries()?;
        Ok(Self(named.into_iter().map(|(_, group)| group).collect()))
    }
}

type Constructor = fn(Schedule) -> Optimizer;

pub(super) fn register(registry: &mut Registry) {
    register! { registry,
        /// PyTorch's AdamW.
        "AdamW.v1"(
            learn_rate: Schedule = 0.001, weight_decay: Schedule = 0.01, beta1: Schedule = 0.9, beta2: Schedule = 0.999,
            eps: Schedule = 1e-8, use_averages: bool = false, max_grad_norm: Option<Schedule> = null,
            groups: Option<Groups> = null,
        ) -> Optimizer {
            let optimizer = Optimizer::adamw(learn_rate).with_betas(beta1, beta2).with_eps(eps);
            finish(optimizer.with_weight_decay(weight_decay), use_averages, max_grad_norm, groups)
        }
        /// PyTorch's SGD. `momentum` is usually 0.9.
        "Momentum.v1"(
            momentum: Schedule, learn_rate: Schedule = 0.001, dampening: f64 = 0.0, nesterov: bool = false,
            weight_decay: Schedule = 0.0, use_averages: bool = false, max_grad_norm: Option<Schedule> = null,
            groups: Option<Groups> = null,
        ) -> Optimizer {
            let optimizer = Optimizer::momentum(learn_rate, momentum).with_dampening(dampening).with_nesterov(nesterov);
            finish(optimizer.with_weight_decay(weight_decay), use_averages, max_grad_norm, groups)
        }
        /// Plain gradient descent.
        "SGD.v1"(
            learn_rate: Schedule, L2: Schedule = 0.0, grad_clip: Schedule = 1.0, L2_is_weight_decay: bool = true,
            use_averages: bool = true,
        ) -> Optimizer {
            let optimizer = Optimizer::sgd(learn_rate).with_grad_clip(grad_clip);
            finish(with_l2(optimizer, L2, L2_is_weight_decay), use_averages, None, None)
        }
    }
    // Thinc's names keep Thinc's arguments, so that a filled config is one that Thinc reads.
    let adaptive: [(_, _, _, Constructor); 2] = [
        ("Adam.v1", "Adam.v2", "Thinc's Adam.", Optimizer::adam),
        ("RAdam.v1", "RAdam.v2", "Rectified Adam, which needs no warm-up.", Optimizer::radam),
    ];
    for (first, second, summary, new) in adaptive {
        register! { registry,
            #[doc = summary]
            first(
                learn_rate: Schedule = 0.001, L2: Schedule = 0.0, beta1: Schedule = 0.9, beta2: Schedule = 0.999,
                eps: Schedule = 1e-8, grad_clip: Schedule = 1.0, L2_is_weight_decay: bool = true,
                use_averages: bool = true,
            ) -> Optimizer {
                let optimizer = new(learn_rate).with_betas(beta1, beta2).with_eps(eps).with_grad_clip(grad_clip);
                finish(with_l2(optimizer, L2, L2_is_weight_decay), use_averages, None, None)
            }
            /// As v1, with clipping by the global norm and with groups.
            second(
                learn_rate: Schedule = 0.001, L2: Schedule = 0.0, beta1: Schedule = 0.9, beta2: Schedule = 0.999,
                eps: Schedule = 1e-8, grad_clip: Schedule = 1.0, L2_is_weight_decay: bool = true,
                use_averages: bool = true, max_grad_norm: Option<Schedule> = null, groups: Option<Groups> = null,
            ) -> Optimizer {
                let optimizer = new(learn_rate).with_betas(beta1, beta2).with_eps(eps).with_grad_clip(grad_clip);
                finish(with_l2(optimizer, L2, L2_is_weight_decay), use_averages, max_grad_norm, groups)
            }
        }
    }
}

fn with_l2(optimizer: Optimizer, l2: Schedule, is_decay: bool) -> Optimizer {
    if is_decay { optimizer.with_weight_decay(l2) } else { optimizer.with_l2_penalty(l2) }
}

/// Adds the settings that all optimizers have.
fn finish(
    mut optimizer: Optimizer,
    use_averages: bool,
    max_grad_norm: Option<Schedule>,
    groups: Option<Groups>,
) -> Result<Optimizer> {
    if let Some(norm) = max_grad_norm {
        optimizer = optimizer.with_max_grad_norm(norm);
    }
    let groups = groups.into_iter().flat_map(|Groups(groups)| groups);
    let optimizer = groups.fold(optimizer.with_averages(use_averages), Optimizer::with_group);
    optimizer.check()?;
    Ok(optimizer)
}
