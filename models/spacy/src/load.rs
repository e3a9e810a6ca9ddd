//! Reading a pipeline's folder: which components are enabled, and what each is given to load itself.

use std::path::{Path, PathBuf};

use serde::de::DeserializeOwned;
use sinew_layers::Model;
use sinew_ops_core::{Error, Result};
use sinew_registry::files::{expect_regular, load_json, load_regular};
use sinew_registry::{Config, Json, Registry};

use crate::architectures::{Architecture, Input, register};
use crate::attribute::Attribute;
use crate::encoder::Encoder;
use crate::pipeline::Stage;
use crate::tokenizer::Tokenizer;
use crate::vocabulary::{Language, Vocabulary};
use crate::{Pipeline, components};

/// Loads the `chosen` components, or else those that the config enables.
pub(crate) fn pipeline(folder: &Path, chosen: Option<&[&str]>) -> Result<Pipeline> {
    let plan = Plan::read(folder, chosen)?;
    let language = plan.language()?;
    let mut pipeline = Pipeline {
        tokenizer: Tokenizer::load(&folder.join("tokenizer"))?,
        vocabulary: Vocabulary::load(&folder.join("vocab"), language)?,
        stages: Vec::new(),
    };
    for name in &plan.enabled {
        plan.add(name, &mut pipeline)?;
    }
    Ok(pipeline)
}

/// What the config and the caller ask for.
struct Plan<'a> {
    folder: &'a Path,
    config: Config,
    registry: Registry,
    /// All the components, in order.
    names: Vec<String>,
    enabled: Vec<String>,
}

impl<'a> Plan<'a> {
    fn read(folder: &'a Path, chosen: Option<&[&str]>) -> Result<Self> {
        let path = folder.join("config.cfg");
        expect_regular(&path)?;
        let config = Config::read(path)?;
        let mut registry = Registry::new();
        register(&mut registry);
        let names: Vec<String> = registry.build(&config, "nlp.pipeline")?;
        if let Some(name) = names.iter().find(|name| Path::new(name).file_name().is_none_or(|last| *last != ***name)) {
            let problem = format!("the component {name:?} must be named as a folder inside the pipeline's");
            return Err(config.locate("nlp.pipeline", Error::invalid(problem)));
        }
        let disabled = registry.build::<Option<Vec<String>>>(&config, "nlp.disabled")?.unwrap_or_default();
        let enabled = match chosen {
            Some(chosen) => choose(&names, chosen).map_err(|error| error.within(folder.display()))?,
            None => names.iter().filter(|name| !disabled.contains(name)).cloned().collect(),
        };
        Ok(Self { folder, config, registry, names, enabled })
    }

    /// Fails for a language whose tokenizer or attributes are code that this crate lacks.
    fn language(&self) -> Result<Language> {
        let tokenizer = self.config.get("nlp.tokenizer").and_then(|section| section["@tokenizers"].as_str());
        if tokenizer != Some("spacy.Tokenizer.v1") {
            let problem = format!("the tokenizer must be spacy.Tokenizer.v1, not {}", tokenizer.unwrap_or("absent"));
            return Err(self.config.locate("nlp.tokenizer", Error::invalid(problem)));
        }
        let code: String = self.registry.build(&self.config, "nlp.lang")?;
        Language::named(&code).map_err(|error| self.config.locate("nlp.lang", error))
    }

    /// Appends a component, after the one that it listens to.
    fn add(&self, name: &str, pipeline: &mut Pipeline) -> Result<()> {
        let mut setup = Setup { name, earlier: pipeline, plan: self, upstream: None };
        let component = components::load(&self.factory(name)?, &mut setup)?;
        let upstream = setup.upstream;
        if let Some(upstream) = &upstream
            && pipeline.components().all(|loaded| loaded != upstream)
        {
            self.add(upstream, pipeline)?;
        }
        pipeline.stages.push(Stage { name: name.to_owned(), component, upstream });
        Ok(())
    }

    fn factory(&self, name: &str) -> Result<String> {
        self.registry.build(&self.config, &format!("components.{name}.factory"))
    }
}

/// The chosen names, in the pipeline's order.
fn choose(names: &[String], chosen: &[&str]) -> Result<Vec<String>> {
    if let Some(unknown) = chosen.iter().find(|chosen| names.iter().all(|name| name != *chosen)) {
        let known = if names.is_empty() { "none".to_owned() } else { names.join(", ") };
        return Err(Error::invalid(format_args!("there is no component `{unknown}` to enable; it has {known}")));
    }
    Ok(names.iter().filter(|name| chosen.contains(&name.as_str())).cloned().collect())
}

/// What one component loads itself from.
pub(crate) struct Setup<'a> {
    pub(crate) name: &'a str,
    /// The pipeline up to this component.
    pub(crate) earlier: &'a Pipeline,
    plan: &'a Plan<'a>,
    /// Set once the component turns out to listen to another.
    upstream: Option<String>,
}

impl Setup<'_> {
    /// The component's own folder.
    pub(crate) fn folder(&self) -> PathBuf {
        self.plan.folder.join(self.name)
    }

    pub(crate) fn language(&self) -> &Language {
        &self.earlier.vocabulary.language
    }

    /// The component's section of the config.
    pub(crate) fn section<T: DeserializeOwned>(&self) -> Result<T> {
        let section = self.plan.config.get(&self.section_name()).unwrap_or(&Json::Null);
        T::deserialize(section).map_err(|error| self.error(error))
    }

    /// The component's `cfg` file, which has its labels and some settings.
    pub(crate) fn saved_settings<T: DeserializeOwned>(&self) -> Result<T> {
        read_json(&self.folder().join("cfg"))
    }

    /// Builds the component's model, and loads its parameters.
    pub(crate) fn architecture(&self) -> Result<Architecture> {
        let section = format!("{}.model", self.section_name());
        let mut architecture: Architecture = self.plan.registry.build(&self.plan.config, &section)?;
        load_regular(&self.folder().join("model"), |bytes| architecture.model.load_thinc_bytes(bytes))?;
        Ok(architecture)
    }

    /// The way to the vectors that `tok2vec`, a part of the component's model, stands for.
    pub(crate) fn encoder(&mut self, tok2vec: &Model, input: &Input) -> Result<Encoder> {
        match input {
            Input::Features { reach } => Encoder::own(tok2vec.clone(), *reach, &self.earlier.vocabulary)
                .map_err(|error| error.within(self.folder().display())),
            Input::Upstream(wanted) => {
                let upstream = self.find_upstream(wanted)?;
                self.upstream = Some(upstream.clone());
                Ok(Encoder::Listener(upstream))
            }
            Input::Words => Err(self.error("a bag of words gives no vector for each token")),
        }
    }

    /// Fails unless an earlier component sets this attribute. Without it, the answers would be wrong.
    pub(crate) fn require(&self, attribute: Attribute) -> Result<()> {
        if self.is_set(attribute) {
            return Ok(());
        }
        let setters = match attribute {
            Attribute::Tag => "a tagger",
            Attribute::Dep => "a parser",
            Attribute::Lemma => "a lemmatizer",
            _ => "a morphologizer, or a tagger and an attribute_ruler",
        };
        let name = self.name;
        Err(self
            .error(format!("`{name}` needs {attribute}, which no enabled component before it sets; enable {setters}")))
    }

    /// Whether tokens have this attribute when they reach the component.
    pub(crate) fn is_set(&self, attribute: Attribute) -> bool {
        !attribute.is_annotation() || self.earlier.stages.iter().any(|stage| stage.component.sets(attribute))
    }

    /// The error for a component that needs code that this crate lacks.
    pub(crate) fn unsupported(&self, what: impl std::fmt::Display) -> Error {
        let can_run = |name: &&String| self.plan.factory(name).is_ok_and(|factory| components::is_known(&factory));
        let others = self.plan.enabled.iter().filter(|name| *name != self.name).filter(can_run);
        let others = Vec::from_iter(others.map(String::as_str)).join(",");
        self.error(format!(
            "{what} is not supported. To leave `{}` out, which may change the other components' answers, \
             give --enable={others} to the command, or those names to `load_only`",
            self.name
        ))
    }

    pub(crate) fn error(&self, problem: impl std::fmt::Display) -> Error {
        self.plan.config.locate(&self.section_name(), Error::invalid(problem))
    }

    fn find_upstream(&self, wanted: &str) -> Result<String> {
        let before = self.plan.names.iter().take_while(|name| *name != self.name);
        let is_tok2vec = |name: &&String| self.plan.factory(name).is_ok_and(|factory| factory == "tok2vec");
        let found = before.filter(|name| wanted == "*" || wanted == *name).filter(is_tok2vec).last();
        found.cloned().ok_or_else(|| {
            self.error(format!("`{}` listens to `{wanted}`, but no such tok2vec component comes before it", self.name))
        })
    }

    fn section_name(&self) -> String {
        format!("components.{}", self.name)
    }
}

pub(crate) fn read_json<T: DeserializeOwned>(path: &Path) -> Result<T> {
    load_json(path, |text| serde_json::from_slice(text).map_err(Error::invalid))
}
