//! A pretrained encoder under a new head, as a layer that configs can name.

use std::path::{Path, PathBuf};
use std::sync::Arc;

use sinew_registry::prelude::*;
use sinew_registry::{Json, Serde, json};

use crate::Weights;
use crate::architectures::Top;
use crate::blueprint::{Blueprint, PROCESSOR};
use crate::export::export;
use crate::folder::{Files, Folder};
use crate::sections::{change_sections, expect_source};
use crate::{Hub, NewHead, TextProcessor};

const LAYER: &str = "transformers.Encoder.v1";

/// A pretrained encoder with a head to fine-tune: the layer `transformers.Encoder.v1` of a config.
///
/// ```no_run
/// use sinew_transformers::registry::prelude::*;
/// use sinew_transformers::{Encoder, Hub, NewHead};
///
/// let hub = Hub::from_env();
/// let encoder = Encoder::open("hf:sentence-transformers/all-MiniLM-L6-v2", NewHead::Classes, &hub)?;
/// let processor = encoder.text_processor(&hub)?;
/// let x = processor.inputs(&processor.tokenize_all(["Great!", "Awful."])?, cpu())?;
/// let y = Tensor::new([1i64, 0], cpu())?;
///
/// let mut model = encoder.build(&hub)?;
/// model.initialize(Init::new().input(x).output(y))?; // Reads the weights, and draws a head of two classes.
/// // Train it as any other model, and then:
/// encoder.export(&model, &["bad".into(), "good".into()], Some(&processor), "reviews")?;
/// # Ok::<(), Error>(())
/// ```
#[derive(Clone, Debug)]
pub struct Encoder {
    /// Where the weights and the tokenizer come from. It is empty in a saved model.
    source: PathBuf,
    head: NewHead,
    /// The files that decide the layers.
    configs: Arc<Files>,
}

/// Adds the layer `transformers.Encoder.v1`. It reads its `source` when it is initialized and never when it is built or
/// loaded, so a saved model needs nothing else. [`Encoder::complete`] fills in its `configs`.
///
/// With the feature `generation`, it adds `transformers.Decoder.v1` too.
pub fn register(registry: &mut Registry, hub: &Hub) {
    #[cfg(feature = "generation")]
    crate::Decoder::register(registry, hub);
    let hub = hub.clone();
    register! { registry,
        /// A pretrained encoder from a folder or `hf:OWNER/NAME`, whose `head` is `"classes"`, `"tokens"` or
        /// `"embedding"`. With `freeze`, only the head is trained.
        LAYER(source: PathBuf, head: Serde<NewHead>, freeze: bool = false, configs: Json = null) -> Model {
            let mut model = Encoder::from_arguments(source, head.0, &configs)?.build(&hub)?;
            if freeze {
                let base = model.at_mut("0")?;
                base.freeze();
                // It belongs to BERT's head, and may be new.
                base.at_mut("pooler").into_iter().for_each(Model::unfreeze);
            }
            Ok(model)
        }
    }
    registry.omit_when_saving(LAYER, "source");
}

impl Encoder {
    /// Reads the configs of a `source`, which is what [`Pretrained::load`](crate::Pretrained::load) takes.
    pub fn open(source: impl AsRef<Path>, head: NewHead, hub: &Hub) -> Result<Self> {
        let repository = hub.open(&source)?;
        let blueprint = Blueprint::with_new_head(Folder::new(&repository), head)?;
        Ok(Self { source: source.as_ref().to_owned(), ..Self::of(&blueprint)? })
    }

    /// The tokenizer must not have been read yet, or its files would count among the configs.
    pub(crate) fn of(blueprint: &Blueprint) -> Result<Self> {
        // The files that count are those that building reads.
        blueprint.layers()?;
        if blueprint.takes_images() {
            blueprint.root.settings(PROCESSOR)?;
        }
        let configs = blueprint.files()?;
        let head = match blueprint.top {
            Top::None => NewHead::Embedding,
            Top::Classes(_) => NewHead::Classes,
            Top::TokenClasses(_) => NewHead::Tokens,
        };
        Ok(Self { source: PathBuf::new(), head, configs: configs.into() })
    }

    /// What it gives.
    pub fn head(&self) -> NewHead {
        self.head
    }

    /// Whether it takes images rather than texts.
    pub fn takes_images(&self) -> bool {
        self.configs.contains_key(PROCESSOR)
    }

    /// The layers, without parameters. Initializing them reads the pretrained weights and draws the head, which gets its
    /// number of classes from the sample output.
    pub fn build(&self, hub: &Hub) -> Result<Model> {
        let mut model = Blueprint::with_new_head(Folder::of(&self.configs), self.head)?.layers()?;
        let encoder = self.clone();
        let hub = hub.clone();
        model.set_init(move |model, init| {
            if model.child(0)?.param_count() == 0 {
                encoder.at_source(&hub, |blueprint| blueprint.fill(model))?;
            }
            model.default_init(init)
        });
        Ok(model)
    }

    /// What turns texts into the model's input.
    pub fn text_processor(&self, hub: &Hub) -> Result<TextProcessor> {
        self.at_source(hub, TextProcessor::read)
    }

    /// How pictures become the model's input.
    #[cfg(feature = "images")]
    pub fn preprocessing(&self) -> Result<crate::Preprocessing> {
        crate::image::preprocessing(&Folder::of(&self.configs))
    }

    /// Writes `model`, which has this encoder's layers, as a folder that transformers loads. An embedding model of texts
    /// is one of sentence-transformers too. Adapters are merged, and a model of texts needs its `processor`.
    ///
    /// The folder must be new or empty. After an error it is as it was.
    pub fn export(
        &self,
        model: &Model,
        labels: &[String],
        processor: Option<&TextProcessor>,
        folder: impl AsRef<Path>,
    ) -> Result<()> {
        export(self.files(processor)?, model, labels, None, folder.as_ref())
    }

    /// As [`export`](Self::export), with the `weights` converted. Only this crate loads that folder, and it maps them.
    pub fn save_quantized(
        &self,
        model: &Model,
        labels: &[String],
        processor: Option<&TextProcessor>,
        weights: Weights,
        folder: impl AsRef<Path>,
    ) -> Result<()> {
        export(self.files(processor)?, model, labels, Some(weights), folder.as_ref())
    }

    fn files<'a>(&'a self, processor: Option<&'a TextProcessor>) -> Result<&'a Files> {
        match processor {
            Some(processor) => Ok(processor.files()),
            None if self.takes_images() => Ok(&self.configs),
            None => Err(Error::invalid("a model of texts is saved with its tokenizer, but none was given")),
        }
    }

    fn at_source<T>(&self, hub: &Hub, read: impl FnOnce(&Blueprint) -> Result<T>) -> Result<T> {
        let repository = hub.open(expect_source(&self.source)?)?;
        read(&Blueprint::with_new_head(Folder::new(&repository), self.head)?)
    }
}

/// # In configs
impl Encoder {
    /// Gives each `transformers.Encoder.v1` in the config's `[model]` the `configs` of its `source`, unless it has some.
    pub fn complete(config: &mut Config, hub: &Hub) -> Result<()> {
        change_sections(config, LAYER, &mut |section| {
            // Building says better what is wrong with the arguments.
            let Some((source, head)) = source_and_head(section) else { return Ok(()) };
            if section["configs"].is_null() {
                section["configs"] = Self::open(expect_source(&source)?, head, hub)?.section()?["configs"].take();
            }
            Ok(())
        })
    }

    /// The one in a [complete](Self::complete) config's `[model]`, if there is one. Two would need two inputs.
    pub fn in_config(config: &Config) -> Result<Option<Self>> {
        let mut found: Option<Self> = None;
        change_sections(&mut config.clone(), LAYER, &mut |section| {
            let Some((source, head)) = source_and_head(section) else { return Ok(()) };
            match found.replace(Self::from_arguments(source, head, &section["configs"])?) {
                Some(_) => Err(Error::invalid(format!("the model has more than one {LAYER}"))),
                None => Ok(()),
            }
        })?;
        Ok(found)
    }

    /// The section of a config that builds this layer.
    pub fn section(&self) -> Result<Json> {
        let folder = Folder::of(&self.configs);
        let configs = self.configs.keys().map(|name| Ok((name.clone(), folder.json(name)?)));
        let configs = Json::Object(configs.collect::<Result<_>>()?);
        let source = self.source.to_string_lossy();
        Ok(json!({"@layers": LAYER, "source": source, "head": self.head, "freeze": false, "configs": configs}))
    }

    fn from_arguments(source: PathBuf, head: NewHead, configs: &Json) -> Result<Self> {
        let Some(configs) = configs.as_object() else {
            return Err(Error::invalid("`configs` must hold the source's settings; `Encoder::complete` fills them in"));
        };
        let configs: Files = configs.iter().map(|(name, values)| (name.clone(), format!("{values:#}\n"))).collect();
        Ok(Self { source, head, configs: configs.into() })
    }
}

fn source_and_head(section: &Json) -> Option<(PathBuf, NewHead)> {
    Some((section["source"].as_str()?.into(), serde_json::from_value(section["head"].clone()).ok()?))
}
