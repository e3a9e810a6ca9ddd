//! A timm folder's `config.json`.

use std::collections::BTreeMap;
use std::path::Path;

use serde::Deserialize;
use serde::de::DeserializeOwned;
use sinew_files::guard::load_json;
use sinew_registry::layers::ResNet;
use sinew_registry::{Error, Json, Result};

use crate::Preprocessing;

pub(crate) const CONFIG: &str = "config.json";
const MAX_CONFIG_BYTES: u64 = 16 << 20;
const MAX_CLASSES: usize = 1 << 20;

const IMAGENET: &str = include_str!("../data/imagenet-labels.txt");

/// The entries of `model_args` that leave prediction as it is, or that are checked elsewhere.
const HARMLESS_ARGUMENTS: [&str; 6] =
    ["num_classes", "in_chans", "drop_rate", "drop_path_rate", "drop_block_rate", "zero_init_last"];

pub(crate) struct Card {
    pub(crate) resnet: ResNet,
    pub(crate) architecture: String,
    pub(crate) labels: Vec<String>,
    pub(crate) preprocessing: Preprocessing,
}

#[derive(Deserialize)]
struct Fields {
    pretrained_cfg: Option<Preprocessing>,
    num_classes: Option<usize>,
    global_pool: Option<String>,
    model_args: Option<BTreeMap<String, Json>>,
    #[serde(alias = "labels")]
    label_names: Option<Json>,
    label_descriptions: Option<BTreeMap<String, String>>,
}

impl Card {
    pub(crate) fn read(path: &Path) -> Result<Self> {
        load_json(path, MAX_CONFIG_BYTES, Self::parse)
    }

    fn parse(text: &[u8]) -> Result<Self> {
        // The architecture is judged first, since another kind of model may give the other keys other meanings.
        let json: Json = from_text(text)?;
        let lacking = || Error::invalid("this is not a timm model's config, since it has no `architecture`");
        let architecture = json["architecture"].as_str().ok_or_else(lacking)?.to_owned();
        let resnet = resnet(&architecture)?;
        let fields: Fields = from_text(text)?;
        let mut arguments = fields.model_args.clone().unwrap_or_default();
        arguments.extend(fields.global_pool.as_deref().map(|pool| ("global_pool".to_owned(), pool.into())));
        arguments
            .retain(|name, value| !(HARMLESS_ARGUMENTS.contains(&&**name) || name == "global_pool" && value == "avg"));
        if let Some((name, value)) = arguments.pop_first() {
            return Err(Error::invalid(format!("unsupported architecture: {architecture} with `{name}` = {value}")));
        }
        // Older files have everything at the top.
        let preprocessing = fields.pretrained_cfg.clone().map_or_else(|| from_text(text), Ok)?;
        let pretrained_classes = json["pretrained_cfg"]["num_classes"].as_u64().map(|count| count as usize);
        let classes = fields.num_classes.or(pretrained_classes).unwrap_or(1000);
        if classes > MAX_CLASSES {
            return Err(Error::invalid(format!("`num_classes` is {classes}, past the limit of {MAX_CLASSES}")));
        }
        Ok(Self { resnet, architecture, labels: fields.labels(classes)?, preprocessing })
    }
}

/// An error names the line.
fn from_text<T: DeserializeOwned>(text: &[u8]) -> Result<T> {
    serde_json::from_slice(text).map_err(Error::invalid)
}

/// The network that timm calls `architecture`.
pub(crate) fn resnet(architecture: &str) -> Result<ResNet> {
    let depth = architecture.strip_prefix("resnet").and_then(|depth| depth.parse().ok());
    depth.and_then(|depth| ResNet::with_depth(depth).ok()).ok_or_else(|| {
        let known = "resnet18, resnet26, resnet34, resnet50, resnet101 or resnet152";
        Error::invalid(format!("unsupported architecture {architecture:?}; expected {known}"))
    })
}

impl Fields {
    /// As in timm, a thousand classes without names are ImageNet's.
    fn labels(&self, classes: usize) -> Result<Vec<String>> {
        let name = |index: usize| match &self.label_names {
            Some(Json::Array(names)) => names.get(index),
            Some(names) => names.get(index.to_string()),
            None => None,
        };
        let describe = |index: usize| {
            let name =
                name(index).map_or(index.to_string(), |name| name.as_str().map_or(name.to_string(), str::to_owned));
            self.label_descriptions.as_ref().and_then(|all| all.get(&name)).cloned().unwrap_or(name)
        };
        match &self.label_names {
            None if classes == 1000 => Ok(IMAGENET.lines().map(str::to_owned).collect()),
            Some(Json::Array(names)) if names.len() != classes => {
                Err(Error::invalid(format!("`label_names` has {} names for {classes} classes", names.len())))
            }
            _ => Ok((0..classes).map(describe).collect()),
        }
    }
}
