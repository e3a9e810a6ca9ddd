//! Layers that end in a softmax.

use std::borrow::Cow;

use sinew_ops_core::Tensor;

use super::dense::{affine, with_affine};
use crate::setting::Setting;
use crate::{Attr, DenseBuilder, Error, FinalActivation, Initializer, Layer, Model, Pass, Result, Value};

const SETTINGS: &[Setting] = &[Setting::of::<f64>("softmax_temperature"), Setting::of::<bool>("softmax_normalize")];

/// The layer that [`softmax`] makes. It has `W` of shape `[nO, nI]` and `b` of `[nO]`, and the attributes
/// `softmax_temperature` and `softmax_normalize`.
#[derive(Debug)]
#[non_exhaustive]
pub struct Softmax;

impl Softmax {
    /// What the layer makes of the result of its affine map. A layer that stands in for it can share this.
    pub fn finish(scores: Tensor, pass: &Pass) -> Result<Tensor> {
        if !(pass.is_training() || pass.wants_logits() || pass.attr("softmax_normalize")?) {
            return Ok(scores);
        }
        let temperature = temperature(pass.model())?;
        let logits = if temperature == 1.0 { scores } else { scores.div(temperature)? };
        if pass.wants_logits() { Ok(logits) } else { logits.softmax(-1) }
    }
}

impl Layer for Softmax {
    fn forward(&self, x: &Value, pass: &Pass) -> Result<Value> {
        x.map_array(|x| Self::finish(affine(x, pass)?, pass))
    }

    fn takes_adapter(&self) -> bool {
        true
    }

    fn check(&self, model: &Model) -> Result<()> {
        temperature(model).map(drop)
    }

    fn final_activation(&self) -> Option<FinalActivation> {
        Some(FinalActivation::Softmax)
    }
}

fn temperature(model: &Model) -> Result<f64> {
    match model.attr::<f64>("softmax_temperature")? {
        temperature if temperature > 0.0 => Ok(temperature),
        temperature => Err(Error::argument(model.name(), "temperature", "a number above 0", temperature)),
    }
}

/// `softmax(x · Wᵀ + b)`: a probability for each of `classes`. The weights start at zero.
pub fn softmax(classes: impl Into<Option<usize>>) -> SoftmaxBuilder {
    let model = with_affine(Model::built_in("softmax", Softmax, SETTINGS), classes.into(), Initializer::zeros());
    SoftmaxBuilder(DenseBuilder::new(model)).normalize_outputs(true).temperature(1.0)
}

/// A softmax with options still to choose. Combinators take it as it is; [`build`](Self::build) gives the model.
#[derive(Clone, Debug)]
#[must_use]
pub struct SoftmaxBuilder(DenseBuilder);

impl SoftmaxBuilder {
    /// The width of the input, `nI`. By default it is inferred.
    pub fn inputs(self, width: impl Into<Option<usize>>) -> Self {
        Self(self.0.inputs(width))
    }

    /// How the weights `W` are drawn. `None` keeps them zero.
    pub fn init_weights(self, initializer: impl Into<Option<Initializer>>) -> Self {
        Self(self.0.init_weights(initializer))
    }

    /// How the bias `b` is drawn. `None` keeps it zero.
    pub fn init_bias(self, initializer: impl Into<Option<Initializer>>) -> Self {
        Self(self.0.init_bias(initializer))
    }

    /// What the scores are divided by. The default is 1.
    pub fn temperature(self, temperature: f64) -> Self {
        self.with_attr("softmax_temperature", temperature)
    }

    /// Whether prediction gives probabilities, as it does by default. The plain scores are enough to pick a class.
    pub fn normalize_outputs(self, normalize_outputs: bool) -> Self {
        self.with_attr("softmax_normalize", normalize_outputs)
    }

    /// The layer.
    pub fn build(self) -> Model {
        self.0.build()
    }

    /// [Builds](Self::build) the layer, and [names](Model::named) it.
    pub fn named(self, name: impl Into<Cow<'static, str>>) -> Model {
        self.build().named(name)
    }

    fn with_attr(self, name: &'static str, value: impl Into<Attr>) -> Self {
        Self(DenseBuilder::new(self.build().with_attr(name, value)))
    }
}

impl From<SoftmaxBuilder> for Model {
    fn from(builder: SoftmaxBuilder) -> Self {
        builder.build()
    }
}

struct SoftmaxActivation;

impl Layer for SoftmaxActivation {
    fn forward(&self, x: &Value, pass: &Pass) -> Result<Value> {
        x.map_array(|x| {
            if x.rank() == 1 && pass.lengths().is_some() {
                return Err(Error::invalid("expected rows of scores, got a vector that joins several sequences"));
            }
            if pass.wants_logits() { Ok(x.clone()) } else { x.softmax(-1) }
        })
    }

    fn final_activation(&self) -> Option<FinalActivation> {
        Some(FinalActivation::Softmax)
    }
}

/// The softmax of each row. It has no parameters.
pub fn softmax_activation() -> Model {
    Model::built_in("softmax_activation", SoftmaxActivation, &[])
}
