//! Element-wise activations.

use crate::{Activation, Attr, FinalActivation, Layer, Model, Pass, Result, Role, Value};

/// The name of the dense layer that ends in `activation`.
pub(super) fn dense_name(activation: Activation) -> &'static str {
    if activation == Activation::Identity { "linear" } else { activation.name() }
}

pub(super) fn as_final(activation: Activation) -> Option<FinalActivation> {
    (activation == Activation::Sigmoid).then_some(FinalActivation::Sigmoid)
}

/// The layer that [`activation`] makes.
#[derive(Debug)]
pub struct Activate(Activation);

impl Activate {
    /// The function that it was made with.
    pub fn function(&self) -> Activation {
        self.0
    }
}

impl Layer for Activate {
    fn forward(&self, x: &Value, pass: &Pass) -> Result<Value> {
        x.map_array(|x| if pass.wants_logits() { Ok(x.clone()) } else { self.0.apply(x) })
    }

    fn role(&self, _: &Model) -> Role {
        Role::Activation(self.0)
    }

    fn final_activation(&self) -> Option<FinalActivation> {
        as_final(self.0)
    }

    fn built_with(&self) -> Option<(&'static str, Attr)> {
        if let Activation::ScaledHardSwish { scale, shift } = self.0 {
            return Some(("scale, shift", [scale, shift].into()));
        }
        let Activation::ClippedLinear { slope, offset, min, max } = self.0 else { return None };
        Some(("slope, offset, min, max", [slope, offset, min, max].into()))
    }
}

/// Applies a function to each element of an array. It has no parameters.
pub fn activation(function: Activation) -> Model {
    Model::built_in(format!("{}_activation", dense_name(function)), Activate(function), &[])
}

/// The sigmoid of each element.
pub fn sigmoid_activation() -> Model {
    activation(Activation::Sigmoid)
}

/// Thinc's older name for [`sigmoid_activation`].
pub fn logistic() -> Model {
    Model::built_in("logistic", Activate(Activation::Sigmoid), &[])
}
