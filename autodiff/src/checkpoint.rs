//! Trading time for memory in reverse mode.

use std::fmt::{self, Debug};
use std::sync::Arc;

use sinew_ops_core::extend::{Call, Derivatives, Meta, Primitive, apply};
use sinew_ops_core::internal::vjp_by_replay;
use sinew_ops_core::{Result, Tensor};

use crate::jit::{Graph, stage};
use crate::tree::{Tree, leaves, rebuild};
use crate::vmap_axes;

/// The same function, but reverse mode keeps only its argument and result, and computes the values in between again
/// when it needs them. The function is traced as under [`jit`](crate::jit), at every call.
pub fn checkpoint<A: Tree, R: Tree>(function: impl Fn(&A) -> Result<R>) -> impl Fn(&A) -> Result<R> {
    move |argument| {
        let (mut graph, result) = stage("checkpoint", &function, argument)?;
        let inputs = [leaves(argument), graph.lift_tracers()].concat();
        let outputs = apply(&Checkpoint(Arc::new(graph.optimized()?)), &inputs.iter().collect::<Vec<_>>())?;
        Ok(rebuild(&result, outputs))
    }
}

/// A tape sees this as one op. Having no vjp rule, it is differentiated by running its decomposition again.
#[derive(Clone)]
struct Checkpoint(Arc<Graph>);

impl Primitive for Checkpoint {
    fn name(&self) -> &'static str {
        "checkpoint"
    }

    fn infer(&self, _: &[&Meta]) -> Result<Vec<Meta>> {
        Ok(self.0.output_metas())
    }

    fn decompose(&self, inputs: &[&Tensor]) -> Result<Vec<Tensor>> {
        self.0.run(inputs.iter().copied().cloned())
    }

    fn may_widen(&self) -> bool {
        false
    }

    fn wide_vjp(&self, call: &Call<'_>, cotangents: &[Option<Tensor>], wanted: &[bool]) -> Result<Derivatives> {
        vjp_by_replay(self, call, wanted, |tape| tape.pull_wide(cotangents))
    }

    /// The batch is a checkpoint too. Batching the decomposition would show every inner value to an outer tape.
    fn batch(&self, inputs: &[&Tensor], mapped: &[bool]) -> Result<Vec<Tensor>> {
        let axes: Vec<_> = mapped.iter().map(|mapped| mapped.then_some(0)).collect();
        let batched = vmap_axes(|inputs: &Vec<Tensor>| self.0.run(inputs.iter().cloned()), axes, 0);
        checkpoint(batched)(&inputs.iter().copied().cloned().collect())
    }
}

impl PartialEq for Checkpoint {
    fn eq(&self, other: &Self) -> bool {
        Arc::ptr_eq(&self.0, &other.0)
    }
}

impl Debug for Checkpoint {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Checkpoint {{ ops: {} }}", self.0.ops().count())
    }
}
