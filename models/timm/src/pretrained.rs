//! A whole classifier.

use std::path::Path;

use sinew_registry::json;
use sinew_registry::prelude::*;

use crate::card::{CONFIG, Card};
use crate::weights::Weights;
use crate::{Hub, Preprocessing};

/// A pretrained network, with what it takes to use it.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Pretrained {
    /// A chain of the [`features`](layers::ResNet::features) and a linear `head`, which gives logits. A model of no
    /// classes has no head.
    pub model: Model,
    /// A config whose `[model]` builds the same layers, so that the model can be [saved](SavedModel).
    pub config: Config,
    /// The name of each class, in the order of the logits.
    pub labels: Vec<String>,
    /// How pictures become the model's input.
    pub preprocessing: Preprocessing,
}

impl Pretrained {
    /// Loads a `source`: a folder with timm's `config.json` and `model.safetensors`, or `hf:OWNER/NAME`, or
    /// `hf:OWNER/NAME@REVISION`.
    pub fn load(source: impl AsRef<Path>, hub: &Hub, device: Device) -> Result<Self> {
        let (card, weights) = open(source.as_ref(), hub)?;
        let mut layers = vec![card.resnet.features().named("features")];
        let mut sections = json!({"features": {"@layers": "ResNet.v1", "depth": card.resnet.depth()}});
        if !card.labels.is_empty() {
            layers.push(layers::linear(card.labels.len()).inputs(card.resnet.width()).named("head"));
            sections["head"] = json!({"@layers": "Linear.v1", "nO": card.labels.len(), "nI": card.resnet.width()});
        }
        let mut model = layers::chain(layers);
        weights.fill(&mut model, &card.architecture)?;
        model.to_device(device)?;
        let config = Config::from_json(json!({"model": {"@layers": "chain.v1", "*": sections}}))?;
        Ok(Self { model, config, labels: card.labels, preprocessing: card.preprocessing })
    }

    /// Whether `source` is meant for [`load`](Self::load): it starts with `hf:`, or is a folder with a `config.json`
    /// and without the `config.cfg` of a saved model.
    pub fn is_source(source: impl AsRef<Path>) -> bool {
        let source = source.as_ref();
        Hub::name_in(source).is_some() || source.join(CONFIG).is_file() && !source.join("config.cfg").exists()
    }
}

/// The config comes first, so that the weights of an unsupported architecture are never downloaded.
pub(crate) fn open(source: &Path, hub: &Hub) -> Result<(Card, Weights)> {
    let repository = hub.open(source)?;
    let card = Card::read(&repository.get(CONFIG)?)?;
    Ok((card, Weights::read(&repository)?))
}
