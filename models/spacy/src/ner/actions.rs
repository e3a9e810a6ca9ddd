//! What the entity recognizer can do with a token.

use std::cmp::Reverse;
use std::collections::BTreeMap;
use std::path::Path;
use std::sync::Arc;

use sinew_ops_core::{Error, Result};

use crate::msgpack;

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Kind {
    /// Begins an entity of several tokens.
    Begin,
    /// Goes on with it.
    In,
    /// Ends it.
    Last,
    /// Is an entity alone.
    Unit,
    /// Is no part of one.
    Out,
    /// Only stands for unknown labels in training.
    Missing,
}

#[derive(PartialEq)]
pub(super) struct Action {
    pub(super) kind: Kind,
    pub(super) label: Arc<str>,
}

/// The actions in the order of the model's scores.
pub(super) fn load(path: &Path) -> Result<Vec<Action>> {
    msgpack::read(path, |file| parse(msgpack::text(&file["moves"], "`moves`")?))
}

/// The file counts how often each label came with each kind. Labels that were added later have negative counts.
fn parse(json: &str) -> Result<Vec<Action>> {
    const KINDS: [Kind; 6] = [Kind::Missing, Kind::Begin, Kind::In, Kind::Last, Kind::Unit, Kind::Out];
    let counts: BTreeMap<usize, BTreeMap<String, i64>> = serde_json::from_str(json).map_err(Error::invalid)?;
    let mut entries = Vec::new();
    for (&number, labels) in &counts {
        let kind =
            *KINDS.get(number).ok_or_else(|| Error::invalid(format_args!("no action has the number {number}")))?;
        entries.extend(labels.iter().map(|(label, &count)| (number, kind, count, label)));
    }
    let (mut added, mut first): (Vec<_>, Vec<_>) = entries.into_iter().partition(|&(_, _, count, _)| count < 0);
    first.sort_by_key(|&(number, _, count, label)| (number, Reverse((count, label))));
    // An added label brings all its kinds at once, where its highest count stands.
    let highest: BTreeMap<_, _> = added.iter().fold(BTreeMap::new(), |mut highest, &(_, _, count, label)| {
        highest.entry(label).and_modify(|known| *known = count.max(*known)).or_insert(count);
        highest
    });
    added.sort_by_key(|&(number, _, _, label)| (Reverse((highest[label], label)), number));
    Ok(first
        .into_iter()
        .chain(added)
        .map(|(_, kind, _, label)| Action { kind, label: label.as_str().into() })
        .collect())
}
