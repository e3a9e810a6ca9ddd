//! Watching a float model run, and then converting it.

use std::collections::BTreeMap;
use std::fmt::{self, Debug};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use sinew_layers::{Model, Value};
use sinew_ops_core::{DType, Error, Result, Tensor};

use super::affine::{Affine, substitute};
use super::aware::without_rounding;
use super::calibration::Observer;
use super::layers::int8_layer;
use super::planner::{Conversion, Edge, conversions};
use super::weights::Weights;
use crate::{Quantization, Quantizer};

type Shared = Arc<Mutex<Observer>>;

/// A conversion in progress, which [`Quantizer::calibrator`] starts. Show it typical inputs, then finish it.
#[must_use]
pub struct Calibrator {
    model: Model,
    /// The model with each layer whose input or output is watched inside a probe.
    probed: Model,
    conversions: Vec<Conversion>,
    observers: BTreeMap<Edge, Shared>,
    per_channel: bool,
    /// The first batch, with which the result is tried.
    sample: Option<Value>,
}

impl Calibrator {
    pub(super) fn new(quantizer: &Quantizer, model: &Model) -> Result<Self> {
        quantizer.calibration.check()?;
        if !model.is_initialized() {
            return Err(Error::invalid("the model has no weights to quantize yet: train or load it first"));
        }
        let mut model = without_rounding(model)?;
        // Each layer rounds a weight in its own way.
        model.untie();
        if model.dtype().is_some_and(DType::is_half) {
            model.cast(DType::F32)?;
        }
        let conversions = conversions(&model, &quantizer.keep)?;
        if conversions.is_empty() {
            return Err(Error::invalid("the model has no dense, maxout or convolution layer in floats to quantize"));
        }
        let edges = conversions.iter().flat_map(Conversion::edges).flatten().cloned();
        let observers: BTreeMap<_, _> = edges.map(|edge| (edge, Observer::new(quantizer.calibration))).collect();
        let observers = observers.into_iter().map(|(edge, observer)| (edge, Arc::new(Mutex::new(observer)))).collect();
        let probed = probed(&model, &observers)?;
        Ok(Self { model, probed, conversions, observers, per_channel: quantizer.per_channel, sample: None })
    }

    /// Runs the float model on a batch, and notes the values on the way. One that isn't finite is an error.
    pub fn observe(&mut self, x: impl Into<Value>) -> Result<()> {
        let x = x.into().map(Tensor::widen)?;
        // The plain model's own error, if it has one, names the layer by its true path.
        self.probed.predict::<Value>(&x).map_err(|error| self.model.predict::<Value>(&x).err().unwrap_or(error))?;
        self.sample.get_or_insert(x);
        Ok(())
    }

    /// The int8 model. It has the tree of the float model, and takes and gives the same, with `f32` in
    /// place of half precision.
    pub fn finish(self) -> Result<Model> {
        let seen_nothing = self.observers.values().all(|observer| lock(observer).is_empty());
        let Some(sample) = self.sample.as_ref().filter(|_| !seen_nothing) else {
            return Err(Error::invalid("the calibration data is empty"));
        };
        let mut int8 = self.model.clone();
        for conversion in &self.conversions {
            let path = &conversion.path;
            let original = self.model.at(path)?;
            let place = |error: Error| match original.name() {
                name if path.is_empty() => error.within(format_args!("layer {name}")),
                name => error.within(format_args!("layer {path} ({name})")),
            };
            substitute(&mut int8, path, self.convert(conversion, original).map_err(place)?)?;
        }
        int8.predict::<Value>(sample)?;
        Ok(int8)
    }

    fn convert(&self, conversion: &Conversion, original: &Model) -> Result<Model> {
        let [input, residual, output] =
            conversion.edges().map(|edge| edge.map(|edge| self.quantization(edge)).transpose());
        let quantizations = [input?, residual?, output?];
        let mut layer = int8_layer(conversion.form(), original, quantizations.each_ref().map(Option::as_ref))?;
        if let Some((affine, input)) = Affine::of(original).zip(quantizations[0].as_ref()) {
            let mut weights = Weights::of(affine, original)?;
            if let Some(norm) = &conversion.batch_norm {
                weights = weights.fold(self.model.at(norm)?)?;
            }
            weights.store(&mut layer, input, self.per_channel)?;
        }
        Ok(layer)
    }

    fn quantization(&self, edge: &Edge) -> Result<Quantization> {
        match lock(&self.observers[edge]) {
            observer if observer.is_empty() => Err(Error::invalid("no calibration data reached it; keep it in floats")),
            observer => observer.quantization(),
        }
    }
}

impl Debug for Calibrator {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let layers: Vec<_> = self.conversions.iter().map(|conversion| &conversion.path).collect();
        f.debug_struct("Calibrator").field("layers", &layers).finish_non_exhaustive()
    }
}

fn lock(observer: &Shared) -> MutexGuard<'_, Observer> {
    observer.lock().unwrap_or_else(PoisonError::into_inner)
}

fn probed(model: &Model, observers: &BTreeMap<Edge, Shared>) -> Result<Model> {
    let mut probed = model.clone();
    // A probe lengthens the paths below it, so children come before their parents.
    for (path, _) in model.walk().collect::<Vec<_>>().into_iter().rev() {
        let [before, after] = [Edge::Before, Edge::After].map(|edge| observers.get(&edge(path.clone())).cloned());
        if before.is_none() && after.is_none() {
            continue;
        }
        let probe = Model::from_fn("calibration", move |x, pass| {
            let show =
                |observer: &Option<Shared>, x: &Value| observer.iter().try_for_each(|at| lock(at).observe(x.array()?));
            show(&before, x)?;
            let y = pass.child(0)?.forward(x)?;
            show(&after, &y).map(|()| y)
        });
        let layer = probed.at_mut(&path)?;
        *layer = probe.with_child(layer.clone());
    }
    Ok(probed)
}
