//! What a model's folder says about its layers.

use std::ptr;

use sinew_registry::json;
use sinew_registry::prelude::*;

use crate::architectures::{Architecture, Input, Top};
use crate::folder::{CONFIG, Files, Folder, Settings, without_paths};
use crate::layers::first_tokens_of;
use crate::sentence::{MODULES, Modules};
use crate::weights::{self, Halves, HeadWeights};
use crate::{NewHead, Weights};

pub(crate) const PROCESSOR: &str = "preprocessor_config.json";
/// The file of sentence-transformers that says how the model is used.
const USAGE: &str = "config_sentence_transformers.json";

/// The keys of `config.json` that describe the checkpoint's own head.
const OF_THE_HEAD: [&str; 6] = [
    "id2label",
    "label2id",
    "num_labels",
    "problem_type",
    "sentence_transformers",
    "sbert_ce_default_activation_function",
];

pub(crate) struct Blueprint<'a> {
    pub(crate) root: Folder<'a>,
    pub(crate) modules: Modules,
    pub(crate) config: Settings,
    pub(crate) usage: Settings,
    pub(crate) architecture: &'static Architecture,
    pub(crate) top: Top,
    pub(crate) labels: Vec<String>,
    head: HeadWeights,
}

impl<'a> Blueprint<'a> {
    /// The model as it was published.
    pub(crate) fn read(root: Folder<'a>) -> Result<Self> {
        let modules = Modules::read(&root)?;
        let config = root.subfolder(&modules.encoder_path).settings(CONFIG)?;
        Self::new(root, modules, config, HeadWeights::Loaded)
    }

    /// The same encoder under another head, as if that had been published. A classifier has two classes for now.
    pub(crate) fn with_new_head(mut root: Folder<'a>, head: NewHead) -> Result<Self> {
        let mut modules = Modules::read(&root)?;
        let mut config = root.subfolder(&modules.encoder_path).settings(CONFIG)?;
        if head != NewHead::Embedding || !modules.has_pooling() {
            root = root.subfolder(&modules.encoder_path);
            modules = Modules::default();
        }
        let architecture = Architecture::of(&config)?;
        let class = match (head, &architecture.input) {
            (NewHead::Embedding, _) => "Model",
            (NewHead::Classes, Input::Image) => "ForImageClassification",
            (NewHead::Classes, _) => "ForSequenceClassification",
            (NewHead::Tokens, _) => "ForTokenClassification",
        };
        config.remove(&OF_THE_HEAD);
        config.set("architectures", json!([format!("{}{class}", architecture.class)]));
        Self::new(root, modules, config, HeadWeights::New)
    }

    fn new(root: Folder<'a>, modules: Modules, config: Settings, head: HeadWeights) -> Result<Self> {
        let architecture = Architecture::of(&config)?;
        let usage = modules.settings(&root, USAGE)?;
        let (top, labels) = if modules.has_pooling() { (Top::None, Vec::new()) } else { Top::of(&config)? };
        Ok(Self { root, modules, config, usage, architecture, top, labels, head })
    }

    /// Where the encoder's own files are.
    pub(crate) fn folder(&self) -> Folder<'a> {
        self.root.subfolder(&self.modules.encoder_path)
    }

    /// The path in the root of one of the encoder's own files.
    pub(crate) fn path(&self, file: &str) -> String {
        [&self.modules.encoder_path, "/", file].concat().trim_start_matches('/').to_owned()
    }

    pub(crate) fn takes_images(&self) -> bool {
        matches!(self.architecture.input, Input::Image)
    }

    /// Whether the base model is followed by the modules of sentence-transformers.
    pub(crate) fn embeds_texts(&self) -> bool {
        self.top == Top::None && !self.takes_images()
    }

    /// The layers, without parameters. The first child is the base model. A new classifier's width is unset.
    pub(crate) fn layers(&self) -> Result<Model> {
        let network = self.architecture.build(&self.config, self.top)?;
        let mut model = network.model;
        Weights::of(&self.config)?.map_or(Ok(()), |weights| weights.convert(&mut model))?;
        if self.embeds_texts() {
            let base = (self.architecture.prefix, model);
            return self.modules.after(&self.root, base, network.width, self.usage.get("truncate_dim")?);
        }
        if let Top::TokenClasses(_) = self.top {
            model.replace("0", first_tokens_of(model.child(0)?.clone()))?;
        }
        if self.head == HeadWeights::New && self.top != Top::None {
            let last = model.output_layer();
            let path = model.walk().find(|(_, layer)| ptr::eq(*layer, last)).map(|(path, _)| path).unwrap_or_default();
            model.replace(&path, last.clone().with_dim("nO", None))?;
        }
        Ok(model)
    }

    /// Gives the [layers](Self::layers) their pretrained weights.
    pub(crate) fn fill(&self, model: &mut Model) -> Result<()> {
        let Architecture { prefix, unused, .. } = self.architecture;
        for (subfolder, path) in self.modules.with_weights() {
            weights::fill(
                model.at_mut(&path)?,
                &self.root.subfolder(subfolder),
                "dense",
                &[],
                self.head,
                Halves::Widened,
            )?;
        }
        let model = if self.embeds_texts() { model.at_mut(prefix)? } else { model };
        weights::fill(model, &self.folder(), prefix, unused, self.head, Halves::Widened)
    }

    /// The files that have been read so far, from which [`read`](Self::read) gives this model again.
    pub(crate) fn files(&self) -> Result<Files> {
        let mut files = self.root.parsed();
        files.insert(self.path(CONFIG), self.config.to_text());
        if self.head == HeadWeights::New && !self.modules.has_pooling() {
            files.remove(MODULES);
        }
        without_paths(files)
    }
}
