//! Tracing a function into a graph. An op that was seen before on the same inputs is not added again, and ops on
//! constants alone never get here: they run at once.

use std::collections::HashMap;
use std::hash::{DefaultHasher, Hash, Hasher};
use std::sync::{Mutex, MutexGuard, PoisonError};

use sinew_ops_core::extend::{Meta, Primitive};
use sinew_ops_core::internal::primitives::Map;
use sinew_ops_core::internal::{Scope, Trace};
use sinew_ops_core::{Result, Tensor};

use super::graph::{Graph, Node, Value};
use crate::run::{Identity, Run};
use crate::tree::{Tree, leaves, rebuild};

/// The graph of `function` for an argument like this one, and the traced result.
pub(crate) fn stage<A: Tree, R: Tree>(
    transform: &'static str,
    function: impl FnOnce(&A) -> Result<R>,
    argument: &A,
) -> Result<(Graph, R)> {
    let run = Run::start(transform, |identity| Staging { identity, state: Mutex::default() });
    let result = function(&rebuild(argument, run.enter(&leaves(argument))))?;
    Ok((run.finish(&leaves(&result)), result))
}

struct Staging {
    identity: Identity,
    state: Mutex<State>,
}

#[derive(Default)]
struct State {
    graph: Graph,
    /// The values of constants by their identity. The graph keeps them alive.
    constants: HashMap<usize, Value>,
    /// The positions of nodes by their fingerprint.
    nodes: HashMap<u64, usize>,
}

impl State {
    fn new_value(&mut self, meta: Meta) -> Value {
        self.graph.metas.push(meta);
        self.graph.metas.len() - 1
    }

    fn value_of(&mut self, scope: &Scope, tensor: &Tensor) -> Value {
        let known = scope.tracer(tensor).map(|tracer| tracer.id);
        known.or_else(|| self.constants.get(&tensor.identity()).copied()).unwrap_or_else(|| {
            let value = self.new_value(tensor.meta().clone());
            self.constants.insert(tensor.identity(), value);
            self.graph.constants.push((value, tensor.clone()));
            value
        })
    }
}

impl Staging {
    fn state(&self) -> MutexGuard<'_, State> {
        self.state.lock().unwrap_or_else(PoisonError::into_inner)
    }

    fn tracers(&self, graph: &Graph, values: &[Value]) -> Vec<Tensor> {
        values.iter().map(|&value| self.identity.tracer(graph.metas[value].clone(), value, None, None)).collect()
    }

    fn enter(&self, inputs: &[Tensor]) -> Vec<Tensor> {
        let mut state = self.state();
        state.graph.inputs = inputs.iter().map(|input| state.new_value(input.meta().clone())).collect();
        self.tracers(&state.graph, &state.graph.inputs)
    }

    fn finish(&self, results: &[Tensor]) -> Graph {
        let mut state = std::mem::take(&mut *self.state());
        state.graph.outputs = results.iter().map(|result| state.value_of(self.scope(), result)).collect();
        state.graph
    }
}

impl Trace for Staging {
    fn scope(&self) -> &Scope {
        &self.identity.scope
    }

    fn process(&self, op: &dyn Primitive, inputs: &[&Tensor], outputs: Vec<Meta>) -> Result<Vec<Tensor>> {
        let state = &mut *self.state();
        let inputs: Vec<Value> = inputs.iter().map(|input| state.value_of(self.scope(), input)).collect();
        let fingerprint = fingerprint(op, &inputs);
        let same = |&position: &usize| {
            state.graph.nodes[position].inputs == inputs && state.graph.nodes[position].op.equals(op)
        };
        let position = state.nodes.get(&fingerprint).copied().filter(same).unwrap_or_else(|| {
            let outputs = outputs.into_iter().map(|meta| state.new_value(meta)).collect();
            state.graph.nodes.push(Node::new(op.to_shared(), inputs, outputs));
            state.nodes.insert(fingerprint, state.graph.nodes.len() - 1);
            state.graph.nodes.len() - 1
        });
        Ok(self.tracers(&state.graph, &state.graph.nodes[position].outputs))
    }
}

/// Ops with float parameters cannot derive `Hash`, so their `Debug` text stands in.
fn fingerprint(op: &dyn Primitive, inputs: &[Value]) -> u64 {
    let mut hasher = DefaultHasher::new();
    inputs.hash(&mut hasher);
    match op.downcast::<Map>() {
        Some(map) => {
            std::ptr::hash(map.program(), &mut hasher);
            map.scalars().for_each(|scalar| scalar.hash(&mut hasher));
        }
        None => format!("{op:?}").hash(&mut hasher),
    }
    hasher.finish()
}
