//! What the transforms' traces share.

use std::ops::Deref;
use std::sync::{Arc, Weak};

use sinew_ops_core::extend::{Meta, Primitive};
use sinew_ops_core::internal::{Scope, Trace, Tracer};
use sinew_ops_core::{Error, Result, Tensor};

/// A trace's scope, and its way of making tracers that refer back to it.
pub(crate) struct Identity {
    pub(crate) scope: Scope,
    trace: Weak<dyn Trace>,
}

impl Identity {
    pub(crate) fn tracer(&self, meta: Meta, id: usize, value: Option<Tensor>, tangent: Option<Tensor>) -> Tensor {
        let trace = self.trace.upgrade().expect("the trace is alive, since it is being used");
        Tensor::traced(meta, Tracer { trace, id, value, tangent })
    }
}

/// A trace that ends when this is dropped, also after an error or a panic.
pub(crate) struct Run<T: Trace>(Arc<T>);

impl<T: Trace + 'static> Run<T> {
    pub(crate) fn start(transform: &'static str, make: impl FnOnce(Identity) -> T) -> Self {
        Self(Arc::new_cyclic(|trace: &Weak<T>| make(Identity { scope: Scope::new(transform), trace: trace.clone() })))
    }
}

impl<T: Trace> Deref for Run<T> {
    type Target = T;

    fn deref(&self) -> &T {
        &self.0
    }
}

impl<T: Trace> Drop for Run<T> {
    fn drop(&mut self) {
        self.0.scope().end();
    }
}

/// The result of one of the rules of `op`, or `None` if it lacks that rule.
pub(crate) fn if_supported<T>(op: &dyn Primitive, result: Result<T, Error>) -> Result<Option<T>> {
    match result {
        Err(error) if error.is_unsupported(op) => Ok(None),
        result => result.map(Some),
    }
}
