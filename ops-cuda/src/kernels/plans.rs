//! A library's handle on one card, and what it has planned.

use std::collections::HashMap;
use std::hash::Hash;
use std::sync::{Mutex, PoisonError};

use sinew_ops_core::extend::Meta;
use sinew_ops_core::{DType, ErrorKind, Result, Tensor};

use super::Gpu;
use crate::driver::Handle;

/// Ragged batches and images bring new sizes for ever, so the plans are forgotten when there are this many.
const MOST_PLANS: usize = 1024;

/// The library is loaded at its first use.
pub(super) struct Plans<H, Problem, Plan>(Mutex<Option<Library<H, Problem, Plan>>>);

struct Library<H, Problem, Plan> {
    handle: Handle<H>,
    plans: HashMap<Problem, Option<Plan>>,
}

impl<H, Problem, Plan> Default for Plans<H, Problem, Plan> {
    fn default() -> Self {
        Self(Mutex::new(None))
    }
}

impl<H: Copy, Problem: Clone + Eq + Hash, Plan> Plans<H, Problem, Plan> {
    /// Lends `work` the handle and the plan for `problem`, one thread at a time. It gives `false` if there is no plan.
    pub(super) fn with(
        &self,
        gpu: Gpu,
        problem: &Problem,
        open: fn() -> Result<H>,
        plan: impl FnOnce(H) -> Result<Option<Plan>>,
        work: impl FnOnce(H, &Plan) -> Result<bool>,
    ) -> Result<bool> {
        gpu.enter()?;
        let mut library = self.0.lock().unwrap_or_else(PoisonError::into_inner);
        let Library { handle, plans } = match &mut *library {
            Some(library) => library,
            empty => empty.insert(Library { handle: Handle(open()?), plans: HashMap::new() }),
        };
        if !plans.contains_key(problem) {
            if plans.len() == MOST_PLANS {
                plans.clear();
            }
            plans.insert(problem.clone(), plan(handle.0)?);
        }
        plans[problem].as_ref().map_or(Ok(false), |plan| work(handle.0, plan))
    }
}

/// Memory for one call of a library, or `None` if the GPU cannot spare it.
///
/// Each call has its own, since the kernels of two threads' calls may take turns on the stream.
pub(super) fn workspace(gpu: Gpu, bytes: usize) -> Result<Option<Tensor>> {
    match gpu.empty(&Meta::new([bytes], DType::U8, gpu.device())) {
        Err(error) if matches!(error.kind(), ErrorKind::OutOfMemory { .. }) => Ok(None),
        result => result.map(Some),
    }
}
