//! Whisper's weights in fewer bits. Each token reads all of the decoder's.

use std::collections::BTreeMap;
use std::path::Path;

use sinew_registry::prelude::*;

use super::SpeechModel;
use crate::Weights;
use crate::architectures::whisper::DECODER;
use crate::export::{expect_floats, torch_tensors, write};
use crate::folder::{CONFIG, Files, Folder, WEIGHTS, without_paths};

/// # Narrow weights
impl SpeechModel {
    /// The same model with its weights [converted](Weights::convert).
    pub fn with_weights(&self, weights: Weights) -> Result<Self> {
        let mut model = self.model.clone();
        weights.convert(&mut model)?;
        Ok(Self { model, ..self.clone() })
    }

    /// Saves the model [with such weights](Self::with_weights), as a folder that [`load`](Self::load) maps and uses at
    /// once. The folder must be new or empty.
    pub fn save_quantized(&self, weights: Weights, folder: impl AsRef<Path>) -> Result<()> {
        expect_floats(&self.model)?;
        let files = without_paths(Files::clone(&self.files))?;
        let mut config = Folder::of(&files).settings(CONFIG)?;
        weights.describe_in(&mut config);
        let tensors = torch_tensors(&self.with_weights(weights)?.model, Some(weights))?;
        write(folder.as_ref(), &files, (CONFIG, &config.to_text()), &BTreeMap::from([(WEIGHTS.into(), tensors)]))
    }
}

/// Stores in `f16` those of the decoder's matrices that lose nothing by it. Whisper was trained in `f16`, and most of
/// its folders hold the same numbers in `f32`.
pub(super) fn restore_halves(model: &mut Model) -> Result<()> {
    let is_wide =
        |path: &str, weight: &Tensor| path.starts_with(DECODER) && weight.rank() == 2 && weight.dtype() == DType::F32;
    let wide = model.named_parameters().filter(|(path, weight)| is_wide(path, weight));
    for path in Vec::from_iter(wide.map(|(path, _)| path)) {
        let (layer, name) = path.rsplit_once('.').expect("the path leads into the decoder");
        let layer = model.at_mut(layer)?;
        if let Some(half) = exactly_in_f16(layer.param(name)?)? {
            layer.set_param(name, half)?;
        }
    }
    Ok(())
}

fn exactly_in_f16(matrix: &Tensor) -> Result<Option<Tensor>> {
    /// So many rows are compared at a time, which spares a second copy of the table of tokens.
    const STRETCH: usize = 1024;
    let half = matrix.cast(DType::F16)?;
    let rows = matrix.size(0)?;
    for first in (0..rows).step_by(STRETCH) {
        let stretch = |all: &Tensor| all.narrow(0, first, STRETCH.min(rows - first));
        if stretch(&half)?.cast(DType::F32)?.ne(&stretch(matrix)?)?.any(..)?.item()? {
            return Ok(None);
        }
    }
    Ok(Some(half))
}
