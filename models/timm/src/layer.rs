//! A pretrained network's features as a layer that configs can name.

use std::path::Path;
use std::sync::Arc;

use sinew_registry::Json;
use sinew_registry::prelude::*;

use crate::card::{CONFIG, Card, resnet};
use crate::{Hub, Preprocessing, pretrained};

/// The attribute that says where a layer's first parameters came from.
const SOURCE: &str = "timm_source";

/// Adds the layer `timm.Features.v1`. It reads its `source` when it is initialized and never when it is loaded, so a
/// saved model needs nothing else. That is why a config states the `architecture` too.
pub fn register(registry: &mut Registry, hub: &Hub) {
    let hub = hub.clone();
    register! { registry,
        /// A pretrained ResNet without its head, from a timm folder or `hf:OWNER/NAME`. With `freeze` it isn't trained.
        "timm.Features.v1"(source: String, architecture: String, freeze: bool = true) -> Model {
            features(source, architecture, freeze, hub.clone())
        }
    }
}

fn features(source: String, architecture: String, freeze: bool, hub: Hub) -> Result<Model> {
    let mut model = resnet(&architecture)?.features().with_attr(SOURCE, &*source);
    if freeze {
        model.freeze();
    }
    model.set_init(move |model, init| {
        if !model.is_initialized() {
            if source.is_empty() {
                return Err(Error::invalid("`source` is empty, as in a saved model; name a folder or `hf:OWNER/NAME`"));
            }
            let (card, weights) = pretrained::open(Path::new(&source), &hub)?;
            if card.architecture != architecture {
                let found = card.architecture;
                return Err(Error::invalid(format!(
                    "`architecture` is {architecture:?}, but {source} holds a {found}"
                )));
            }
            weights.fill(model, &architecture)?;
        }
        model.default_init(init)
    });
    Ok(model)
}

/// The preprocessing that the first `timm.Features.v1` in `model` was trained with, if there is such a layer.
pub fn preprocessing_of(model: &Model, hub: &Hub) -> Result<Option<Preprocessing>> {
    let Some((_, layer)) = model.walk().find(|(_, layer)| layer.has_attr(SOURCE)) else { return Ok(None) };
    let source: Arc<str> = layer.attr(SOURCE)?;
    if source.is_empty() {
        return Ok(None);
    }
    Ok(Some(Card::read(&hub.open(&*source)?.get(CONFIG)?)?.preprocessing))
}

/// Empties the `source` of each `timm.Features.v1` in a trained model and its config. Loading doesn't read it, and it
/// may be a local path or a private name.
pub fn forget_sources(config: &mut Config, model: &mut Model) -> Result<()> {
    let mut sections = config.to_json();
    forget_in_config(&mut sections);
    *config = Config::from_json(sections)?;
    forget_in_model(model)
}

fn forget_in_config(value: &mut Json) {
    match value {
        Json::Object(section) if section.get("@layers").is_some_and(|name| name == "timm.Features.v1") => {
            section.insert("source".into(), "".into());
        }
        Json::Object(section) => section.values_mut().for_each(forget_in_config),
        Json::Array(items) => items.iter_mut().for_each(forget_in_config),
        _ => {}
    }
}

fn forget_in_model(model: &mut Model) -> Result<()> {
    if model.has_attr(SOURCE) {
        *model = model.clone().with_attr(SOURCE, "");
    }
    model.children_mut().iter_mut().try_for_each(forget_in_model)
}
