//! A traced function.

use std::sync::Arc;

use sinew_ops_core::extend::{Meta, Primitive, apply};
use sinew_ops_core::internal::Bilinear;
use sinew_ops_core::internal::primitives::{Conv, MapReduce, MatMul};
use sinew_ops_core::{Result, Tensor};

use super::idioms::Idiom;

/// The position of a value in [`Graph::metas`].
pub(super) type Value = usize;

/// The ops of a traced function, in the order in which they run. Print it to see what `jit` has made.
#[derive(Default)]
pub struct Graph {
    pub(super) metas: Vec<Meta>,
    pub(super) inputs: Vec<Value>,
    /// What the function captured or computed without its argument. An outer transform may be tracing these.
    pub(super) constants: Vec<(Value, Tensor)>,
    pub(super) nodes: Vec<Node>,
    pub(super) outputs: Vec<Value>,
}

#[derive(Clone)]
pub(super) struct Node {
    pub(super) op: Arc<dyn Primitive>,
    pub(super) inputs: Vec<Value>,
    pub(super) outputs: Vec<Value>,
    /// The values that nothing needs after this node. Their memory goes back to the device for the next ones.
    pub(super) expired: Vec<Value>,
}

impl Node {
    pub(super) fn new(op: Arc<dyn Primitive>, inputs: Vec<Value>, outputs: Vec<Value>) -> Self {
        Self { op, inputs, outputs, expired: Vec::new() }
    }
}

impl Graph {
    /// The name of each op, in order. A group of element-wise ops is one op, named `fused`.
    pub fn ops(&self) -> impl Iterator<Item = &'static str> {
        self.nodes.iter().map(|node| node.op.name())
    }

    pub(crate) fn output_metas(&self) -> Vec<Meta> {
        self.outputs.iter().map(|&output| self.metas[output].clone()).collect()
    }

    /// Turns the constants that outer transforms trace into further inputs, and returns them.
    pub(crate) fn lift_tracers(&mut self) -> Vec<Tensor> {
        let lifted = self.constants.extract_if(.., |(_, constant)| constant.tracer().is_some());
        let (values, tracers): (Vec<_>, _) = lifted.unzip();
        self.inputs.extend(values);
        tracers
    }

    /// Drops what no output needs, and notes where each other value expires.
    pub(super) fn prune(&mut self) {
        let mut needed = vec![false; self.metas.len()];
        self.outputs.iter().for_each(|&output| needed[output] = true);
        self.nodes.reverse();
        self.nodes.retain_mut(|node| {
            let live = node.outputs.iter().any(|&output| needed[output]);
            if live {
                let touched = node.outputs.iter().chain(&node.inputs).copied();
                node.expired = touched.filter(|&value| !std::mem::replace(&mut needed[value], true)).collect();
            }
            live
        });
        self.nodes.reverse();
        self.constants.retain(|&(value, _)| needed[value]);
    }

    /// How often each value is an input of a node or an output of the graph.
    pub(super) fn uses(&self) -> Vec<usize> {
        let mut uses = vec![0; self.metas.len()];
        self.nodes.iter().flat_map(|node| &node.inputs).chain(&self.outputs).for_each(|&value| uses[value] += 1);
        uses
    }

    /// The position of the node that gives each value.
    pub(super) fn producers(&self) -> Vec<Option<usize>> {
        let mut producers = vec![None; self.metas.len()];
        for (position, node) in self.nodes.iter().enumerate() {
            node.outputs.iter().for_each(|&output| producers[output] = Some(position));
        }
        producers
    }

    /// Applies the ops in turn. Traced inputs thus meet the fused ops, whose derivatives and batches are fused too.
    pub(crate) fn run(&self, inputs: impl IntoIterator<Item = Tensor>) -> Result<Vec<Tensor>> {
        fn read(values: &[Option<Tensor>], value: Value) -> &Tensor {
            values[value].as_ref().expect("a value is computed before its uses, and expires after them")
        }

        let mut values = vec![None; self.metas.len()];
        let given = self.inputs.iter().copied().zip(inputs).chain(self.constants.iter().cloned());
        given.for_each(|(value, tensor)| values[value] = Some(tensor));
        for node in &self.nodes {
            let inputs: Vec<&Tensor> = node.inputs.iter().map(|&input| read(&values, input)).collect();
            let is_traced = inputs.iter().any(|input| input.tracer().is_some());
            let outputs = match is_traced && is_better_apart(&*node.op) {
                true => node.op.decompose(&inputs)?,
                false => apply(&*node.op, &inputs)?,
            };
            node.outputs.iter().zip(outputs).for_each(|(&value, output)| values[value] = Some(output));
            node.expired.iter().for_each(|&value| values[value] = None);
        }
        Ok(self.outputs.iter().map(|&output| read(&values, output).clone()).collect())
    }
}

/// Whether the parts of a fused op have better rules than the whole. An outer `jit` joins them again.
fn is_better_apart(op: &dyn Primitive) -> bool {
    op.downcast::<MapReduce>().is_some()
        || op.downcast::<Idiom>().is_some()
        || op.downcast::<MatMul>().is_some_and(|op| !op.differentiates_fused())
        || op.downcast::<Conv>().is_some_and(|op| !op.differentiates_fused())
}
