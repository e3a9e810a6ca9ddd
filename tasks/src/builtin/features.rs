//! How words become the input of a model that learns their vectors from scratch.

use sinew_data::text::{self, Feature};
use sinew_registry::prelude::*;

/// A list with a `[words, features]` array of hashes for each sentence. Without features, it is the words as strings.
pub(super) fn hashed(
    sentences: &[impl AsRef<[String]>],
    features: &[Feature],
    plain_punctuation: bool,
    device: Device,
) -> Result<Value> {
    if features.is_empty() {
        return Ok(Vec::from_iter(sentences.iter().map(AsRef::as_ref)).into());
    }
    let mut ids = Vec::new();
    for word in sentences.iter().flat_map(AsRef::as_ref) {
        let word = if plain_punctuation { text::plain_punctuation(word) } else { word.into() };
        ids.extend(features.iter().map(|feature| feature.id(&word)));
    }
    let shape = [ids.len() / features.len(), features.len()];
    let lengths: Vec<_> = sentences.iter().map(|words| words.as_ref().len()).collect();
    Ok(Tensor::from_vec(ids, shape, device)?.split(lengths, 0)?.into())
}

/// Whether the model takes words, which no table of numbers holds.
pub(crate) fn takes_words(model: &Model) -> bool {
    model.walk().any(|(_, layer)| ["hash_embed", "strings2arrays"].contains(&layer.name()))
}
