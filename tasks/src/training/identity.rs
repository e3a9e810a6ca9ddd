//! What makes two runs the same, beside what the trainer sees for itself.

use std::collections::BTreeMap;

use sinew_registry::ops::sequence::murmur::hash64a;
use sinew_registry::prelude::*;
use sinew_registry::train::Ranks;

use super::corpus::Corpus;
use crate::{Destination, Settings};

/// Values by their paths in the config, as JSON.
pub(super) type Values = BTreeMap<String, String>;

/// A resumed run may end elsewhere, and may need to save memory.
const MAY_CHANGE: [&str; 4] =
    ["training.epochs", "training.patience", "training.micro_batch_size", "training.recompute"];
/// What the first release could not set. Each is null by default, which a checkpoint takes for absent.
const LATER_SETTINGS: [&str; 5] =
    ["training.compute_dtype", "training.score", "training.class_weights", "data.flip", "data.crop"];

/// The settings, with each file's name replaced by its fingerprint.
pub(super) fn values(settings: &Settings, corpus: &Corpus) -> Values {
    let mut values = settings.of_the_run();
    for (key, part) in [("data.train", Some(&corpus.train)), ("data.dev", corpus.dev.as_ref())] {
        let describe = |part: &super::corpus::Part| {
            format!("{} examples with the fingerprint {:016x}", part.examples.len(), part.fingerprint.exact())
        };
        values.insert(key.into(), part.map_or("none".into(), describe));
    }
    values
}

/// Is the same for two runs that would save the same model.
pub(super) fn run_id(values: &Values) -> u64 {
    values.iter().flat_map(|(key, value)| [key, value]).fold(0, |hash, text| hash64a(text.as_bytes(), hash))
}

/// What a checkpoint keeps, and a resumed run must share.
pub(super) fn for_checkpoint(mut values: Values, first_release: Option<Values>) -> Values {
    values.retain(|key, _| !MAY_CHANGE.contains(&key.as_str()));
    let Some(mut recorded) = first_release else {
        values.iter_mut().filter(|(key, value)| names_a_source(key, value)).for_each(|(_, value)| {
            *value = format!("a value with the hash {:016x}", hash64a(value.as_bytes(), 0));
        });
        return values;
    };
    // Its checkpoints record fewer settings, and left the label and the header to defaults that may be errors today.
    // The fingerprints of the data and the layers vouch for all of those.
    for (key, value) in &mut recorded {
        let was_guessed = value == "null" && ["data.label", "data.header"].contains(&key.as_str());
        if !was_guessed && let Some(own) = values.remove(key) {
            *value = own;
        }
    }
    values.retain(|key, _| LATER_SETTINGS.iter().any(|later| key.starts_with(later)));
    recorded.extend(values);
    recorded
}

/// A pretrained layer's `source` may be a local path or a private name. A list of layers is one value.
fn names_a_source(key: &str, value: &str) -> bool {
    key.starts_with("model.") && (key.ends_with(".source") || value.contains("\"source\":"))
}

/// The settings of the checkpoint that is being resumed, if the first release wrote it. The run then keeps the split
/// that it began with.
pub(super) fn migrate(
    settings: &mut Settings,
    destination: Option<&Destination>,
    ranks: &Ranks,
) -> Result<Option<Values>> {
    let Some(checkpoint) = destination.filter(|it| it.is_resuming()).and_then(Destination::checkpoint) else {
        return Ok(None);
    };
    // Only the first rank can see the file.
    let saved = if ranks.rank() == 0 { checkpoint.saved_run()? } else { None };
    let recorded = saved.map(|run| run.settings).filter(|recorded| !recorded.contains_key("task.@tasks"));
    let bytes = ranks.broadcast(serde_json::to_vec(&recorded).map_err(Error::invalid)?)?;
    let recorded: Option<Values> = serde_json::from_slice(&bytes).map_err(Error::invalid)?;
    settings.resumes_first_release = recorded.is_some();
    if let Some(every) = recorded.as_ref().and_then(|recorded| recorded.get("data.hold_out_every"))
        && settings.is_default("hold_out_every")
    {
        settings.set("data.hold_out_every", every.parse().map_err(Error::invalid)?)?;
    }
    Ok(recorded)
}
