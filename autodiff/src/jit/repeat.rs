//! Running a graph again and again, which a device may be able to do in one piece.

use std::sync::OnceLock;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

use sinew_ops_core::internal::Replay;
use sinew_ops_core::{Result, Tensor};

use super::graph::Graph;

#[derive(Default)]
pub(super) struct Repeater {
    has_run: AtomicBool,
    replay: OnceLock<Option<Replay>>,
}

impl Repeater {
    /// The first run goes op by op, so that kernels are compiled and a function that is called once records nothing.
    pub(super) fn run(&self, graph: &Graph, inputs: Vec<Tensor>) -> Result<Vec<Tensor>> {
        let untraced = inputs.iter().all(|input| input.tracer().is_none());
        if untraced
            && self.has_run.load(Relaxed)
            && let Some(replay) = self.replay.get_or_init(|| record(graph, &inputs))
            && let Some(outputs) = replay(&inputs)?
        {
            return Ok(outputs);
        }
        let outputs = graph.run(inputs)?;
        self.has_run.store(untraced, Relaxed);
        Ok(outputs)
    }
}

fn record(graph: &Graph, inputs: &[Tensor]) -> Option<Replay> {
    let device = inputs.first()?.device();
    let self_contained = graph.metas.iter().all(|meta| meta.device == device)
        && graph.constants.iter().all(|(_, constant)| constant.tracer().is_none());
    self_contained.then(|| device.backend().record(&|inputs| graph.run(inputs.iter().cloned()), inputs))?
}
