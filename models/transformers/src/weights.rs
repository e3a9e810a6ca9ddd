//! Handing a checkpoint's tensors to the layers that have their names.

use sinew_registry::files::Archive;
use sinew_registry::prelude::*;

use crate::folder::Folder;

/// Counters that old versions of transformers saved beside the weights.
const BUFFERS: [&str; 2] = ["embeddings.position_ids", "embeddings.token_type_ids"];

/// Fills every parameter of `model`. The base model's names may have its `prefix`, such as `bert`, or lack it.
///
/// A tensor that is left over is an error, unless its name starts as one of the `unused` does.
pub(crate) fn fill(model: &mut Model, folder: &Folder, prefix: &str, unused: &[&str]) -> Result<()> {
    let path = folder.weights()?;
    let archive = Archive::open(&path)?;
    let prefix = format!("{prefix}.");
    let is_prefixed = archive.names().any(|name| name.starts_with(&prefix));
    let is_base_model = model.at(prefix.trim_end_matches('.')).is_err();
    let rename = |path: &str| {
        let name = match path.strip_prefix(&prefix) {
            Some(inside) if !is_prefixed => torch_name(inside),
            None if is_prefixed && is_base_model => format!("{prefix}{}", torch_name(path)),
            _ => torch_name(path),
        };
        let legacy = name.replace("LayerNorm.weight", "LayerNorm.gamma").replace("LayerNorm.bias", "LayerNorm.beta");
        if archive.contains(&legacy) { legacy } else { name }
    };
    let locate = |error: Error| error.within(path.display());
    let mut report = model.load_weights(&archive, rename).map_err(locate)?;
    report.spare.retain(|name| {
        let name = name.strip_prefix(&prefix).unwrap_or(name);
        !BUFFERS.iter().chain(unused).any(|start| name.starts_with(start))
    });
    report.expect_complete().map_err(locate)
}

/// What PyTorch calls the parameter at a named path.
fn torch_name(path: &str) -> String {
    match path.rsplit_once('.') {
        Some((layer, "W" | "E" | "G")) => format!("{layer}.weight"),
        Some((layer, "b")) => format!("{layer}.bias"),
        _ => path.to_owned(),
    }
}
