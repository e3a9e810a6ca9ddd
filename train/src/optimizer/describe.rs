//! An optimizer's settings as a run's identity holds them. One that isn't in use is left out, so that a checkpoint from
//! before it existed is still that of the same run.

use super::{Method, Optimizer};
use crate::Schedule;

impl Optimizer {
    /// The settings that may change from step to step, by name.
    pub(crate) fn schedules(&self) -> Vec<(String, Schedule)> {
        let l2 = if self.l2_is_weight_decay { "weight decay" } else { "L2 penalty" };
        let own = [
            ("learn_rate", Some(&self.learn_rate)),
            ("beta1", Some(&self.beta1)),
            ("beta2", Some(&self.beta2)),
            ("eps", Some(&self.eps)),
            (l2, Some(&self.l2)),
            ("grad_clip", Some(&self.grad_clip)),
            ("max_grad_norm", self.max_grad_norm.as_ref()),
            ("momentum", (self.method == Method::Momentum).then_some(&self.momentum)),
        ];
        let mut all = Vec::from(own.map(|(name, schedule)| (name.to_owned(), schedule)));
        for (number, group) in (1..).zip(&self.groups) {
            all.push((format!("learn_rate in group {number}"), group.learn_rate.as_ref()));
            all.push((format!("{l2} in group {number}"), group.weight_decay.as_ref()));
        }
        all.into_iter().filter_map(|(name, schedule)| Some((name, self.fitted(schedule?).into_owned()))).collect()
    }

    /// Each setting's name and value.
    pub(crate) fn describe(&self) -> Vec<(String, String)> {
        let mut all: Vec<_> =
            self.schedules().into_iter().map(|(name, schedule)| (name, schedule.describe())).collect();
        all.push(("method".into(), self.method.name().into()));
        all.push(("use_averages".into(), self.use_averages.to_string()));
        if self.method == Method::Momentum {
            all.push(("dampening".into(), self.dampening.to_string()));
            all.push(("nesterov".into(), self.nesterov.to_string()));
        }
        for (number, group) in (1..).zip(&self.groups) {
            all.push((format!("group {number}"), group.patterns.join(", ")));
            all.extend(group.rate_scale.map(|scale| (format!("rate_scale in group {number}"), scale.to_string())));
        }
        all
    }
}
