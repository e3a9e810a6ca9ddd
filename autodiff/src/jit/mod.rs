//! Tracing a function once, and running an optimized form of it.

mod epilogue;
mod fuse;
mod graph;
mod group;
mod idioms;
mod optimize;
mod print;
mod repeat;
mod stage;
mod terms;

use std::marker::PhantomData;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

pub use graph::Graph;
use sinew_ops_core::extend::Meta;
use sinew_ops_core::{Result, Tensor};
pub(crate) use stage::stage;

use self::repeat::Repeater;
use crate::structure::Structure;
use crate::tree::{Flat, Tree, flatten, rebuild};

/// How many signatures a jitted function remembers.
const CAPACITY: usize = 64;

/// The same function, traced once for each signature and then run as an optimized [`Graph`].
///
/// A signature is the argument's shapes, dtypes, devices, structure and [`Fixed`](crate::Fixed) values. The 64 used
/// last are kept, and are freed with the function. Whatever the function captures is a constant of the graph, so
/// pass what changes (parameters, keys, step counts) as an argument. The compiler holds you to that:
///
/// ```compile_fail,E0506
/// # use sinew_ops_core::Tensor;
/// # let number = |value: f32| Tensor::new(value, sinew_ops_cpu::cpu()).unwrap();
/// let mut w = number(2.0);
/// let scale = sinew_autodiff::jit(|x: &Tensor| &w * x);
/// w = number(5.0); // `w` is borrowed
/// scale(&number(3.0));
/// ```
pub fn jit<A: Tree, R: Tree>(function: impl Fn(&A) -> Result<R>) -> impl Fn(&A) -> Result<R> {
    let jitted = Jit::new(function);
    move |argument| jitted.call(argument)
}

/// What [`jit`] makes, as a value that can also show its graphs.
pub struct Jit<A, R, F> {
    function: F,
    /// The one used last comes last.
    cache: Mutex<Vec<Arc<Compiled<R>>>>,
    argument: PhantomData<fn(&A)>,
}

struct Compiled<R> {
    inputs: Vec<Meta>,
    structure: Structure,
    repeater: Repeater,
    graph: Arc<Graph>,
    /// The traced result, which gives later results their structure.
    template: R,
}

impl<A: Tree, R: Tree, F: Fn(&A) -> Result<R>> Jit<A, R, F> {
    /// Wraps `function`. Nothing is traced until it is called.
    pub fn new(function: F) -> Self {
        Self { function, cache: Mutex::default(), argument: PhantomData }
    }

    /// Calls the function.
    pub fn call(&self, argument: &A) -> Result<R> {
        let (compiled, inputs) = self.compiled(argument)?;
        Ok(rebuild(&compiled.template, compiled.repeater.run(&compiled.graph, inputs)?))
    }

    /// The optimized graph for an argument like this one. It prints readably.
    pub fn graph(&self, argument: &A) -> Result<Arc<Graph>> {
        Ok(self.compiled(argument)?.0.graph.clone())
    }

    /// How many signatures are compiled now.
    pub fn cached(&self) -> usize {
        self.cache().len()
    }

    fn cache(&self) -> MutexGuard<'_, Vec<Arc<Compiled<R>>>> {
        self.cache.lock().unwrap_or_else(PoisonError::into_inner)
    }

    fn compiled(&self, argument: &A) -> Result<(Arc<Compiled<R>>, Vec<Tensor>)> {
        let Flat { leaves, structure } = flatten(argument);
        let metas = || leaves.iter().map(Tensor::meta);
        let mut cache = self.cache();
        if let Some(found) =
            cache.iter().rposition(|known| metas().eq(&known.inputs) && known.structure.is_identical(&structure))
        {
            let compiled = cache[found].clone();
            cache[found..].rotate_left(1);
            return Ok((compiled, leaves));
        }
        // Other threads may call the function meanwhile.
        drop(cache);
        let (graph, template) = stage("jit", &self.function, argument)?;
        let graph = Arc::new(graph.optimized()?);
        let (inputs, repeater) = (metas().cloned().collect(), Repeater::default());
        let compiled = Arc::new(Compiled { inputs, structure, repeater, graph, template });
        let mut cache = self.cache();
        if cache.len() == CAPACITY {
            cache.remove(0);
        }
        cache.push(compiled.clone());
        Ok((compiled, leaves))
    }
}

impl<A, R, F> std::fmt::Debug for Jit<A, R, F> {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_struct("Jit").finish_non_exhaustive()
    }
}
