//! Parameters that have settings of their own.

use sinew_layers::{Model, PathPattern};
use sinew_ops_core::Result;

use crate::Schedule;
use crate::checkpoint::named_tensors;

/// Some parameters, with the settings in which they differ from the rest of an [`Optimizer`](crate::Optimizer)'s.
///
/// ```
/// use sinew_train::{Optimizer, ParamGroup};
///
/// let optimizer = Optimizer::adamw(2e-5)
///     .with_group(ParamGroup::new(["head"]).with_learn_rate(1e-3))
///     .with_group(ParamGroup::new(["b", "G"]).with_weight_decay(0.0));
/// ```
#[derive(Clone, Debug)]
#[must_use]
pub struct ParamGroup {
    pub(super) patterns: Vec<String>,
    pub(super) learn_rate: Option<Schedule>,
    pub(super) rate_scale: Option<f64>,
    pub(super) weight_decay: Option<Schedule>,
}

impl ParamGroup {
    /// The parameters that match any of these [patterns](PathPattern). One that matches nothing in the model is an error.
    pub fn new(patterns: impl IntoIterator<Item: Into<String>>) -> Self {
        let patterns = patterns.into_iter().map(Into::into).collect();
        Self { patterns, learn_rate: None, rate_scale: None, weight_decay: None }
    }

    /// Takes the place of the optimizer's learning rate, and so of its schedule.
    pub fn with_learn_rate(self, learn_rate: impl Into<Schedule>) -> Self {
        Self { learn_rate: Some(learn_rate.into()), ..self }
    }

    /// Multiplies the learning rate, which so keeps the shape of its schedule.
    pub fn with_rate_scale(self, scale: f64) -> Self {
        Self { rate_scale: Some(scale), ..self }
    }

    /// Takes the place of the optimizer's weight decay or L2 penalty.
    pub fn with_weight_decay(self, weight_decay: impl Into<Schedule>) -> Self {
        Self { weight_decay: Some(weight_decay.into()), ..self }
    }
}

/// For each id of `model`, the positions of the groups that the parameter is in.
pub(super) fn memberships(groups: &[ParamGroup], model: &Model) -> Result<Vec<Vec<usize>>> {
    // Only an id that has a value has a named path.
    let mut named = model.named_parameters().map(|(path, _)| path);
    let paths: Vec<_> = named_tensors(model).map(|(_, value)| value.and_then(|_| named.next())).collect();
    let mut memberships = vec![Vec::new(); paths.len()];
    for (position, group) in groups.iter().enumerate() {
        for pattern in &group.patterns {
            let pattern: PathPattern = pattern.parse()?;
            pattern.expect_match(paths.iter().flatten().map(String::as_str), "parameter")?;
            for (path, groups) in paths.iter().zip(&mut memberships) {
                if path.as_ref().is_some_and(|path| pattern.matches(path)) {
                    groups.push(position);
                }
            }
        }
    }
    Ok(memberships)
}
