//! The trained components of a pipeline, as its config lists them.

use std::path::Path;

use sinew_layers::{Model, Value};
use sinew_ops_core::{Error, Result, Tensor};
use sinew_registry::files::load_regular;
use sinew_registry::{Config, Registry};

use crate::Document;
use crate::architectures::{Architecture, Input, register};
use crate::ner::{Reader, Recognizer};
use crate::part::Part;
use crate::tagger::Tagger;

#[derive(Default)]
pub(crate) struct Components {
    /// The `tok2vec` components that another listens to, by name.
    shared: Vec<(String, Model)>,
    tagger: Option<(Source, Tagger)>,
    recognizer: Option<(Source, Recognizer)>,
    /// How many tokens on each side any model can see.
    pub(crate) reach: usize,
    pub(crate) skipped: Vec<String>,
}

/// Which of the shared models' vectors a component reads. `None` is the tokens' features.
type Source = Option<usize>;

struct Loader<'a> {
    folder: &'a Path,
    config: &'a Config,
    registry: Registry,
    /// The `tok2vec` components so far.
    upstream: Vec<String>,
    loaded: Components,
}

impl Components {
    pub(crate) fn load(folder: &Path, config: &Config) -> Result<Self> {
        let mut registry = Registry::new();
        register(&mut registry);
        let names: Vec<String> = registry.build(config, "nlp.pipeline")?;
        let disabled = registry.build::<Option<Vec<String>>>(config, "nlp.disabled")?.unwrap_or_default();
        let mut loader = Loader { folder, config, registry, upstream: Vec::new(), loaded: Self::default() };
        for name in names.into_iter().filter(|name| !disabled.contains(name)) {
            if Path::new(&name).file_name().is_none_or(|last| *last != *name) {
                let problem = format!("the component {name:?} must be named as a folder inside the pipeline's");
                return Err(config.locate("nlp.pipeline", Error::invalid(problem)));
            }
            let factory: String = loader.registry.build(config, &format!("components.{name}.factory"))?;
            match &*factory {
                "tok2vec" => loader.upstream.push(name),
                "tagger" if loader.loaded.tagger.is_none() => {
                    let (source, model) = loader.component(&name)?;
                    loader.loaded.tagger = Some((source, Tagger::load(&folder.join(name), model)?));
                }
                "ner" if loader.loaded.recognizer.is_none() => {
                    let (source, model) = loader.component(&name)?;
                    loader.loaded.recognizer = Some((source, Recognizer::load(&folder.join(name), &model)?));
                }
                _ => loader.loaded.skipped.push(name),
            }
        }
        Ok(loader.loaded)
    }

    /// Runs the models on the `features` of some parts and their context, and writes the results into the documents.
    pub(crate) fn annotate(
        &self,
        features: Vec<Tensor>,
        parts: &[Part],
        documents: &mut [&mut Document],
        reader: &mut Reader,
    ) -> Result<()> {
        let features = Value::from(features);
        let shared = self.shared.iter().map(|(_, model)| model.predict(features.clone()));
        let shared = shared.collect::<Result<Vec<Value>>>()?;
        let input = |source: &Source| source.map_or(&features, |index| &shared[index]).clone();
        if let Some((source, tagger)) = &self.tagger {
            tagger.annotate(input(source), parts, documents)?;
        }
        match &self.recognizer {
            Some((source, recognizer)) => recognizer.annotate(input(source), parts, documents, reader),
            None => Ok(()),
        }
    }
}

impl Loader<'_> {
    /// Builds a component's model and loads its parameters, and those of the component that it listens to.
    fn component(&mut self, name: &str) -> Result<(Source, Model)> {
        let section = format!("components.{name}.model");
        let Architecture { mut model, input } = self.registry.build(self.config, &section)?;
        load_regular(&self.folder.join(name).join("model"), |bytes| model.load_thinc_bytes(bytes))?;
        match input {
            Input::Features { reach } => {
                self.loaded.reach = self.loaded.reach.max(reach);
                Ok((None, model))
            }
            Input::Upstream(wanted) => match self.upstream.iter().rposition(|name| wanted == "*" || wanted == *name) {
                Some(position) => Ok((Some(self.share(position)?), model)),
                None => {
                    let problem =
                        format!("`{name}` listens to `{wanted}`, but no such tok2vec component comes before it");
                    Err(self.config.locate(&section, Error::invalid(problem)))
                }
            },
        }
    }

    fn share(&mut self, position: usize) -> Result<usize> {
        let name = self.upstream[position].clone();
        if let Some(index) = self.loaded.shared.iter().position(|(shared, _)| *shared == name) {
            return Ok(index);
        }
        // With nothing upstream meanwhile, a shared model that listens in turn is an error.
        let upstream = std::mem::take(&mut self.upstream);
        let (_, model) = self.component(&name)?;
        self.upstream = upstream;
        self.loaded.shared.push((name, model));
        Ok(self.loaded.shared.len() - 1)
    }
}
