//! Writes a model in another library's format.

use std::path::Path;
use std::str::FromStr;

use serde::Deserialize;
use sinew_registry::{Error, Result};
use sinew_transformers::{Encoder, TextProcessor};

use super::{Network, Pipeline};

/// A format that other libraries load. It parses from its name in lower case.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum ExportFormat {
    /// A folder for Hugging Face's transformers. That of an embedding model of texts serves sentence-transformers too.
    Transformers,
}

impl Pipeline {
    /// Writes the model in another library's format, with any LoRA adapters merged. Nothing is replaced: `path` must be
    /// new, or an empty folder.
    ///
    /// ```no_run
    /// use sinew_tasks::{ExportFormat, Pipeline};
    ///
    /// Pipeline::open("models/text")?.export(ExportFormat::Transformers, "for-python")?;
    /// # Ok::<(), sinew_tasks::Error>(())
    /// ```
    pub fn export(&self, format: ExportFormat, path: impl AsRef<Path>) -> Result<()> {
        match format {
            ExportFormat::Transformers => to_transformers(self.network()?, path.as_ref()),
        }
    }
}

fn to_transformers(network: &Network, folder: &Path) -> Result<()> {
    #[cfg(feature = "generation")]
    if let Some(files) = crate::generation::files_of(&network.saved)? {
        return sinew_transformers::LanguageModel::export(&files, &network.saved.model, folder);
    }
    let Some(encoder) = Encoder::in_config(&network.saved.config)? else {
        return Err(Error::invalid("transformers has no class for this model, which is no transformers.Encoder.v1"));
    };
    #[cfg(feature = "images")]
    if encoder.takes_images() && *network.task_state() != sinew_registry::json!(encoder.preprocessing()?) {
        return Err(Error::invalid("the model was trained at another data.shape than transformers would give it"));
    }
    let processor = Option::<TextProcessor>::deserialize(&network.task_state()["processor"]).map_err(Error::invalid)?;
    encoder.export(&network.saved.model, network.classes.names(), processor.as_ref(), folder)
}

impl FromStr for ExportFormat {
    type Err = Error;

    fn from_str(name: &str) -> Result<Self> {
        match name {
            "transformers" => Ok(Self::Transformers),
            _ => Err(Error::invalid(format_args!("expected transformers, got {name:?}"))),
        }
    }
}
