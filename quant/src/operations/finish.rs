//! The steps that end every op: scale a sum, add a second tensor, activate, round.

use std::fmt::{self, Display};
use std::str::FromStr;

use sinew_ops_core::elementwise::Formula;
use sinew_ops_core::{DType, Error, Result, Tensor, fusion};

use super::quantize::{centred, round_steps};
use crate::{QDType, QTensor, Quantization};

/// A function that an op applies to its result before rounding it.
///
/// It prints and parses as `identity`, `relu` or `h_swish`.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Activation {
    /// `y`
    #[default]
    Identity,
    /// `max(y, 0)`
    Relu,
    /// `y * clamp(y + 3, 0, 6) / 6`
    HardSwish,
}

impl From<Activation> for fusion::Activation {
    fn from(activation: Activation) -> Self {
        match activation {
            Activation::Identity => Self::Identity,
            Activation::Relu => Self::Relu,
            Activation::HardSwish => Self::HardSwishMobilenet,
        }
    }
}

impl Activation {
    const ALL: [Self; 3] = [Self::Identity, Self::Relu, Self::HardSwish];

    /// `function`, if the int8 kernels compute it.
    pub(crate) fn of(function: fusion::Activation) -> Option<Self> {
        Self::ALL.into_iter().find(|&known| function == known.into())
    }

    pub(crate) fn name(self) -> &'static str {
        match self {
            Self::Identity => "identity",
            Self::Relu => "relu",
            Self::HardSwish => "h_swish",
        }
    }
}

impl Display for Activation {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(self.name())
    }
}

impl FromStr for Activation {
    type Err = Error;

    fn from_str(name: &str) -> Result<Self> {
        let known = Self::ALL.into_iter().find(|known| known.name() == name);
        known.ok_or_else(|| Error::argument("activation", "name", "identity, relu or h_swish", name))
    }
}

/// The form of an op's result. A `&Quantization` with one scale gives a [`QTensor`], and [`Float`] a [`Tensor`].
pub trait Output: sealed::Sealed<<Self as Output>::Value> {
    /// The result.
    type Value;
}

/// Asks an op for an `f32` result, which is never rounded to 8 bits.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub struct Float;

mod sealed {
    use super::{Quantization, Tensor};

    pub trait Sealed<Value> {
        fn quantization(&self) -> Option<&Quantization>;

        fn wrap(self, values: Tensor) -> Value;
    }
}

impl Output for Float {
    type Value = Tensor;
}

impl sealed::Sealed<Tensor> for Float {
    fn quantization(&self) -> Option<&Quantization> {
        None
    }

    fn wrap(self, values: Tensor) -> Tensor {
        values
    }
}

impl Output for &Quantization {
    type Value = QTensor;
}

impl sealed::Sealed<QTensor> for &Quantization {
    fn quantization(&self) -> Option<&Quantization> {
        Some(self)
    }

    fn wrap(self, values: Tensor) -> QTensor {
        QTensor { values, quantization: self.clone() }
    }
}

/// Everything is computed in steps of the output, so that one product takes a sum to the value that is rounded.
#[derive(Clone, Debug, PartialEq)]
pub(crate) struct Finish {
    /// That of the op's last input, if it is added.
    pub(crate) addend: Option<Quantization>,
    pub(crate) activation: Activation,
    /// `None` for `f32`.
    pub(crate) output: Option<Quantization>,
}

impl Finish {
    pub(crate) fn new(op: &str, activation: Activation, output: Option<&Quantization>) -> Result<Self> {
        output.map(|output| output.single_scale(op, "output")).transpose()?;
        Ok(Self { addend: None, activation, output: output.cloned() })
    }

    pub(crate) fn adding(self, op: &str, argument: &str, addend: Option<&QTensor>) -> Result<Self> {
        addend.map(|addend| addend.quantization.expect_activation(op, argument)).transpose()?;
        Ok(Self { addend: addend.map(|addend| addend.quantization.clone()), ..self })
    }

    pub(crate) fn dtype(&self) -> DType {
        self.output.as_ref().map_or(DType::F32, |output| output.dtype().storage())
    }

    /// Whether the result has more bits than `f32` arithmetic keeps.
    pub(crate) fn is_wide(&self) -> bool {
        self.output.as_ref().is_some_and(|output| output.dtype() == QDType::QInt32)
    }

    pub(crate) fn step(&self) -> f32 {
        self.output.as_ref().map_or(1.0, |output| output.scales()[0])
    }

    /// What takes integers of this scale to steps of the output.
    pub(crate) fn factor(&self, scale: f64) -> f64 {
        // Anything this large saturates, and an infinite factor would turn a sum of zero into NaN.
        let limit = if self.output.is_some() { 1e25 } else { f32::MAX.into() };
        (scale / f64::from(self.step())).min(limit)
    }

    /// Finishes `f64` sums with plain ops, rounding wherever the kernels do.
    pub(crate) fn apply(&self, sums: &Tensor, factors: &Tensor, addend: Option<&Tensor>) -> Result<Tensor> {
        static HARD_SWISH: Formula<2> =
            Formula::new("h_swish", ["x", "step"], |[x, step]| [x * ((x * step + 3.0).max(0.0).min(6.0) / 6.0)]);

        let float = if self.is_wide() { DType::F64 } else { DType::F32 };
        let mut steps = sums.cast(float)?.mul(&factors.cast(float)?)?;
        if let Some((addend, from)) = addend.zip(self.addend.as_ref()) {
            steps = steps.add(&centred(addend, from)?.cast(float)?.mul(self.factor(from.scales()[0].into()))?)?;
        }
        let steps = match self.activation {
            Activation::Identity => steps,
            Activation::Relu => steps.relu()?,
            Activation::HardSwish => HARD_SWISH.apply([(&steps).into(), self.step().into()])?,
        };
        self.output.as_ref().map_or_else(|| Ok(steps.clone()), |output| round_steps(&steps, output))
    }
}
