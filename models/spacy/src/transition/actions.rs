//! The actions that a transition system chooses between, from its `moves` file.

use std::cmp::Reverse;
use std::collections::BTreeMap;
use std::path::Path;
use std::sync::Arc;

use sinew_ops_core::{Error, Result};

use crate::msgpack;

pub(crate) struct Action<Kind> {
    pub(crate) kind: Kind,
    pub(crate) label: Arc<str>,
}

/// An action in the file.
struct Entry<'a> {
    kind: usize,
    label: &'a str,
    /// How often training saw it. One that was added later has a negative count.
    count: i64,
}

/// The actions in the order of the model's scores. The file numbers their `kinds` from 0.
pub(super) fn load<Kind: Copy>(path: &Path, kinds: &[Kind]) -> Result<Vec<Action<Kind>>> {
    msgpack::read(path, |file| {
        let counts = serde_json::from_str(msgpack::text(&file["moves"], "`moves`")?).map_err(Error::invalid)?;
        let action = |entry: Entry| match kinds.get(entry.kind) {
            Some(&kind) => Ok(Action { kind, label: entry.label.into() }),
            None => Err(Error::invalid(format_args!("no action has the number {}", entry.kind))),
        };
        in_order(&counts).into_iter().map(action).collect()
    })
}

fn in_order(counts: &BTreeMap<usize, BTreeMap<String, i64>>) -> Vec<Entry<'_>> {
    let mut seen = Vec::new();
    let mut added = Vec::new();
    for (&kind, labels) in counts {
        for (label, &count) in labels {
            let list = if count < 0 { &mut added } else { &mut seen };
            list.push(Entry { kind, label, count });
        }
    }
    seen.sort_by_key(|entry| (entry.kind, Reverse((entry.count, entry.label))));

    // An added label brings all its kinds at once, where its highest count stands.
    let mut highest = BTreeMap::new();
    for entry in &added {
        let count = highest.entry(entry.label).or_insert(entry.count);
        *count = entry.count.max(*count);
    }
    added.sort_by_key(|entry| (Reverse((highest[entry.label], entry.label)), entry.kind));
    seen.extend(added);
    seen
}
