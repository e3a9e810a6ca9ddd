//! `@optimizers`.

use sinew_train::{Optimizer, Schedule};

use crate::{Registered, Registry, Result, register};

impl Registered for Optimizer {
    const TABLE: &'static str = "optimizers";
    const DESCRIPTION: &'static str = "an optimizer";
}

type Constructor = fn(Schedule) -> Optimizer;

pub(super) fn register(registry: &mut Registry) {
    register! { registry,
        /// Plain gradient descent.
        "SGD.v1"(
            learn_rate: Schedule, L2: Schedule = 0.0, grad_clip: Schedule = 1.0, L2_is_weight_decay: bool = true,
            use_averages: bool = true,
        ) -> Optimizer {
            finish(Optimizer::sgd(learn_rate), L2, L2_is_weight_decay, grad_clip, use_averages)
        }
    }
    let adaptive: [(_, _, Constructor); 2] = [
        ("Adam.v1", "Adam. With `L2` as weight decay, it is AdamW.", Optimizer::adam),
        ("RAdam.v1", "Rectified Adam, which needs no warm-up.", Optimizer::radam),
    ];
    for (name, summary, new) in adaptive {
        register! { registry,
            #[doc = summary]
            name(
                learn_rate: Schedule = 0.001, L2: Schedule = 0.0, beta1: Schedule = 0.9, beta2: Schedule = 0.999,
                eps: Schedule = 1e-8, grad_clip: Schedule = 1.0, L2_is_weight_decay: bool = true,
                use_averages: bool = true,
            ) -> Optimizer {
                let optimizer = new(learn_rate).with_betas(beta1, beta2).with_eps(eps);
                finish(optimizer, L2, L2_is_weight_decay, grad_clip, use_averages)
            }
        }
    }
}

fn finish(optimizer: Optimizer, l2: Schedule, is_decay: bool, clip: Schedule, averages: bool) -> Result<Optimizer> {
    let optimizer = if is_decay { optimizer.with_weight_decay(l2) } else { optimizer.with_l2_penalty(l2) };
    let optimizer = optimizer.with_grad_clip(clip).with_averages(averages);
    optimizer.check()?;
    Ok(optimizer)
}
