//! A pretrained decoder with its head, as a layer that configs can name.

use std::path::{Path, PathBuf};

use sinew_registry::Json;
use sinew_registry::files::Archive;
use sinew_registry::prelude::*;

use crate::architectures::{Architecture, Input, Top, is_language_model};
use crate::folder::{CONFIG, Files, Folder, Settings, without_paths};
use crate::layers::{Linear, Parts, assemble};
use crate::quantize::{TIED_HEAD, head_or_table};
use crate::sections::{change_sections, expect_source};
use crate::weights::{self, Halves, HeadWeights};
use crate::{Hub, Weights};

const LAYER: &str = "transformers.Decoder.v1";
pub(super) const IS_TIED: &str = "tie_word_embeddings";

/// What a decoder's head needs to know of its architecture.
pub(super) struct Kind {
    model_type: &'static str,
    /// The base model's child that embeds the tokens.
    table: &'static str,
    /// The defaults of `tie_word_embeddings` and `eos_token_id`.
    is_tied: bool,
    pub(super) end: Option<u32>,
}

const KINDS: [Kind; 4] = [
    Kind { model_type: "gpt2", table: "wte", is_tied: true, end: Some(50_256) },
    Kind { model_type: "llama", table: "embed_tokens", is_tied: false, end: Some(2) },
    Kind { model_type: "qwen2", table: "embed_tokens", is_tied: false, end: None },
    Kind { model_type: "qwen3", table: "embed_tokens", is_tied: false, end: None },
];

/// What a decoder's `config.json` says.
pub(super) struct Layout {
    pub(super) config: Settings,
    pub(super) kind: &'static Kind,
    architecture: &'static Architecture,
    pub(super) context_length: usize,
}

impl Layout {
    pub(super) fn read(folder: &Folder) -> Result<Self> {
        let config = folder.settings(CONFIG)?;
        let model_type: String = config.require("model_type")?;
        let Some(kind) = KINDS.iter().find(|known| known.model_type == model_type) else {
            let known = KINDS.map(|known| known.model_type).join(", ");
            return Err(config.unimplemented("model_type", format_args!("a language model: one of {known}")));
        };
        if !is_language_model(&config)? && Top::of(&config)?.0 != Top::None {
            return Err(config.unimplemented("architectures", "a language model"));
        }
        let architecture = Architecture::of(&config)?;
        let context_length = architecture.build(&config, Top::None)?.max_tokens;
        Ok(Self { config, kind, architecture, context_length })
    }

    /// The same, untied if the checkpoint has a head that is no copy of its table. Python then uses that head too.
    pub(super) fn with_head_of(mut self, folder: &Folder) -> Result<Self> {
        let archive = Archive::open(folder.weights()?)?;
        if self.is_tied()? && archive.contains("lm_head.weight") {
            let head = archive.tensor("lm_head.weight", cpu())?;
            let table = archive.tensor(&format!("{}.weight", self.table()), cpu())?;
            self.config.set(IS_TIED, head.meta() == table.meta() && !head.ne(&table)?.any(..)?.item::<bool>()?);
        }
        Ok(self)
    }

    /// The tokenizer's Python class, unless `tokenizer_config.json` names one.
    pub(super) fn tokenizer_class(&self) -> Result<String> {
        let Input::Text { tokenizer_class } = self.architecture.input else { unreachable!("decoders read tokens") };
        self.config.get_or("tokenizer_class", tokenizer_class)
    }

    /// The base model, and the head that scores each token of its table. They have no parameters yet.
    pub(super) fn layers(&self) -> Result<Model> {
        let base = self.architecture.build(&self.config, Top::None)?;
        let head = Linear::new(base.width, base.model.at(self.kind.table)?.dim("nV")?).bias(false).build();
        let prefix = self.architecture.prefix;
        let table = self.table();
        let mut model = assemble("language_model", [(prefix, base.model), ("lm_head", head)], move |x, pass| {
            let states = pass.run([prefix], x)?;
            pass.part(head_or_table(pass, "lm_head", &table)?)?.forward(&states)
        });
        self.tie(&mut model)?;
        Weights::of(&self.config)?.map_or(Ok(()), |weights| weights.convert(&mut model))?;
        Ok(model)
    }

    pub(super) fn fill(&self, model: &mut Model, folder: &Folder, head: HeadWeights, halves: Halves) -> Result<()> {
        weights::fill(model, folder, self.architecture.prefix, self.architecture.unused, head, halves)
    }

    fn tie(&self, model: &mut Model) -> Result<()> {
        if self.is_tied()? && model.at("lm_head")?.name() != TIED_HEAD {
            model.tie("lm_head.W", &format!("{}.E", self.table()))?;
        }
        Ok(())
    }

    fn is_tied(&self) -> Result<bool> {
        self.config.get_or(IS_TIED, self.kind.is_tied)
    }

    fn table(&self) -> String {
        format!("{}.{}", self.architecture.prefix, self.kind.table)
    }
}

/// The layer `transformers.Decoder.v1` of a config: a pretrained language model to fine-tune.
///
/// It reads its `source` when it is initialized, and never when it is built or loaded. So a saved model needs nothing
/// but its `config`, which [`complete`](Self::complete) fills in.
#[derive(Debug)]
#[non_exhaustive]
pub struct Decoder;

impl Decoder {
    pub(crate) fn register(registry: &mut Registry, hub: &Hub) {
        let hub = hub.clone();
        register! { registry,
            /// A pretrained language model from a folder or `hf:OWNER/NAME`.
            LAYER(source: PathBuf, config: Json = null) -> Model { build(source, &config, hub.clone()) }
        }
        registry.omit_when_saving(LAYER, "source");
    }

    /// Gives each one in the config's `[model]` the `config` of its `source`, unless it has one.
    pub fn complete(config: &mut Config, hub: &Hub) -> Result<()> {
        change_sections(config, LAYER, &mut |section| {
            // Building says better what is wrong with the arguments.
            if let Some(source) = section["source"].as_str().filter(|_| section["config"].is_null()) {
                let repository = hub.open(expect_source(Path::new(source))?)?;
                let folder = Folder::new(&repository);
                let settings = Layout::read(&folder)?.with_head_of(&folder)?.config;
                let files = without_paths(Files::from([(CONFIG.into(), settings.to_text())]))?;
                section["config"] = serde_json::from_str(&files[CONFIG]).map_err(Error::invalid)?;
            }
            Ok(())
        })
    }

    /// The `source` of the one in the config's `[model]`, if there is one.
    pub fn source_in(config: &Config) -> Result<Option<PathBuf>> {
        let mut found = None;
        change_sections(&mut config.clone(), LAYER, &mut |section| match found
            .replace(PathBuf::from(section["source"].as_str().unwrap_or_default()))
        {
            Some(_) => Err(Error::invalid(format!("the model has more than one {LAYER}"))),
            None => Ok(()),
        })?;
        Ok(found)
    }
}

fn build(source: PathBuf, config: &Json, hub: Hub) -> Result<Model> {
    if !config.is_object() {
        return Err(Error::invalid("`config` must hold the source's settings; `Decoder::complete` fills them in"));
    }
    let layout = Layout::read(&Folder::of(&Files::from([(CONFIG.into(), config.to_string())])))?;
    let mut model = layout.layers()?;
    model.set_init(move |model, init| {
        if model.child(0)?.param_count() == 0 {
            let repository = hub.open(expect_source(&source)?)?;
            // A model is untied while it is initialized, but the checkpoint has a tied head once. Adapters are new.
            layout.tie(model)?;
            layout.fill(model, &Folder::new(&repository), HeadWeights::New, Halves::Widened)?;
            model.untie();
        }
        model.default_init(init)
    });
    Ok(model)
}
