//! A pretrained network's features as a layer that configs can name.

use std::path::Path;

use sinew_registry::prelude::*;

use crate::card::{CONFIG, Card, resnet};
use crate::{Hub, Preprocessing, pretrained};

const LAYER: &str = "timm.Features.v1";
/// Saved files and checkpoints have this attribute, in which the first release kept the source.
const SOURCE: &str = "timm_source";

/// Adds the layer `timm.Features.v1`. It reads its `source` when it is initialized and never when it is loaded, so a
/// saved model needs nothing else. That is why a config states the `architecture` too.
pub fn register(registry: &mut Registry, hub: &Hub) {
    let hub = hub.clone();
    register! { registry,
        /// A pretrained ResNet without its head, from a timm folder or `hf:OWNER/NAME`. With `freeze` it isn't trained.
        LAYER(source: String, architecture: String, freeze: bool = true) -> Model {
            features(source, architecture, freeze, hub.clone())
        }
    }
    registry.omit_when_saving(LAYER, "source");
}

fn features(source: String, architecture: String, freeze: bool, hub: Hub) -> Result<Model> {
    let mut model = resnet(&architecture)?.features().with_data_attr(SOURCE, "").with_source(&source);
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
    let source = model.walk().find(|(_, layer)| layer.has_attr(SOURCE)).and_then(|(_, layer)| layer.source());
    let Some(source) = source.filter(|source| !source.is_empty()) else { return Ok(None) };
    Ok(Some(Card::read(&hub.open(source)?.get(CONFIG)?)?.preprocessing))
}
