//! sinew's own format: a safetensors file whose metadata describes the layers.

use std::collections::{BTreeMap, HashMap};
use std::fs;
use std::io::Write;
use std::path::Path;

use safetensors::SafeTensors;
use safetensors::tensor::TensorView;
use serde::{Deserialize, Serialize};
use sinew_ops_core::Tensor;

use super::attrs_json::Json;
use super::{Saved, elements};
use crate::model::{join, path_of};
use crate::{Error, Model, Result};

/// All metadata is under one key, since several would be written in a different order each time.
const METADATA_KEY: &str = "sinew";
const FORMAT_VERSION: u32 = 1;

#[derive(Serialize, Deserialize)]
struct Description<L> {
    format_version: u32,
    layers: L,
}

#[derive(Serialize, Deserialize)]
struct Entry {
    path: String,
    name: String,
    children: usize,
    dims: BTreeMap<String, Option<usize>>,
    attrs: BTreeMap<String, Json>,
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
            attrs: layer.attrs().map(|(name, attr)| Ok((name.to_owned(), Json::new(attr)?))).collect::<Result<_>>()?,
            params: layer.slots.iter().map(|slot| (slot.name.to_string(), slot.value.is_some())).collect(),
        })
    }

    fn read(&self, layer: &Model, file: &SafeTensors) -> Result<Saved> {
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
        let param = |(name, &present): (&String, &bool)| {
            Ok((name.clone(), present.then(|| read_tensor(file, &join(&self.path, name))).transpose()?))
        };
        Ok(Saved {
            dims: self.dims.clone().into_iter().collect(),
            attrs: self.attrs.iter().map(|(name, json)| Ok((name.clone(), json.to_attr()?))).collect::<Result<_>>()?,
            refs: Vec::new(),
            params: self.params.iter().map(param).collect::<Result<_>>()?,
        })
    }
}

fn read_tensor(file: &SafeTensors, name: &str) -> Result<Tensor> {
    let view = file.tensor(name).map_err(Error::invalid)?;
    let known = elements::DTYPES.iter().find(|(_, dtype, _)| *dtype == view.dtype());
    elements::from_bytes(view.data(), view.shape(), known.ok_or_else(|| elements::unsupported(view.dtype()))?.0)
}

fn read_entries(bytes: &[u8]) -> Result<HashMap<String, Entry>> {
    let (_, header) = SafeTensors::read_metadata(bytes).map_err(broken)?;
    let text = header.metadata().as_ref().and_then(|metadata| metadata.get(METADATA_KEY));
    let text = text.ok_or_else(|| Error::invalid("this safetensors file was not saved from a sinew model"))?;
    let version = serde_json::from_str::<Description<serde::de::IgnoredAny>>(text).map_err(broken)?.format_version;
    if version != FORMAT_VERSION {
        return Err(Error::invalid(format!(
            "the file has format version {version}; this sinew reads {FORMAT_VERSION}"
        )));
    }
    let entries = serde_json::from_str::<Description<Vec<Entry>>>(text).map_err(broken)?.layers;
    Ok(entries.into_iter().map(|entry| (entry.path.clone(), entry)).collect())
}

fn broken(cause: impl std::fmt::Display) -> Error {
    Error::invalid(format!("not a whole saved model: {cause}"))
}

/// # Saving
///
/// A file holds dimensions, attributes and parameters, but no code. To load it, first build the same layers, from Rust
/// or from a config. They need not be initialized. A file that doesn't fit is an error, and changes nothing.
impl Model {
    /// The model as a safetensors file, with each tensor under its path, such as `"1.0.W"`.
    pub fn to_bytes(&self) -> Result<Vec<u8>> {
        let (mut layers, mut tensors) = (Vec::new(), Vec::new());
        for (path, layer) in self.walk() {
            for (name, x) in layer.slots.iter().filter_map(|slot| Some((&slot.name, slot.value.as_ref()?))) {
                tensors.push((join(&path, name), elements::names_of(x.dtype())?.0, x.shape(), elements::to_bytes(x)?));
            }
            layers.push(Entry::new(path, layer)?);
        }
        let description = serde_json::to_string(&Description { format_version: FORMAT_VERSION, layers });
        let metadata = HashMap::from([(METADATA_KEY.to_owned(), description.map_err(Error::invalid)?)]);
        let views = tensors
            .iter()
            .map(|(name, dtype, shape, bytes)| Ok((name, TensorView::new(*dtype, shape.to_vec(), bytes)?)));
        let views = views.collect::<Result<Vec<_>, _>>();
        views.and_then(|views| safetensors::serialize(views, Some(metadata))).map_err(Error::invalid)
    }

    /// Loads what [`to_bytes`](Self::to_bytes) wrote, onto the device that the model is on.
    pub fn load_bytes(&mut self, bytes: &[u8]) -> Result<()> {
        let (entries, file) = (read_entries(bytes)?, SafeTensors::deserialize(bytes).map_err(broken)?);
        let routes = self.routes();
        self.restore(&routes, |position, layer| {
            entries.get(&path_of(&routes[position])).ok_or_else(|| Error::invalid("it is missing"))?.read(layer, &file)
        })
    }

    /// Writes [`to_bytes`](Self::to_bytes) to a file. One that is there is replaced whole or not at all.
    pub fn save(&self, path: impl AsRef<Path>) -> Result<()> {
        let (path, bytes) = (path.as_ref(), self.to_bytes()?);
        let write = || {
            let folder = std::path::absolute(path)?.with_file_name("");
            // Opening it ourselves gives the permissions of an ordinary file, not those of a private one.
            let mut file = tempfile::Builder::new().make_in(folder, |path| fs::File::create_new(path))?;
            file.write_all(&bytes)?;
            file.as_file().sync_all()?;
            file.persist(path)?;
            Ok(())
        };
        write().map_err(|error| Error::io(path, error))
    }

    /// Loads a file that [`save`](Self::save) wrote.
    pub fn load(&mut self, path: impl AsRef<Path>) -> Result<()> {
        let path = path.as_ref();
        let bytes = fs::read(path).map_err(|error| Error::io(path, error))?;
        self.load_bytes(&bytes).map_err(|error| error.within(path.display()))
    }
}
