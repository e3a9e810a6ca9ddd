//! int8 models in configs and in folders.
//!
//! An int8 model's config is the float model's inside `int8.v2`, so it needs no names for the int8 layers themselves.

use sinew_layers::{Model, Value};
use sinew_quant::{Plan, Quantizer, quantization_aware};

use crate::{Config, Error, Json, Registry, Result, SavedModel, json, register};

pub(crate) fn register(registry: &mut Registry) {
    register! { registry,
        /// `int8.v2` with the plan that leaves the layers at the paths in `keep` in floats.
        "int8.v1"(layer: Model, keep: Vec<String> = []) -> Model { Quantizer::new().keep(keep).blank(&layer) }
        /// The int8 form of `layer`, for a saved model to fill. `plan` says what became of each layer.
        "int8.v2"(layer: Model, plan: Vec<String>) -> Model { Plan::from_lines(plan)?.blank(&layer) }
        /// `layer` with its weights and inputs rounded as int8 will round them, for training.
        "quantization_aware.v1"(layer: Model) -> Model { quantization_aware(&layer) }
    }
}

impl SavedModel {
    /// The int8 form of this model, calibrated on `batches`, with a config that builds it. It saves and loads like any
    /// other.
    pub fn quantize<X: Into<Value>>(
        &self,
        quantizer: &Quantizer,
        batches: impl IntoIterator<Item = Result<X>>,
    ) -> Result<Self> {
        let plan = quantizer.plan(&self.model)?.lines();
        let config = self.config.with_model_inside(json!({"@layers": "int8.v2", "plan": plan}))?;
        let mut calibrator = quantizer.calibrator(&self.model)?;
        batches.into_iter().try_for_each(|x| calibrator.observe(x?))?;
        Ok(Self { config, model: calibrator.finish()?, ..self.clone() })
    }
}

impl Config {
    /// The config of [`quantization_aware`] of this one's `[model]`.
    pub fn quantization_aware(&self) -> Result<Self> {
        self.with_model_inside(json!({"@layers": "quantization_aware.v1"}))
    }

    fn with_model_inside(&self, mut wrapper: Json) -> Result<Self> {
        let mut sections = self.to_json();
        wrapper["layer"] = self.get("model").ok_or_else(|| Error::invalid("the config has no [model]"))?.clone();
        sections["model"] = wrapper;
        Self::from_json(sections)
    }
}
