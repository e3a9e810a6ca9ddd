//! A decoder's folder as a language model.

use std::path::Path;
use std::sync::Arc;

use sinew_registry::files::Archive;
use sinew_registry::prelude::*;

use super::{GenerationOptions, LanguageModel, Template};
use crate::architectures::{Architecture, Input, Network, Top, is_language_model};
use crate::folder::{CONFIG, Folder, Settings};
use crate::layers::{Linear, Parts, assemble};
use crate::sentence::MODULES;
use crate::tokenizer::Vocabulary;
use crate::weights::{self, HeadWeights};
use crate::{Hub, Pretrained};

/// What a decoder's head needs to know of its architecture.
struct Decoder {
    model_type: &'static str,
    /// The base model's child that embeds the tokens.
    table: &'static str,
    /// The defaults of `tie_word_embeddings` and `eos_token_id`.
    is_tied: bool,
    end: Option<u32>,
}

const DECODERS: [Decoder; 4] = [
    Decoder { model_type: "gpt2", table: "wte", is_tied: true, end: Some(50_256) },
    Decoder { model_type: "llama", table: "embed_tokens", is_tied: false, end: Some(2) },
    Decoder { model_type: "qwen2", table: "embed_tokens", is_tied: false, end: None },
    Decoder { model_type: "qwen3", table: "embed_tokens", is_tied: false, end: None },
];

/// # Loading
impl LanguageModel {
    /// Loads a `source`: a folder that transformers saved, or `hf:OWNER/NAME`, or `hf:OWNER/NAME@REVISION`. Weights in
    /// `f16` or `bf16` become `f32`.
    pub fn load(source: impl AsRef<Path>, hub: &Hub, device: Device) -> Result<Self> {
        let repository = hub.open(source)?;
        let folder = Folder::new(&repository);
        let config = folder.settings(CONFIG)?;
        let decoder = Decoder::of(&config)?;
        let architecture = Architecture::of(&config)?;
        let Input::Text { tokenizer_class } = architecture.input else { unreachable!("decoders read tokens") };
        if !is_language_model(&config)? && Top::of(&config)?.0 != Top::None {
            return Err(config.unimplemented("architectures", "a language model"));
        }
        let network = architecture.build(&config, Top::None)?;
        let context_length = network.max_tokens;
        let options = GenerationOptions::read(&folder, &config, decoder.end)?;
        let class = config.get_or::<String>("tokenizer_class", tokenizer_class)?;
        let vocabulary = Arc::new(Vocabulary::read(&folder, &class)?);
        let template = Template::read(&folder, &class)?.map(Arc::new);

        let prefix = architecture.prefix;
        let mut model = with_head(network, prefix, decoder.table)?;
        let table = format!("{prefix}.{}", decoder.table);
        let is_tied = config.get_or("tie_word_embeddings", decoder.is_tied)? && !has_own_head(&folder, &table)?;
        if is_tied {
            model.tie("lm_head.W", &format!("{table}.E"))?;
        }
        weights::fill(&mut model, &folder, prefix, architecture.unused, HeadWeights::Loaded)?;
        model.to_device(device)?;
        Ok(Self { model, options, vocabulary, template, context_length })
    }

    /// Whether `source` was saved as a language model, and not as an embedding model. For an `hf:` name, its
    /// `config.json` is fetched.
    pub fn is_source(source: impl AsRef<Path>, hub: &Hub) -> Result<bool> {
        if !Pretrained::is_source(&source, hub)? {
            return Ok(false);
        }
        let repository = hub.open(source)?;
        let folder = Folder::new(&repository);
        Ok(is_language_model(&folder.optional_settings(CONFIG)?)? && !folder.has(MODULES)?)
    }
}

impl Decoder {
    fn of(config: &Settings) -> Result<&'static Self> {
        let model_type: String = config.require("model_type")?;
        DECODERS.iter().find(|known| known.model_type == model_type).ok_or_else(|| {
            let known = DECODERS.map(|known| known.model_type).join(", ");
            config.unimplemented("model_type", format_args!("a language model: one of {known}"))
        })
    }
}

/// The base model as the child `prefix`, and the head that scores each token of its `table`.
fn with_head(base: Network, prefix: &'static str, table: &str) -> Result<Model> {
    let head = Linear::new(base.width, base.model.at(table)?.dim("nV")?).bias(false).build();
    Ok(assemble("language_model", [(prefix, base.model), ("lm_head", head)], move |x, pass| {
        let states = pass.run([prefix], x)?;
        match x.field("logits_to_keep") {
            Ok(rows) => pass.call("lm_head", &states.ragged()?.data().take(rows.array()?, 0)?).map(Value::from),
            Err(_) => pass.run(["lm_head"], &states),
        }
    }))
}

/// Whether the checkpoint has a head that is no copy of its `table`. Python then uses it, whatever the config says.
fn has_own_head(folder: &Folder, table: &str) -> Result<bool> {
    let archive = Archive::open(folder.weights()?)?;
    if !archive.contains("lm_head.weight") {
        return Ok(false);
    }
    let head = archive.tensor("lm_head.weight", cpu())?;
    let table = archive.tensor(&format!("{table}.weight"), cpu())?;
    Ok(head.meta() != table.meta() || head.ne(&table)?.any(..)?.item()?)
}
