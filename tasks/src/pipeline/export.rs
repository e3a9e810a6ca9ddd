//! Writes a model in another library's format.

use std::path::Path;
use std::str::FromStr;

#[cfg(feature = "transformers")]
use serde::Deserialize;
use sinew_registry::{Error, Result};
#[cfg(feature = "transformers")]
use sinew_transformers::{Encoder, TextProcessor, Weights};

use super::Pipeline;
#[cfg(feature = "transformers")]
use super::{Network, encoders::needs_calibration};

/// A format that other libraries load. It parses from its name in lower case.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum ExportFormat {
    /// A folder for Hugging Face's transformers. That of an embedding model of texts serves sentence-transformers too.
    #[cfg(feature = "transformers")]
    Transformers,
    /// An ONNX file, for a model of rows or images. It has a free batch axis, and includes the saved scaling.
    #[cfg(feature = "onnx")]
    Onnx,
}

impl Pipeline {
    /// Writes the model in another library's format, with any LoRA adapters merged. Nothing is replaced: `path` must be
    /// new, or for a folder empty.
    ///
    /// ```no_run
    /// use sinew_tasks::{ExportFormat, Pipeline};
    ///
    /// Pipeline::open("models/text")?.export(ExportFormat::Transformers, "for-python")?;
    /// # Ok::<(), sinew_tasks::Error>(())
    /// ```
    pub fn export(&self, format: ExportFormat, path: impl AsRef<Path>) -> Result<()> {
        match format {
            #[cfg(feature = "transformers")]
            ExportFormat::Transformers => to_transformers(self.network()?, None, path.as_ref()),
            #[cfg(feature = "onnx")]
            ExportFormat::Onnx => crate::onnx::export(self.network()?, path.as_ref()),
        }
    }

    /// Saves a transformer [with narrow weights](Self::with_weights), as a folder that [`open`](Self::open) maps and
    /// uses at once. The folder must be new or empty.
    #[cfg(feature = "transformers")]
    pub fn save_with_weights(&self, weights: Weights, folder: impl AsRef<Path>) -> Result<()> {
        to_transformers(self.network()?, Some(weights), folder.as_ref())
    }
}

#[cfg(feature = "transformers")]
fn to_transformers(network: &Network, weights: Option<Weights>, folder: &Path) -> Result<()> {
    #[cfg(feature = "generation")]
    if let Some(files) = crate::generation::files_of(&network.saved)? {
        return match weights {
            Some(weights) => {
                sinew_transformers::LanguageModel::save_quantized(&files, &network.saved.model, weights, folder)
            }
            None => sinew_transformers::LanguageModel::export(&files, &network.saved.model, folder),
        };
    }
    let Some(encoder) = Encoder::in_config(&network.saved.config)? else {
        return Err(match weights {
            Some(_) => needs_calibration(),
            None => Error::invalid("transformers has no class for this model, which is no transformers.Encoder.v1"),
        });
    };
    #[cfg(feature = "images")]
    if encoder.takes_images() && *network.task_state() != sinew_registry::json!(encoder.preprocessing()?) {
        return Err(Error::invalid("the model was trained at another data.shape than transformers would give it"));
    }
    let processor = Option::<TextProcessor>::deserialize(&network.task_state()["processor"]).map_err(Error::invalid)?;
    let (model, labels) = (&network.saved.model, network.classes.names());
    match weights {
        Some(weights) => encoder.save_quantized(model, labels, processor.as_ref(), weights, folder),
        None => encoder.export(model, labels, processor.as_ref(), folder),
    }
}

impl FromStr for ExportFormat {
    type Err = Error;

    fn from_str(name: &str) -> Result<Self> {
        match name {
            #[cfg(feature = "transformers")]
            "transformers" => Ok(Self::Transformers),
            #[cfg(feature = "onnx")]
            "onnx" => Ok(Self::Onnx),
            _ => Err(Error::invalid(format_args!("expected transformers or onnx, got {name:?}"))),
        }
    }
}
