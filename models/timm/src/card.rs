//! A timm folder's `config.json`.

use std::collections::BTreeMap;
use std::path::Path;

use serde::Deserialize;
use serde::de::DeserializeOwned;
use sinew_files::load_json;
use sinew_registry::layers::ResNet;
use sinew_registry::{Error, Json, Result};

use crate::Preprocessing;

pub(crate) const CONFIG: &str = "config.json";
const MAX_CLASSES: usize = 1 << 20;

const IMAGENET: &str = include_str!("../data/imagenet-labels.txt");

/// timm reads `model.safetensors` for either name.
const USUAL_WEIGHTS: [&str; 2] = ["model.safetensors", "pytorch_model.bin"];

pub(crate) struct Card {
    pub(crate) resnet: ResNet,
    pub(crate) architecture: String,
    pub(crate) labels: Vec<String>,
    pub(crate) preprocessing: Preprocessing,
}

/// The keys that may stand at the top, or in `pretrained_cfg`, where timm puts them when it saves a model again.
#[derive(Default, Deserialize)]
struct Fields {
    num_classes: Option<usize>,
    global_pool: Option<String>,
    #[serde(alias = "labels")]
    label_names: Option<Json>,
    label_descriptions: Option<BTreeMap<String, String>>,
}

#[derive(Deserialize)]
struct WithSection<T> {
    pretrained_cfg: Option<T>,
}

#[derive(Deserialize)]
struct WithArguments {
    model_args: Option<BTreeMap<String, Json>>,
}

impl Card {
    pub(crate) fn read(path: &Path) -> Result<Self> {
        load_json(path, Self::parse)
    }

    fn parse(text: &[u8]) -> Result<Self> {
        // The architecture is judged first, since another kind of model may give the other keys other meanings.
        let json: Json = from_text(text)?;
        let lacking = || Error::invalid("this is not a timm model's config, since it has no `architecture`");
        let architecture = json["architecture"].as_str().ok_or_else(lacking)?.to_owned();
        let resnet = resnet(&architecture)?;

        let nested = from_text::<WithSection<Fields>>(text)?.pretrained_cfg.unwrap_or_default();
        let fields = from_text::<Fields>(text)?.or(nested);
        let classes = fields.num_classes.unwrap_or(1000);
        if classes > MAX_CLASSES {
            return Err(Error::invalid(format!("`num_classes` is {classes}, past the limit of {MAX_CLASSES}")));
        }

        let pool = fields.global_pool.as_deref().map(|pool| ("global_pool".to_owned(), pool.into()));
        let arguments = from_text::<WithArguments>(text)?.model_args.unwrap_or_default();
        let mut arguments = arguments.into_iter().chain(pool);
        if let Some((name, value)) = arguments.find(|(name, value)| !is_harmless(name, value, classes)) {
            return Err(Error::invalid(format!("unsupported architecture: {architecture} with `{name}` = {value}")));
        }
        if let Some(file) = json["pretrained_cfg"]["hf_hub_filename"].as_str().filter(|it| !USUAL_WEIGHTS.contains(it))
        {
            return Err(Error::invalid(format!("`hf_hub_filename` is {file:?}, but only model.safetensors is read")));
        }

        // Older files have everything at the top.
        let preprocessing = from_text::<WithSection<_>>(text)?.pretrained_cfg.map_or_else(|| from_text(text), Ok)?;
        Ok(Self { resnet, architecture, labels: fields.labels(classes)?, preprocessing })
    }
}

/// Whether an entry of `model_args` leaves prediction as it is.
fn is_harmless(name: &str, value: &Json, classes: usize) -> bool {
    match name {
        "drop_rate" | "drop_path_rate" | "drop_block_rate" | "zero_init_last" => true,
        "global_pool" => value == "avg",
        "in_chans" => value == 3,
        "num_classes" => value == classes,
        _ => false,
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
    /// The top's keys, and for those that it lacks, `pretrained_cfg`'s.
    fn or(self, mut nested: Self) -> Self {
        // Labels for another number of classes are those of a head that has been replaced.
        let listed = nested.label_names.as_ref().and_then(Json::as_array).map(Vec::len);
        if self.num_classes.zip(listed.or(nested.num_classes)).is_some_and(|(now, before)| now != before) {
            nested.label_names = None;
            nested.label_descriptions = None;
        }
        Self {
            num_classes: self.num_classes.or(nested.num_classes),
            global_pool: self.global_pool.or(nested.global_pool),
            label_names: self.label_names.or(nested.label_names),
            label_descriptions: self.label_descriptions.or(nested.label_descriptions),
        }
    }

    fn labels(&self, classes: usize) -> Result<Vec<String>> {
        let describe =
            |name: String| self.label_descriptions.as_ref().and_then(|all| all.get(&name)).cloned().unwrap_or(name);
        Ok(self.names(classes)?.into_iter().map(describe).collect())
    }

    /// As in timm, a thousand classes without names are ImageNet's. Any other class without one is its index.
    fn names(&self, classes: usize) -> Result<Vec<String>> {
        let text = |name: &Json| name.as_str().map_or_else(|| name.to_string(), str::to_owned);
        let mut names: Vec<_> = (0..classes).map(|index| index.to_string()).collect();
        match &self.label_names {
            None if classes == 1000 => names = IMAGENET.lines().map(str::to_owned).collect(),
            None => {}
            Some(Json::Array(given)) if given.len() == classes => names = given.iter().map(text).collect(),
            Some(Json::Array(given)) => {
                return Err(Error::invalid(format!("`label_names` has {} names for {classes} classes", given.len())));
            }
            Some(Json::Object(given)) => {
                for (key, name) in given {
                    let no_class = || {
                        Error::invalid(format!(
                            "`label_names` has the key {key:?}, which is no index of {classes} classes"
                        ))
                    };
                    *key.parse().ok().and_then(|index: usize| names.get_mut(index)).ok_or_else(no_class)? = text(name);
                }
            }
            Some(other) => {
                return Err(Error::invalid(format!(
                    "`label_names` must be a list, or a map from indices; got {other}"
                )));
            }
        }
        Ok(names)
    }
}
