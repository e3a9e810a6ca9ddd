//! The choices of a conversion.

use sinew_layers::{Model, Value};
use sinew_ops_core::Result;

use super::aware::without_rounding;
use super::layers::Int8Affine;
use super::plan::Plan;
use super::planner::conversions;
use crate::{Calibration, Calibrator};

/// Converts a trained model to int8.
///
/// Dense, maxout and convolution layers get qint8 weights and quint8 inputs. A batch norm folds into the convolution
/// before it, and a residual sum and a ReLU or h-swish run inside the kernel. Values stay quantized from one such layer to
/// the next, also through pooling, dropout and reshaping. All other layers stay as they are; see [`float_layers`].
///
/// ```
/// use sinew_layers::{Init, chain, linear, relu};
/// use sinew_ops_core::{DType, Key, Tensor};
/// use sinew_quant::Quantizer;
///
/// let x = Key::new(0, sinew_ops_cpu::cpu())?.normal([100, 20], DType::F32)?;
/// let mut model = chain((relu(64), linear(3)));
/// model.initialize(Init::new().input(&x))?;
///
/// let int8 = Quantizer::new().convert(&model, [&x])?;
/// assert_eq!(int8.at("0")?.param("W")?.dtype(), DType::I8);
/// let error = (int8.predict::<Tensor>(&x)? - model.predict::<Tensor>(&x)?)?;
/// assert!(error.abs()?.max(..)?.item::<f32>()? < 0.05);
/// # Ok::<(), sinew_ops_core::Error>(())
/// ```
#[derive(Clone, Debug, PartialEq)]
#[must_use]
pub struct Quantizer {
    pub(super) calibration: Calibration,
    pub(super) per_channel: bool,
    pub(super) keep: Vec<String>,
}

impl Default for Quantizer {
    fn default() -> Self {
        Self::new()
    }
}

impl Quantizer {
    /// Min-max calibration, a weight scale for each output channel, and every layer that can be converted.
    pub fn new() -> Self {
        Self { calibration: Calibration::MinMax, per_channel: true, keep: Vec::new() }
    }

    /// How the ranges of activations are chosen.
    pub fn calibration(self, calibration: Calibration) -> Self {
        Self { calibration, ..self }
    }

    /// Whether each output channel of a weight has a scale of its own. One for all is no faster, and less exact.
    pub fn per_channel(self, per_channel: bool) -> Self {
        Self { per_channel, ..self }
    }

    /// Leaves the layers at these paths, and all inside them, in floats.
    pub fn keep(self, paths: impl IntoIterator<Item: Into<String>>) -> Self {
        Self { keep: paths.into_iter().map(Into::into).collect(), ..self }
    }

    /// The paths that stay in floats.
    pub fn kept(&self) -> &[String] {
        &self.keep
    }

    /// Calibrates `model` on batches of typical inputs, and gives its int8 form.
    ///
    /// It is an error if the model has no weights yet or no layer to convert, if there is no batch at all, or if the
    /// batches lead to a value that isn't finite.
    pub fn convert(&self, model: &Model, batches: impl IntoIterator<Item: Into<Value>>) -> Result<Model> {
        let mut calibrator = self.calibrator(model)?;
        batches.into_iter().try_for_each(|x| calibrator.observe(x))?;
        calibrator.finish()
    }

    /// Starts a conversion that is given its batches one by one.
    pub fn calibrator(&self, model: &Model) -> Result<Calibrator> {
        Calibrator::new(self, model)
    }

    /// The layers that converting `model` gives, without weights, for [`Model::load`] to fill. `model` needs none
    /// either. Of the choices, only [`keep`](Self::keep) must be what it was.
    pub fn blank(&self, model: &Model) -> Result<Model> {
        self.plan(model)?.blank(model)
    }

    /// What converting `model` does to each of its layers.
    pub fn plan(&self, model: &Model) -> Result<Plan> {
        let conversions = conversions(&without_rounding(model)?, &self.keep)?;
        Ok(Plan(conversions.iter().map(|conversion| (conversion.path.clone(), conversion.form())).collect()))
    }
}

/// The layers of a converted model whose parameters are still floats, with their paths.
pub fn float_layers(model: &Model) -> impl Iterator<Item = (String, &Model)> {
    model.walk().filter(|(_, layer)| layer.param_names().next().is_some() && layer.downcast::<Int8Affine>().is_none())
}
