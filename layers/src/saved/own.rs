//! sinew's own format: a safetensors file whose metadata describes the layers.

use std::collections::{BTreeMap, HashMap};
use std::path::Path;

use serde::{Deserialize, Serialize};
use serde_json::Value as Json;
use sinew_files::Archive;
use sinew_ops_core::Tensor;
use sinew_ops_cpu::cpu;

use super::agreement::expect_same;
use super::{Saved, attrs_json};
use crate::layers::layer_norm::{LayerNorm, own_eps};
use crate::model::{join, path_of, put};
use crate::{Attr, Error, Model, Result};

const METADATA_KEY: &str = "sinew";
/// In version 2 a layer norm's `eps` has effect, and version 3 has ties. A file says the lowest that it needs.
const FORMAT_VERSION: u32 = 3;

#[derive(Serialize, Deserialize)]
struct Description<L> {
    format_version: u32,
    layers: L,
    /// The path of each tied parameter, and that of its owner.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    ties: Vec<(String, String)>,
}

#[derive(Serialize, Deserialize)]
struct Entry {
    path: String,
    name: String,
    children: usize,
    dims: BTreeMap<String, Option<usize>>,
    attrs: BTreeMap<String, Json>,
    /// What [`Layer::built_with`](crate::Layer::built_with) gives.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    built_with: Option<Json>,
    /// Whether each parameter has a value, and so a tensor in the file.
    params: BTreeMap<String, bool>,
}

impl Entry {
    fn new(path: String, layer: &Model) -> Result<Self> {
        Ok(Self {
            path,
            name: layer.name().to_owned(),
            children: layer.children().len(),
            dims: layer.dims().map(|(name, value)| (name.to_owned(), value)).collect(),
            attrs: layer
                .attrs()
                .map(|(name, attr)| Ok((name.to_owned(), attrs_json::write(attr)?)))
                .collect::<Result<_>>()?,
            built_with: layer.layer.built_with().map(|(_, value)| attrs_json::write(&value)).transpose()?,
            params: layer.slots.iter().map(|slot| (slot.name.to_string(), slot.value.is_some())).collect(),
        })
    }

    fn attrs(&self, layer: &Model, version: u32) -> Result<Vec<(String, Attr)>> {
        let attrs = self.attrs.iter().map(|(name, json)| Ok((name.clone(), attrs_json::read(json)?)));
        let mut attrs = attrs.collect::<Result<Vec<_>>>()?;
        if version == 1 && layer.downcast::<LayerNorm>().is_some() {
            // The weights were trained without this `eps`, so it counts only if the model asks for it too.
            attrs.retain(|(name, saved)| name != "eps" || layer.attr::<Attr>(name).is_ok_and(|own| own == *saved));
        }
        Ok(attrs)
    }

    fn read(&self, layer: &Model, version: u32, tensors: &BTreeMap<String, Tensor>) -> Result<Saved> {
        if self.name != layer.name() {
            return Err(Error::invalid(format!("expected {}, found {}", layer.name(), self.name)));
        }
        if self.children != layer.children().len() {
            return Err(Error::invalid(format!(
                "expected {} layers inside, found {}",
                layer.children.len(),
                self.children
            )));
        }
        if let (Some((name, own)), Some(saved)) = (layer.layer.built_with(), &self.built_with) {
            expect_same(name, &own, &attrs_json::read(saved)?)?;
        }
        let param = |(name, &present): (&String, &bool)| match tensors.get(&join(&self.path, name)) {
            None if present => Err(Error::invalid(format!("the parameter `{name}` is missing"))),
            value => Ok((name.clone(), value.cloned())),
        };
        Ok(Saved {
            dims: self.dims.clone().into_iter().collect(),
            attrs: self.attrs(layer, version)?,
            refs: Vec::new(),
            params: self.params.iter().map(param).collect::<Result<_>>()?,
        })
    }
}

fn read_description(text: Option<&str>) -> Result<Description<HashMap<String, Entry>>> {
    let foreign = || Error::invalid("this safetensors file was not saved from a sinew model");
    let text = text.ok_or_else(foreign)?;
    let broken = |cause| Error::invalid(format!("the description of the layers is damaged: {cause}"));
    let version = serde_json::from_str::<Description<serde::de::IgnoredAny>>(text).map_err(broken)?.format_version;
    if !(1..=FORMAT_VERSION).contains(&version) {
        return Err(Error::invalid(format!(
            "the file has format version {version}; this sinew reads 1 to {FORMAT_VERSION}"
        )));
    }
    let Description { layers, ties, .. } = serde_json::from_str::<Description<Vec<Entry>>>(text).map_err(broken)?;
    let layers = layers.into_iter().map(|entry| (entry.path.clone(), entry)).collect();
    Ok(Description { format_version: version, layers, ties })
}

/// # Saving
///
/// A file holds dimensions, attributes and parameters, but no code. To load it, first build the same layers, from Rust
/// or from a config. They need not be initialized. A file that doesn't fit, in a width or in a
/// [setting](Self#attributes), is an error, and changes nothing.
impl Model {
    /// The model as a safetensors file, with each tensor under its path, such as `"1.0.W"`.
    pub fn to_bytes(&self) -> Result<Vec<u8>> {
        let (description, tensors) = self.to_parts()?;
        sinew_files::to_safetensors_with(&tensors, METADATA_KEY, &description)
    }

    /// Loads what [`to_bytes`](Self::to_bytes) wrote, onto the device that the model is on.
    pub fn load_bytes(&mut self, bytes: &[u8]) -> Result<()> {
        let description = sinew_files::safetensors_metadata(bytes, METADATA_KEY)?;
        self.load_parts(description.as_deref(), sinew_files::from_safetensors(bytes, cpu())?)
    }

    /// Writes what [`to_bytes`](Self::to_bytes) gives to a file, one tensor at a time. A file that is there is replaced
    /// whole or not at all.
    pub fn save(&self, path: impl AsRef<Path>) -> Result<()> {
        let (description, tensors) = self.to_parts()?;
        sinew_files::save_safetensors_with(path, &tensors, METADATA_KEY, &description)
    }

    /// Loads a file that [`save`](Self::save) wrote. On the CPU, large parameters are lent by an [`Archive`].
    pub fn load(&mut self, path: impl AsRef<Path>) -> Result<()> {
        let archive = Archive::open(&path)?;
        let loaded = self.load_parts(archive.metadata(METADATA_KEY), archive.tensors(cpu())?);
        loaded.map_err(|error| error.within(path.as_ref().display()))
    }

    /// Loads what saving `other` would write. On one device the two then share their parameters' memory, until either
    /// changes them.
    pub fn load_from(&mut self, other: &Self) -> Result<()> {
        let (description, tensors) = other.to_parts()?;
        self.load_parts(Some(&description), tensors)
    }

    /// Gives each layer the settings that it has in a file, so that [`load`](Self::load) finds no difference in them.
    pub fn adopt_settings(&mut self, path: impl AsRef<Path>) -> Result<()> {
        let archive = Archive::open(&path)?;
        let mut adopt = || {
            let Description { format_version, layers: entries, .. } = read_description(archive.metadata(METADATA_KEY))?;
            for route in self.routes() {
                let Some(entry) = entries.get(&path_of(&route)) else { continue };
                let layer = self.follow_mut(&route);
                for (name, value) in entry.attrs(layer, format_version)? {
                    if layer.has_attr(&name) {
                        put(&mut layer.attrs, name.into(), value);
                    }
                }
            }
            Ok(())
        };
        adopt().map_err(|error: Error| error.within(path.as_ref().display()))
    }

    /// The description of the layers, and the tensors by path.
    fn to_parts(&self) -> Result<(String, BTreeMap<String, Tensor>)> {
        self.expect_owners()?;
        let (mut layers, mut tensors) = (Vec::new(), BTreeMap::new());
        for (path, layer) in self.walk() {
            tensors.extend(layer.slots.iter().filter_map(|slot| Some((join(&path, &slot.name), slot.value.clone()?))));
            layers.push(Entry::new(path, layer)?);
        }
        let ties = self.tied_paths();
        let has_own_eps = self.walk().any(|(_, layer)| own_eps(layer).is_some());
        let format_version = if !ties.is_empty() {
            3
        } else if has_own_eps {
            2
        } else {
            1
        };
        let description = serde_json::to_string(&Description { format_version, layers, ties });
        Ok((description.map_err(Error::invalid)?, tensors))
    }

    fn load_parts(&mut self, description: Option<&str>, tensors: BTreeMap<String, Tensor>) -> Result<()> {
        let Description { format_version, layers: entries, ties } = read_description(description)?;
        let routes = self.routes();
        let mut loaded = self.clone();
        loaded.restore(&routes, |position, layer| {
            let entry = entries.get(&path_of(&routes[position])).ok_or_else(|| Error::invalid("it is missing"))?;
            entry.read(layer, format_version, &tensors)
        })?;
        ties.iter().try_for_each(|(alias, owner)| loaded.tie(alias, owner))?;
        *self = loaded;
        Ok(())
    }
}
