//! Handing a checkpoint's tensors to the layers that have their names.

use sinew_registry::files::Archive;
use sinew_registry::prelude::*;

use crate::folder::Folder;
use crate::layers::{is_bf16_weight, is_scales};

/// Counters that old versions of transformers saved beside the weights.
const BUFFERS: [&str; 2] = ["embeddings.position_ids", "embeddings.token_type_ids"];

/// How the names end of the masks that they saved in each block of GPT-2, and of the frequencies in each of Llama.
const BLOCK_BUFFERS: [&str; 3] = [".attn.bias", ".attn.masked_bias", ".rotary_emb.inv_freq"];
/// How the paths end of GPT-2's weights, which are stored as `[inputs, outputs]`.
const TRANSPOSED: [&str; 3] = [".c_attn.W", ".c_proj.W", ".c_fc.W"];

/// How the names of tensors start that belong to a head, whatever the architecture.
const HEADS: [&str; 4] = ["classifier.", "pre_classifier.", "head.", "qa_outputs."];
/// The last layer of each classifier.
const OUTPUT_LAYERS: [&str; 2] = ["classifier", "classifier.out_proj"];

/// Where a model's head comes from.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum HeadWeights {
    /// The checkpoint has it all.
    Loaded,
    /// Its last layer is left to be drawn, and so is any other that the checkpoint lacks.
    New,
}

/// What becomes of matrices in half precision. Vectors always become `f32`.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Halves {
    /// They become `f32`, in which they train well and multiply many rows fastest.
    Widened,
    /// They stay in the mapped file, so that a token reads half as much.
    Kept,
}

/// Fills the parameters of `model`. The base model's names may have its `prefix`, such as `bert`, or lack it.
///
/// A tensor that is left over is an error, unless its name starts as one of the `unused` does.
pub(crate) fn fill(
    model: &mut Model,
    folder: &Folder,
    prefix: &str,
    unused: &[&str],
    head: HeadWeights,
    halves: Halves,
) -> Result<()> {
    let path = folder.weights()?;
    let archive = Archive::open(&path)?;
    let prefix = format!("{prefix}.");
    let is_prefixed = archive.names().any(|name| name.starts_with(&prefix));
    let is_base_model = model.at(prefix.trim_end_matches('.')).is_err();
    let rename = |path: &str| {
        if head == HeadWeights::New && path.rsplit_once('.').is_some_and(|(layer, _)| OUTPUT_LAYERS.contains(&layer)) {
            // No tensor has this name. The checkpoint's own are for other classes, even if there are as many.
            return format!("{path} (new)");
        }
        let name = match path.strip_prefix(&prefix) {
            Some(inside) if !is_prefixed => torch_name(inside),
            None if is_prefixed && is_base_model => format!("{prefix}{}", torch_name(path)),
            _ => torch_name(path),
        };
        let legacy = name.replace("LayerNorm.weight", "LayerNorm.gamma").replace("LayerNorm.bias", "LayerNorm.beta");
        if archive.contains(&legacy) { legacy } else { name }
    };
    let locate = |error: Error| error.within(path.display());
    let layers = model.clone();
    let convert = |path: &str, tensor: Tensor| {
        let is_kept = halves == Halves::Kept && tensor.dtype().is_half() && tensor.rank() == 2;
        let is_kept = is_kept || is_scales(path) || is_bf16_weight(&layers, path) || !tensor.dtype().is_float();
        swap_layout(path, if is_kept { tensor } else { tensor.cast(DType::F32)? })
    };
    let mut report = model.load_weights_as_given(&archive, rename, convert).map_err(locate)?;
    let starts_as = |name: &str, starts: &[&str]| {
        starts.iter().any(|start| name.strip_prefix(&prefix).unwrap_or(name).starts_with(start))
    };
    report.spare.retain(|name| !starts_as(name, &BUFFERS) && !starts_as(name, unused));
    report.spare.retain(|name| !BLOCK_BUFFERS.iter().any(|end| name.ends_with(end)));
    if head == HeadWeights::New {
        report.spare.retain(|name| !starts_as(name, &HEADS));
        let is_adapter = |name: &str| name.ends_with(".lora_A") || name.ends_with(".lora_B");
        report.missing.retain(|name| !starts_as(name, &HEADS) && !starts_as(name, &["pooler."]) && !is_adapter(name));
    }
    report.expect_complete().map_err(locate)
}

/// The parameter at a named path in its layer's layout if it is in the checkpoint's, and the other way round.
pub(crate) fn swap_layout(path: &str, tensor: Tensor) -> Result<Tensor> {
    let is_transposed = tensor.dtype().is_float() && TRANSPOSED.iter().any(|end| path.ends_with(end));
    if is_transposed { tensor.transpose(0, 1)?.contiguous() } else { Ok(tensor) }
}

/// What PyTorch calls the parameter at a named path.
pub(crate) fn torch_name(path: &str) -> String {
    match path.rsplit_once('.') {
        Some((layer, "W" | "E" | "G")) => format!("{layer}.weight"),
        Some((layer, "b")) => format!("{layer}.bias"),
        _ => path.to_owned(),
    }
}
