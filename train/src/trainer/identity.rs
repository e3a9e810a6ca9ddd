//! What makes two runs the same run. Ranks compare it with each other, and a resumed run with its checkpoint.

use std::collections::{BTreeMap, BTreeSet};

use serde::{Deserialize, Serialize};
use sinew_layers::{Attr, Model};
use sinew_ops_core::sequence::murmur::hash64a;
use sinew_ops_core::{DType, Result};

use super::Trainer;
use super::samples::Samples;
use crate::Dataset;
use crate::fingerprint::hash_frozen;

/// The most differences that a message lists.
const LISTED: usize = 3;
/// A longer list or text is kept as its hash.
const LONGEST_VALUE: usize = 60;
/// The attribute that says where a layer's first weights came from. It may be a local path or a private name, and the
/// weights speak for themselves, so its value is left out.
const SOURCE: &str = "timm_source";

/// Facts by name, in words fit for a message. Checkpoints hold them, so their wording is part of that format.
#[derive(Clone, Deserialize, Serialize)]
pub(crate) struct Identity {
    /// What the caller gave to [`Trainer::with_setting`].
    pub(crate) settings: Facts,
    facts: Facts,
    #[serde(default)]
    samples: Samples,
    /// The hash of the frozen weights, which a checkpoint holds in their place.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(super) frozen: Option<u64>,
}

type Facts = BTreeMap<String, String>;

impl Identity {
    pub(super) fn of(trainer: &Trainer, model: &Model, train: &dyn Dataset, dev: Option<&dyn Dataset>) -> Result<Self> {
        let mut samples = Samples::of_settings(trainer, model, train);
        let mut describe_data = |name: &str, data: &dyn Dataset| -> Result<String> {
            let count = data.count()?;
            match data.fingerprint()? {
                Some(fingerprint) => Ok(format!("{count} examples with the fingerprint {fingerprint:016x}")),
                None => samples.add_data(name, data, model.device()).map(|()| format!("{count} examples")),
            }
        };
        let train = describe_data("the training data", train)?;
        let dev = dev.map_or(Ok("none".to_owned()), |dev| describe_data("the held-out data", dev))?;
        let mut facts = vec![
            ("the seed".to_owned(), trainer.seed.to_string()),
            ("the batch size".to_owned(), trainer.batch_size.describe()),
            ("the held-out batch size".to_owned(), trainer.dev_batch_size.to_string()),
            ("the loss".to_owned(), trainer.loss.describe()),
            ("the training data".to_owned(), train),
            ("the held-out data".to_owned(), dev),
        ];
        for (name, value) in trainer.optimizer.describe() {
            facts.push((format!("the optimizer's {name}"), value));
        }
        if let Some(steps) = trainer.optimizer.run_length {
            facts.push(("the length of the run, which a schedule spans,".to_owned(), format!("{steps} steps")));
        }
        if trainer.loss.compute_dtype != DType::F32 {
            facts.push(("the compute dtype".to_owned(), trainer.loss.compute_dtype.to_string()));
        }
        facts.extend(trainer.criterion.describe().map(|words| ("the best epoch".to_owned(), words)));
        for (path, layer) in model.walk() {
            let name = if path.is_empty() { "the model".to_owned() } else { format!("layer {path}") };
            facts.push((name, describe_layer(layer)));
        }
        for (alias, owner) in model.tied_paths() {
            facts.push((format!("the parameter {alias}"), format!("tied to {owner}")));
        }
        let frozen = hash_frozen(model)?;
        Ok(Self { settings: trainer.settings.clone(), facts: facts.into_iter().collect(), samples, frozen })
    }

    /// Removes the [sources](SOURCE) that a checkpoint before version 3 recorded. Each ends its layer's description.
    pub(crate) fn forget_sources(&mut self) {
        for fact in self.facts.values_mut() {
            if let Some((before, _)) = fact.split_once(&format!("{SOURCE} = ")) {
                *fact = format!("{before}{SOURCE} = )");
            }
        }
    }

    /// With when the run stops. That may change when it is resumed, but not from rank to rank. The frozen weights
    /// may, since all ranks take those of the first.
    pub(super) fn with_end(&self, trainer: &Trainer) -> Self {
        let mut facts = self.facts.clone();
        facts.insert("the number of epochs".to_owned(), trainer.epochs.to_string());
        facts.insert("the patience".to_owned(), trainer.patience.map_or("none".to_owned(), |count| count.to_string()));
        Self { facts, frozen: None, ..self.clone() }
    }

    /// How this differs from `other`, which is found `there`. The caller's own names explain it best, if they do.
    pub(super) fn differences(&self, other: &Self, there: &str) -> Option<String> {
        differences(&self.settings, &other.settings, "`", there)
            .or_else(|| differences(&self.facts, &other.facts, "", there))
            .or_else(|| self.samples.difference(&other.samples, there))
            .or_else(|| {
                let (own, other) = self.frozen.zip(other.frozen).filter(|(own, other)| own != other)?;
                Some(format!("the fingerprint of the frozen weights is {own:016x} here, but {other:016x} {there}"))
            })
    }
}

fn differences(own: &Facts, other: &Facts, quote: &str, there: &str) -> Option<String> {
    // A config's function may gain an argument that is null by default, which an earlier checkpoint lacks.
    let value = |facts: &Facts, name: &str| facts.get(name).filter(|&value| value != "null").cloned();
    let names = own.keys().chain(other.keys());
    let names: BTreeSet<_> = names.filter(|&name| value(own, name) != value(other, name)).collect();
    let describe = |&name: &&String| {
        let [own, other] = [own, other].map(|facts| facts.get(name).map_or("absent", String::as_str));
        format!("{quote}{name}{quote} is {own} here, but {other} {there}")
    };
    let mut parts: Vec<_> = names.iter().take(LISTED).map(describe).collect();
    parts.extend(names.len().checked_sub(LISTED + 1).map(|more| format!("and {} more", more + 1)));
    (!parts.is_empty()).then(|| parts.join("; "))
}

fn describe_layer(layer: &Model) -> String {
    let tensors = layer.param_names().filter_map(|name| Some(format!("{name} {}", layer.param(name).ok()?.meta())));
    let attrs = layer.attrs().map(|(name, attr)| match name {
        SOURCE => format!("{name} = "),
        _ => format!("{name} = {}", abridged(describe_attr(attr))),
    });
    let mut parts: BTreeSet<_> = tensors.chain(attrs).chain(layer.is_frozen().then(|| "frozen".to_owned())).collect();
    for name in layer.param_names() {
        if layer.is_param_frozen(name).is_ok_and(|frozen| frozen != layer.is_frozen()) {
            parts.insert(format!("{name} {}", if layer.is_frozen() { "trained" } else { "frozen" }));
        }
    }
    format!("{}({})", layer.name(), Vec::from_iter(parts).join(", "))
}

fn describe_attr(attr: &Attr) -> String {
    let list = |items: Vec<String>| format!("[{}]", items.join(", "));
    match attr {
        Attr::Bool(flag) => flag.to_string(),
        Attr::Int(number) => number.to_string(),
        Attr::Float(number) => number.to_string(),
        Attr::Text(text) => text.to_string(),
        Attr::Bytes(bytes) => list(bytes.iter().map(u8::to_string).collect()),
        Attr::List(items) => list(items.iter().map(describe_attr).collect()),
        Attr::Map(table) => list(
            table.iter().flat_map(|(key, value)| [describe_attr(&key.clone().into()), describe_attr(value)]).collect(),
        ),
        _ => "none".to_owned(),
    }
}

pub(crate) fn abridged(text: String) -> String {
    match text.char_indices().nth(LONGEST_VALUE) {
        Some((end, _)) => format!("{}… (hash {:016x})", &text[..end], hash64a(text.as_bytes(), 0)),
        None => text,
    }
}
