//! Brings a config up to date with a model whose layers were replaced.

use serde_json::json;
use sinew_layers::{Attr, Model};

use crate::config::{POSITIONAL, Table};
use crate::{Config, Error, Json, Registry, Result};

/// The layers that a head is made of, with the function that builds each from its dimensions and attributes.
const FUNCTIONS: [(&str, &str); 22] = [
    ("linear", "Linear.v1"),
    ("softmax", "Softmax.v2"),
    ("sigmoid", "Sigmoid.v1"),
    ("relu", "Relu.v1"),
    ("gelu", "Gelu.v1"),
    ("mish", "Mish.v1"),
    ("swish", "Swish.v1"),
    ("dish", "Dish.v1"),
    ("hard_swish", "HardSwish.v1"),
    ("hard_swish_mobilenet", "HardSwishMobilenet.v1"),
    ("clipped_linear", "ClippedLinear.v1"),
    ("maxout", "Maxout.v1"),
    ("layer_norm", "LayerNorm.v1"),
    ("batch_norm", "BatchNorm.v1"),
    ("dropout", "Dropout.v1"),
    ("softmax_activation", "softmax_activation.v1"),
    ("sigmoid_activation", "sigmoid_activation.v1"),
    ("flatten", "flatten.v1"),
    ("noop", "noop.v1"),
    ("chain", "chain.v1"),
    ("residual", "residual.v1"),
    ("with_array", "with_array.v1"),
];

/// The arguments whose attributes have other names.
const ATTRIBUTES: [(&str, &str); 3] =
    [("rate", "dropout_rate"), ("temperature", "softmax_temperature"), ("normalize_outputs", "softmax_normalize")];

impl Registry {
    /// `config`, with new sections for the layers of `model` that it would not load. It is an error if there are
    /// none that do.
    pub(super) fn synced(&self, config: &Config, model: &Model) -> Result<Config> {
        let mut rebuilt: Model = self.build(config, "model")?;
        rebuilt.to_device(model.device())?;
        let Err(misfit) = rebuilt.load_from(model) else { return Ok(config.clone()) };
        // A part can be loaded alone only if it holds all its parameters.
        let mut untied = model.clone();
        untied.untie();
        let mut sections = config.to_json();
        let section = self.mended(&sections["model"], &untied);
        sections["model"] = section.ok_or_else(|| Error::invalid(format!("{misfit}; put that layer in the config")))?;
        Config::from_json(sections)
    }

    /// The least change to `section` with which it loads `layer`.
    fn mended(&self, section: &Json, layer: &Model) -> Option<Json> {
        let fitting = |section: Json| self.loads(&section, layer).then_some(section);
        if section["@layers"] == "lora.v1" && !layer.walk().any(|(_, layer)| layer.has_adapter()) {
            // The adapters were merged.
            return self.mended(&section["layer"], layer);
        }
        fitting(section.clone())
            .or_else(|| fitting(with_widths(section, layer)))
            .or_else(|| fitting(self.with_children_mended(section, layer)?))
            .or_else(|| fitting(self.section_of(layer)?))
    }

    fn loads(&self, section: &Json, layer: &Model) -> bool {
        let load = || {
            let mut built: Model = self.build(&Config::from_json(json!({"model": section}))?, "model")?;
            built.to_device(layer.device())?;
            built.load_from(layer)
        };
        load().is_ok()
    }

    fn with_children_mended(&self, section: &Json, layer: &Model) -> Option<Json> {
        let mut section = section.clone();
        let inner = layers_in(&mut section);
        if inner.len() != layer.children().len() {
            return None;
        }
        for (inner, child) in inner.into_iter().zip(layer.children()) {
            *inner = self.mended(inner, child)?;
        }
        Some(section)
    }

    /// A new section for `layer`, with every argument written out.
    fn section_of(&self, layer: &Model) -> Option<Json> {
        let &(_, name) = FUNCTIONS.iter().find(|(kind, _)| *kind == layer.name())?;
        let name = if name == "Linear.v1" && !has_bias(layer) { "Linear.v2" } else { name };
        let children: Vec<_> = layer.children().iter().map(|child| self.section_of(child)).collect::<Option<_>>()?;
        let mut section = Table::from_iter([("@layers".to_owned(), name.into())]);
        for parameter in &self.tables.get("layers")?.get(name)?.parameters {
            let value = match parameter.name {
                POSITIONAL => children.clone().into(),
                "layer" => children.first()?.clone(),
                "bias" => has_bias(layer).into(),
                name => argument(layer, name).or_else(|| parameter.default.clone())?,
            };
            section.insert(parameter.name.to_owned(), value);
        }
        Some(section.into())
    }
}

/// The sections of the layers that `value` takes as arguments, in order.
fn layers_in(value: &mut Json) -> Vec<&mut Json> {
    let arguments: Vec<_> = match value {
        Json::Object(table) => table.values_mut().collect(),
        Json::Array(items) => items.iter_mut().collect(),
        _ => Vec::new(),
    };
    let mut layers = Vec::new();
    for argument in arguments {
        if argument.get("@layers").is_some() { layers.push(argument) } else { layers.extend(layers_in(argument)) }
    }
    layers
}

fn has_bias(layer: &Model) -> bool {
    layer.param_names().any(|name| name == "b")
}

fn with_widths(section: &Json, layer: &Model) -> Json {
    let mut section = section.clone();
    for name in ["nO", "nI"] {
        if let Some(width) = section.get_mut(name) {
            *width = layer.maybe_dim(name).into();
        }
    }
    section
}

/// The dimension or attribute that an argument of this name sets.
fn argument(layer: &Model, name: &str) -> Option<Json> {
    if let Some(size) = layer.maybe_dim(name) {
        return Some(size.into());
    }
    let attribute = ATTRIBUTES.iter().find(|(argument, _)| *argument == name).map_or(name, |(_, attribute)| attribute);
    match layer.attr(attribute).ok()? {
        Attr::Bool(flag) => Some(flag.into()),
        Attr::Int(number) => i64::try_from(number).ok().map(Json::from),
        Attr::Float(number) => Some(number.into()),
        _ => None,
    }
}
