//! Handing timm's named tensors to the layers of a ResNet.

use std::path::PathBuf;

use sinew_files::Archive;
use sinew_hub::Repository;
use sinew_registry::prelude::*;

const WEIGHTS: &str = "model.safetensors";

/// The tensors of a folder.
pub(crate) struct Weights {
    /// The file, or the index of several shards.
    path: PathBuf,
    archive: Archive,
}

impl Weights {
    pub(crate) fn read(repository: &Repository) -> Result<Self> {
        let path = match &repository.safetensors(WEIGHTS)?[..] {
            [whole] if whole.ends_with(WEIGHTS) => whole.clone(),
            _ => repository.get(&format!("{WEIGHTS}.index.json"))?,
        };
        Ok(Self { archive: Archive::open(&path)?, path })
    }

    /// Fills a ResNet's [features](layers::ResNet::features), or a chain of `features` and a `head`.
    pub(crate) fn fill(&self, model: &mut Model, architecture: &str) -> Result<()> {
        let locate = |error: Error| error.within(self.path.display());
        let report = model.load_weights(&self.archive, timm_name).map_err(locate)?;
        if let Some(name) = report.missing.first() {
            return Err(locate(Error::invalid(format!("`{name}`: the tensor is missing"))));
        }
        // Any other spare tensor belongs to a variant that would compute something else.
        let is_harmless =
            |name: &str| name.ends_with(".num_batches_tracked") || ["fc.weight", "fc.bias"].contains(&name);
        match report.spare.iter().find(|name| !is_harmless(name)) {
            Some(name) => Err(locate(Error::invalid(format!("`{name}` is not part of {architecture}")))),
            None => Ok(()),
        }
    }
}

/// What timm calls the parameter at a named path.
fn timm_name(path: &str) -> String {
    let (layer, parameter) = path.rsplit_once('.').unwrap_or(("", path));
    let layer = match layer {
        "head" => "fc",
        _ => layer.strip_prefix("features.").unwrap_or(layer),
    };
    let parameter = match parameter {
        "W" | "G" => "weight",
        "b" => "bias",
        "mean" => "running_mean",
        "variance" => "running_var",
        other => other,
    };
    format!("{layer}.{parameter}")
}
