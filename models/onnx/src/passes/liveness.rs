//! Which nodes and values are needed, and by whom.

use std::collections::{HashMap, HashSet};

use crate::plan::{Block, Id};

/// Drops the nodes that no output needs, and notes where each value of the block expires.
pub(super) fn prune(block: &mut Block) {
    let own: HashSet<Id> = block.nodes.iter().flat_map(|node| &node.outputs).chain(&block.inputs).copied().collect();
    let mut needed: HashSet<Id> = block.outputs.iter().copied().collect();
    block.nodes.reverse();
    block.nodes.retain_mut(|node| {
        let is_live = node.outputs.iter().any(|id| needed.contains(id));
        if is_live {
            let touched = node.reads().into_iter().chain(node.outputs.iter().copied());
            node.expired = touched.filter(|&id| own.contains(&id) && needed.insert(id)).collect();
        }
        is_live
    });
    block.nodes.reverse();
}

/// The position of the node that gives each value.
pub(super) fn producers(block: &Block) -> HashMap<Id, usize> {
    let each = block.nodes.iter().enumerate();
    each.flat_map(|(position, node)| node.outputs.iter().map(move |&id| (id, position))).collect()
}

/// The position of the reader of each value that is read only once, and is no output.
pub(super) fn sole_readers(block: &Block) -> HashMap<Id, usize> {
    let mut readers: HashMap<Id, Option<usize>> = block.outputs.iter().map(|&id| (id, None)).collect();
    for (position, node) in block.nodes.iter().enumerate() {
        for id in node.reads() {
            readers.entry(id).and_modify(|reader| *reader = None).or_insert(Some(position));
        }
    }
    readers.into_iter().filter_map(|(id, reader)| Some((id, reader?))).collect()
}
