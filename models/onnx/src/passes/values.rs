//! What is known about values at load, and the folding of nodes that read only such values.

use std::collections::HashSet;

use sinew_layers::cpu;
use sinew_ops_core::{DType, Result, Tensor};

use super::{Meaning, liveness};
use crate::ops;
use crate::plan::{Block, Id, Item, Node, Plan};
use crate::run::{Frame, Inputs};

/// Folding may make this many elements, and three for each that is stored. So a small file loads quickly.
const FREE_ELEMENTS: usize = 1 << 22;

#[derive(Default)]
pub(crate) struct Values {
    /// The value of each that doesn't depend on the input, as the stored parameters give it.
    known: Vec<Option<Item>>,
    /// The parameters and all that follows from them. Only their shapes may be relied on.
    learnt: HashSet<Id>,
    /// How many axes each has at least.
    least_ranks: Vec<usize>,
    prelude: Vec<Node>,
    allowance: usize,
}

impl Values {
    pub(crate) fn add(&mut self, value: Option<Tensor>) -> Id {
        self.least_ranks.push(value.as_ref().map_or(0, Tensor::rank));
        self.known.push(value.map(Item::Tensor));
        self.known.len() - 1
    }

    pub(crate) fn known(&self, id: Id) -> Option<&Tensor> {
        self.known[id].as_ref()?.tensor().ok()
    }

    /// The value, if training cannot change it.
    pub(super) fn constant(&self, id: Id) -> Option<&Tensor> {
        self.known(id).filter(|_| !self.learnt.contains(&id))
    }

    /// The one float that a constant holds.
    pub(super) fn number(&self, id: Id) -> Option<f64> {
        let constant = self.constant(id).filter(|constant| constant.len() == 1 && constant.dtype().is_float())?;
        constant.cast(DType::F64).ok()?.item().ok()
    }

    pub(super) fn least_rank(&self, id: Id) -> usize {
        self.least_ranks[id]
    }

    pub(super) fn start_folding(&mut self, parameters: impl Iterator<Item = Id>) {
        self.learnt.extend(parameters);
        let stored: usize = (0..self.known.len()).filter_map(|id| self.known(id)).map(Tensor::len).sum();
        self.allowance = stored.saturating_mul(3).saturating_add(FREE_ELEMENTS);
    }

    /// Computes the node now if it can, or else gives it back. One that fails may be in a branch that is never taken.
    pub(super) fn fold(&mut self, node: Node) -> Option<Node> {
        let is_affordable = self.cost(&node).is_some_and(|cost| cost <= self.allowance);
        let outputs = is_affordable.then(|| self.evaluate(&node).ok()).flatten();
        let len = |item: &Item| item.tensor().map_or(0, Tensor::len);
        let made = outputs.iter().flatten().map(len).fold(0, usize::saturating_add);
        match (outputs, self.allowance.checked_sub(made)) {
            (Some(outputs), Some(left)) => {
                self.allowance = left;
                self.record(node, outputs);
                None
            }
            _ => {
                self.infer_rank(&node);
                Some(node)
            }
        }
    }

    /// How many elements the node writes at most, if it can be folded.
    fn cost(&self, node: &Node) -> Option<usize> {
        let inputs: Vec<&Tensor> = node.inputs.iter().flatten().map(|&id| self.known(id)).collect::<Option<_>>()?;
        let lens = inputs.iter().map(|input| input.len());
        match &node.meaning {
            Meaning::Rearrangement => Some(lens.fold(0, usize::saturating_add)),
            Meaning::Gather => Some(lens.fold(1, usize::saturating_mul)),
            meaning if meaning.is_elementwise() => {
                let join = |shape: Vec<usize>, input: &&Tensor| {
                    sinew_ops_core::extend::broadcast_shapes(&shape, input.shape()).map(|shape| shape.to_vec())
                };
                Some(inputs.iter().try_fold(Vec::new(), join)?.into_iter().fold(1, usize::saturating_mul))
            }
            _ => None,
        }
    }

    fn evaluate(&self, node: &Node) -> Result<Vec<Item>> {
        Frame::new(&self.known, 0, cpu()).evaluate(node)
    }

    fn record(&mut self, node: Node, outputs: Vec<Item>) {
        for (&id, item) in node.outputs.iter().zip(outputs) {
            self.least_ranks[id] = item.tensor().map_or(0, Tensor::rank);
            self.known[id] = Some(item);
        }
        if node.inputs.iter().flatten().any(|id| self.learnt.contains(id)) {
            self.learnt.extend(&node.outputs);
            self.prelude.push(node);
        }
    }

    fn infer_rank(&mut self, node: &Node) {
        let most = node.inputs.iter().flatten().map(|&id| self.least_ranks[id]).max().unwrap_or(0);
        let rank = match &node.meaning {
            Meaning::Conv(_) | Meaning::Pooling => most.max(3),
            Meaning::BatchNorm { .. } => most.max(2),
            Meaning::Mean(Some(axes)) if !axes.is_empty() => most.max(1),
            // A vector on either side takes one axis away.
            Meaning::MatMul if node.inputs.iter().flatten().all(|&id| self.least_ranks[id] > 1) => most,
            Meaning::MatMul => most.saturating_sub(1),
            meaning if meaning.is_elementwise() => most,
            _ => 0,
        };
        node.outputs.iter().take(1).for_each(|&id| self.least_ranks[id] = rank);
    }

    /// A new value that follows from known ones. It is computed again whenever a parameter among them changes.
    pub(super) fn derive(
        &mut self,
        inputs: Vec<Option<Id>>,
        compute: impl Fn(&Inputs) -> Result<Tensor> + Send + Sync + 'static,
    ) -> Result<Id> {
        self.record_new(Node::new("a folded weight".into(), ops::one(compute)?, inputs, Vec::new()))
    }

    fn record_new(&mut self, mut node: Node) -> Result<Id> {
        let outputs = self.evaluate(&node)?;
        let id = self.add(None);
        node.outputs.push(id);
        self.record(node, outputs);
        Ok(id)
    }

    /// Keeps only the constants and the part of the prelude that `main` needs.
    pub(super) fn into_plan(mut self, main: Block, parameters: Vec<(Id, String)>) -> Plan {
        let reads = |block: &Block| block.nodes.iter().flat_map(Node::reads).chain(block.outputs.clone()).collect();
        let mut needed: Vec<Id> = reads(&main);
        needed.retain(|&id| self.known[id].is_some());
        let mut prelude = Block { nodes: std::mem::take(&mut self.prelude), outputs: needed, ..Block::default() };
        liveness::prune(&mut prelude);
        let mut needed: Vec<Id> = reads(&prelude);
        needed.sort_unstable();
        needed.dedup();
        let constants = needed.into_iter().filter_map(|id| Some((id, self.constant(id)?.clone()))).collect();
        Plan { value_count: self.known.len(), constants, parameters, prelude, main }
    }
}
