//! The part-of-speech tagger.

use std::path::Path;
use std::sync::Arc;

use serde::Deserialize;
use sinew_layers::{Model, Value};
use sinew_ops_core::{Error, Result, Tensor};
use sinew_registry::files::load_json;

use crate::Document;
use crate::part::Part;

pub(crate) struct Tagger {
    model: Model,
    labels: Vec<Arc<str>>,
}

impl Tagger {
    pub(crate) fn load(folder: &Path, model: Model) -> Result<Self> {
        #[derive(Deserialize)]
        struct Settings {
            labels: Vec<String>,
        }
        let path = folder.join("cfg");
        let Settings { labels } = load_json(&path, |text| serde_json::from_slice(text).map_err(Error::invalid))?;
        let scores = model.output_layer().dim("nO").map_err(|error| error.within(folder.display()))?;
        if labels.len() != scores {
            let problem = format_args!("there are {} labels, but the model gives {scores} scores", labels.len());
            return Err(Error::invalid(problem).within(path.display()));
        }
        Ok(Self { model, labels: labels.into_iter().map(Arc::from).collect() })
    }

    pub(crate) fn annotate(&self, input: Value, parts: &[Part], documents: &mut [&mut Document]) -> Result<()> {
        let best = Tensor::concat(&self.model.predict::<Vec<Tensor>>(input)?, 0)?.argmax(1)?.to_vec::<i64>()?;
        for part in parts {
            let tokens = documents[part.document].tokens[part.tokens.clone()].iter_mut();
            tokens
                .zip(&best[part.first_row..])
                .for_each(|(token, &best)| token.tag = Some(self.labels[best as usize].clone()));
        }
        Ok(())
    }
}
