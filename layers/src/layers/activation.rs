//! Element-wise activations.

use sinew_ops_core::Tensor;

use crate::{Attr, FinalActivation, Layer, Model, Pass, Result, Value};

/// The function that a [`dense`](crate::dense) layer ends in, or that [`activation`] applies alone.
#[derive(Clone, Copy, Debug, PartialEq)]
#[non_exhaustive]
pub enum Activation {
    /// None.
    Identity,
    /// [`Tensor::relu`]
    Relu,
    /// [`Tensor::clipped_linear`]
    ClippedLinear {
        /// The factor on the input.
        slope: f64,
        /// What is added to that.
        offset: f64,
        /// The least output.
        min: f64,
        /// The greatest output.
        max: f64,
    },
    /// [`Tensor::dish`]
    Dish,
    /// [`Tensor::gelu`]
    Gelu,
    /// [`Tensor::hard_swish`]
    HardSwish,
    /// [`Tensor::hard_swish_mobilenet`]
    HardSwishMobilenet,
    /// [`Tensor::mish`]
    Mish,
    /// [`Tensor::sigmoid`]
    Sigmoid,
    /// [`Tensor::swish`]
    Swish,
    /// [`Tensor::tanh`]
    Tanh,
}

impl Activation {
    /// The function of each element.
    pub fn apply(self, x: &Tensor) -> Result<Tensor> {
        match self {
            Self::Identity => Ok(x.clone()),
            Self::Relu => x.relu(),
            Self::ClippedLinear { slope, offset, min, max } => x.clipped_linear(slope, offset, min, max),
            Self::Dish => x.dish(),
            Self::Gelu => x.gelu(),
            Self::HardSwish => x.hard_swish(),
            Self::HardSwishMobilenet => x.hard_swish_mobilenet(),
            Self::Mish => x.mish(),
            Self::Sigmoid => x.sigmoid(),
            Self::Swish => x.swish(),
            Self::Tanh => x.tanh(),
        }
    }

    /// The name of the dense layer that ends in it.
    pub(super) fn name(self) -> &'static str {
        match self {
            Self::Identity => "linear",
            Self::Relu => "relu",
            Self::ClippedLinear { .. } => "clipped_linear",
            Self::Dish => "dish",
            Self::Gelu => "gelu",
            Self::HardSwish => "hard_swish",
            Self::HardSwishMobilenet => "hard_swish_mobilenet",
            Self::Mish => "mish",
            Self::Sigmoid => "sigmoid",
            Self::Swish => "swish",
            Self::Tanh => "tanh",
        }
    }

    pub(super) fn as_final(self) -> Option<FinalActivation> {
        (self == Self::Sigmoid).then_some(FinalActivation::Sigmoid)
    }
}

/// The layer that [`activation`] makes.
#[derive(Debug)]
pub struct Activate(Activation);

impl Activate {
    /// The function that it was made with.
    pub fn function(&self) -> Activation {
        self.0
    }

    /// The function that it applies in this pass, which is none if the pass wants the logits.
    pub fn activation(&self, pass: &Pass) -> Activation {
        if pass.wants_logits() { Activation::Identity } else { self.0 }
    }
}

impl Layer for Activate {
    fn forward(&self, x: &Value, pass: &Pass) -> Result<Value> {
        x.map_array(|x| self.activation(pass).apply(x))
    }

    fn final_activation(&self) -> Option<FinalActivation> {
        self.0.as_final()
    }

    fn built_with(&self) -> Option<(&'static str, Attr)> {
        let Activation::ClippedLinear { slope, offset, min, max } = self.0 else { return None };
        Some(("slope, offset, min, max", [slope, offset, min, max].into()))
    }
}

/// Applies a function to each element of an array. It has no parameters.
pub fn activation(function: Activation) -> Model {
    Model::built_in(format!("{}_activation", function.name()), Activate(function), &[])
}

/// The sigmoid of each element.
pub fn sigmoid_activation() -> Model {
    activation(Activation::Sigmoid)
}

/// Thinc's older name for [`sigmoid_activation`].
pub fn logistic() -> Model {
    Model::built_in("logistic", Activate(Activation::Sigmoid), &[])
}
