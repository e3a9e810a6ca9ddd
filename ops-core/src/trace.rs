//! The interface of a transform.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering};

use crate::extend::{Meta, Primitive};
use crate::{Error, ErrorKind, Result, Tensor};

/// One run of a transform. It receives every op that has one of its tracers as an input, and no tracer of a
/// transform that started later.
pub trait Trace: Send + Sync {
    /// This run's identity and lifetime.
    fn scope(&self) -> &Scope;

    /// Produces the outputs of `op`, which `outputs` describe. Inputs that aren't this run's tracers are constants.
    fn process(&self, op: &dyn Primitive, inputs: &[&Tensor], outputs: Vec<Meta>) -> Result<Vec<Tensor>>;
}

/// What a tensor holds in place of elements while a transform traces it.
#[derive(Clone)]
pub struct Tracer {
    /// The run that it belongs to.
    pub trace: Arc<dyn Trace>,
    /// A number for the transform's use, such as a position on its tape.
    pub id: usize,
    /// The value that it stands for, if the transform knows one.
    pub value: Option<Tensor>,
    /// The value's tangent, in forward mode.
    pub tangent: Option<Tensor>,
}

/// Tells runs of transforms apart, and orders them: one that started later is inside one that started earlier.
#[derive(Debug)]
pub struct Scope {
    transform: &'static str,
    level: u64,
    active: AtomicBool,
}

impl Scope {
    /// Starts a run of the named transform.
    pub fn new(transform: &'static str) -> Self {
        static STARTED: AtomicU64 = AtomicU64::new(0);
        Self { transform, level: STARTED.fetch_add(1, Ordering::Relaxed), active: AtomicBool::new(true) }
    }

    /// A run that is inside all others.
    pub(crate) fn innermost(transform: &'static str) -> Self {
        Self { transform, level: u64::MAX, active: AtomicBool::new(true) }
    }

    /// The transform's name.
    pub fn transform(&self) -> &'static str {
        self.transform
    }

    /// Ends the run. Using one of its tracers is an error from now on.
    pub fn end(&self) {
        self.active.store(false, Ordering::Relaxed);
    }

    /// The tracer of `tensor`, if it belongs to this run.
    pub fn tracer<'a>(&self, tensor: &'a Tensor) -> Option<&'a Tracer> {
        tensor.tracer().filter(|tracer| tracer.trace.scope().level == self.level)
    }

    /// The value under this run's tracer, or else `tensor` itself.
    pub fn lower<'a>(&self, tensor: &'a Tensor) -> &'a Tensor {
        self.tracer(tensor).and_then(|tracer| tracer.value.as_ref()).unwrap_or(tensor)
    }

    /// An error of `op` if the run has ended.
    pub fn expect_active(&self, op: &str) -> Result<()> {
        if self.active.load(Ordering::Relaxed) {
            return Ok(());
        }
        Err(self.error(format!(
            "`{op}` got a traced value whose transform has ended; \
             return the value from the transformed function instead of keeping it elsewhere"
        )))
    }

    pub(crate) fn is_inside(&self, other: &Self) -> bool {
        self.level > other.level
    }

    #[cold]
    pub(crate) fn error(&self, problem: String) -> Error {
        Error::new(ErrorKind::Traced { transform: self.transform, problem })
    }
}
