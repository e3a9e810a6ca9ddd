//! An affine map and an activation: `Linear`, `Relu`, `Gelu` and their like.

use sinew_ops_core::Tensor;
use sinew_ops_core::extend::Meta;

use super::activation::{as_final, dense_name};
use super::expect_input_width;
use crate::setting::Setting;
use crate::{Activation, DenseBuilder, Epilogue, Error, FinalActivation, Initializer, Layer, Model, Pass, Result};
use crate::{Role, Tail, Value};

const CLIPPING: &[Setting] = &[
    Setting::of::<f64>("slope"),
    Setting::of::<f64>("offset"),
    Setting::of::<f64>("min_val"),
    Setting::of::<f64>("max_val"),
];

/// The layer that [`dense`] makes. It has `W` of shape `[nO, nI]` and, unless it was built without, `b` of `[nO]`.
#[derive(Debug)]
pub struct Dense(Activation);

impl Dense {
    /// The function after the affine map of `model`, which holds this layer.
    pub fn activation(&self, model: &Model) -> Result<Activation> {
        let Activation::ClippedLinear { .. } = self.0 else { return Ok(self.0) };
        let (min, max) = (model.attr("min_val")?, model.attr("max_val")?);
        Ok(Activation::ClippedLinear { slope: model.attr("slope")?, offset: model.attr("offset")?, min, max })
    }
}

impl Layer for Dense {
    fn forward(&self, x: &Value, pass: &Pass) -> Result<Value> {
        let activation = if pass.wants_logits() { Activation::Identity } else { self.activation(pass.model())? };
        x.map_array(|x| affine_with(x, pass, Epilogue::new().activation(activation)))
    }

    fn takes_adapter(&self) -> bool {
        true
    }

    fn role(&self, _: &Model) -> Role {
        if self.0 == Activation::Identity { Role::Biased } else { Role::Other }
    }

    fn forward_with(&self, x: &Value, pass: &Pass, tail: Tail) -> Result<Value> {
        let (x, outputs) = (x.array()?, pass.dim("nO")?);
        let is_like_result =
            |other: &Meta| x.rank() > 0 && *other == x.meta().with_shape(x.meta().shape.with(x.rank() - 1, outputs));
        tail.run(is_like_result, |epilogue| affine_with(x, pass, epilogue))
    }

    fn check(&self, model: &Model) -> Result<()> {
        match self.activation(model)? {
            Activation::ClippedLinear { min, max, .. } if min > max => {
                Err(Error::argument(model.name(), "max_val", format_args!("at least `min_val`, {min}"), max))
            }
            _ => Ok(()),
        }
    }

    fn final_activation(&self) -> Option<FinalActivation> {
        as_final(self.0)
    }
}

pub(super) fn affine(x: &Tensor, pass: &Pass) -> Result<Tensor> {
    affine_with(x, pass, Epilogue::new())
}

fn affine_with(x: &Tensor, pass: &Pass, epilogue: Epilogue<'_>) -> Result<Tensor> {
    let residual = pass.adapter_output(expect_input_width(x, pass)?, epilogue.residual)?;
    let epilogue = Epilogue::new().activation(epilogue.activation).residual(&residual);
    x.linear_with(pass.param("W")?, epilogue.bias(pass.maybe_param("b")?))
}

/// Declares what [`affine`] needs.
pub(super) fn with_affine(model: Model, outputs: Option<usize>, weights: Initializer) -> Model {
    let model = model.with_dim("nO", outputs).with_dim("nI", None);
    model.with_param("W", ["nO", "nI"], weights).with_param("b", ["nO"], Initializer::zeros())
}

/// `activation(x · Wᵀ + b)`, with `outputs` columns, or as many as the sample output has if that is `None`.
///
/// `W` is `[nO, nI]` and `b` is `[nO]`. The weights start as Thinc's do: zero for a sigmoid, He normal for dish, GELU
/// and the swishes, and otherwise Glorot uniform.
pub fn dense(outputs: impl Into<Option<usize>>, activation: Activation) -> DenseBuilder {
    use Activation::*;
    let weights = match activation {
        Sigmoid => Initializer::zeros(),
        Dish | Gelu | GeluApprox | HardSwish | HardSwishMobilenet | Swish => Initializer::he_normal(),
        _ => Initializer::glorot_uniform(),
    };
    let mut model =
        with_affine(Model::built_in(dense_name(activation), Dense(activation), &[]), outputs.into(), weights);
    if let ClippedLinear { slope, offset, min, max } = activation {
        model = model.reading(CLIPPING).with_attr("slope", slope).with_attr("offset", offset);
        model = model.with_attr("min_val", min).with_attr("max_val", max);
    }
    DenseBuilder::new(model)
}

macro_rules! shorthands {
    ($($(#[$doc:meta])+ fn $name:ident($($argument:ident),*) = $activation:expr;)+) => {$(
        $(#[$doc])+
        pub fn $name(outputs: impl Into<Option<usize>> $(, $argument: f64)*) -> DenseBuilder {
            dense(outputs, $activation)
        }
    )+};
}

shorthands! {
    /// A [`dense`] layer with no activation.
    fn linear() = Activation::Identity;
    /// A [`dense`] layer that ends in `max(x, 0)`.
    fn relu() = Activation::Relu;
    /// A [`dense`] layer that ends in `slope * x + offset`, limited to `min..=max`.
    fn clipped_linear(slope, offset, min, max) = Activation::ClippedLinear { slope, offset, min, max };
    /// A [`dense`] layer whose outputs are limited to `0..=k`.
    fn relu_k(k) = Activation::ClippedLinear { slope: 1.0, offset: 0.0, min: 0.0, max: k };
    /// A [`dense`] layer that ends in `0.2 * x + 0.5`, limited to `0..=1`.
    fn hard_sigmoid() = Activation::ClippedLinear { slope: 0.2, offset: 0.5, min: 0.0, max: 1.0 };
    /// A [`dense`] layer whose outputs are limited to `-1..=1`.
    fn hard_tanh() = Activation::ClippedLinear { slope: 1.0, offset: 0.0, min: -1.0, max: 1.0 };
    /// A [`dense`] layer that ends in [`Tensor::dish`].
    fn dish() = Activation::Dish;
    /// A [`dense`] layer that ends in [`Tensor::gelu`].
    fn gelu() = Activation::Gelu;
    /// A [`dense`] layer that ends in [`Tensor::hard_swish`].
    fn hard_swish() = Activation::HardSwish;
    /// A [`dense`] layer that ends in [`Tensor::hard_swish_mobilenet`].
    fn hard_swish_mobilenet() = Activation::HardSwishMobilenet;
    /// A [`dense`] layer that ends in [`Tensor::mish`].
    fn mish() = Activation::Mish;
    /// A [`dense`] layer that ends in [`Tensor::sigmoid`].
    fn sigmoid() = Activation::Sigmoid;
    /// A [`dense`] layer that ends in [`Tensor::swish`].
    fn swish() = Activation::Swish;
}
