//! Layers that end in a softmax.

use sinew_ops_core::Tensor;

use super::dense::{affine, with_affine};
use crate::{DenseBuilder, Error, FinalActivation, Initializer, Layer, Model, Pass, Result, Value};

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
pub fn softmax(classes: impl Into<Option<usize>>) -> DenseBuilder {
    softmax_with(classes, 1.0, true)
}

/// A [`softmax`] of the scores divided by `temperature`. Without `normalize_outputs`, prediction gives the plain
/// scores, which is enough to pick the best class.
pub fn softmax_with(classes: impl Into<Option<usize>>, temperature: f64, normalize_outputs: bool) -> DenseBuilder {
    let model = with_affine(Model::new("softmax", Softmax), classes.into(), Initializer::zeros());
    DenseBuilder::new(
        model.with_attr("softmax_normalize", normalize_outputs).with_attr("softmax_temperature", temperature),
    )
}

struct SoftmaxActivation;

impl Layer for SoftmaxActivation {
    fn forward(&self, x: &Value, pass: &Pass) -> Result<Value> {
        x.map_array(|x| if pass.wants_logits() { Ok(x.clone()) } else { x.softmax(-1) })
    }

    fn final_activation(&self) -> Option<FinalActivation> {
        Some(FinalActivation::Softmax)
    }
}

/// The softmax of each row. It has no parameters.
pub fn softmax_activation() -> Model {
    Model::new("softmax_activation", SoftmaxActivation)
}
