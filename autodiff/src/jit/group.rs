//! Choosing which ops to fuse.
//!
//! An op's level is the most unfusable edges on any path from it to an output. Ops of one level that are joined by
//! fusable edges form a group. Every other edge then leads to a lower level, so groups cannot form a cycle, and each
//! op lands as late as it can: beside the op that uses it.

use std::cmp::Reverse;
use std::collections::{BinaryHeap, HashMap};

use sinew_ops_core::internal::primitives::{Map, Reduce};

use super::graph::{Graph, Node};

/// The positions of the nodes in each group, with the groups in an order in which they can run.
pub(super) fn groups(graph: &Graph) -> Vec<Vec<usize>> {
    let (nodes, producers) = (&graph.nodes, graph.producers());
    let feeders = |position: usize| nodes[position].inputs.iter().filter_map(|&input| producers[input]);
    let shape = |node: &Node| &graph.metas[node.outputs[0]].shape;
    let is_map = |node: &Node| node.op.downcast::<Map>().is_some();
    let fusable = |from: usize, to: usize| {
        let (from, to) = (&nodes[from], &nodes[to]);
        is_map(from) && (to.op.downcast::<Reduce>().is_some() || is_map(to) && shape(from) == shape(to))
    };

    let mut levels = vec![0; nodes.len()];
    for to in (0..nodes.len()).rev() {
        feeders(to).for_each(|from| levels[from] = levels[from].max(levels[to] + usize::from(!fusable(from, to))));
    }
    let (mut sets, mut first_reader) = (Sets((0..nodes.len()).collect()), HashMap::new());
    for (to, node) in nodes.iter().enumerate() {
        feeders(to).filter(|&from| levels[from] == levels[to]).for_each(|from| sets.join(from, to));
        // Ops that read the same whole array share one pass over it.
        for &input in node.inputs.iter().filter(|&&input| is_map(node) && graph.metas[input].shape == *shape(node)) {
            sets.join(*first_reader.entry((input, levels[to])).or_insert(to), to);
        }
    }

    // A group goes by its last node. Running the earliest that is ready keeps values alive no longer than before.
    let (mut members, mut followers, mut waiting) =
        (vec![Vec::new(); nodes.len()], vec![Vec::new(); nodes.len()], vec![0; nodes.len()]);
    for position in 0..nodes.len() {
        let group = sets.last(position);
        members[group].push(position);
        for earlier in feeders(position).map(|from| sets.last(from)).filter(|&earlier| earlier != group) {
            followers[earlier].push(group);
            waiting[group] += 1;
        }
    }
    let mut ready: BinaryHeap<_> =
        (0..nodes.len()).filter(|&group| !members[group].is_empty() && waiting[group] == 0).map(Reverse).collect();
    let mut ordered = Vec::new();
    while let Some(Reverse(group)) = ready.pop() {
        ordered.push(std::mem::take(&mut members[group]));
        for &follower in &followers[group] {
            waiting[follower] -= 1;
            if waiting[follower] == 0 {
                ready.push(Reverse(follower));
            }
        }
    }
    ordered
}

/// Disjoint sets, each known by its largest member.
struct Sets(Vec<usize>);

impl Sets {
    fn last(&mut self, mut member: usize) -> usize {
        while self.0[member] != member {
            self.0[member] = self.0[self.0[member]];
            member = self.0[member];
        }
        member
    }

    fn join(&mut self, a: usize, b: usize) {
        let (a, b) = (self.last(a), self.last(b));
        self.0[a.min(b)] = a.max(b);
    }
}
