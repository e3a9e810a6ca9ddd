//! Reverse mode.

use sinew_ops_core::extend::Derivatives;
use sinew_ops_core::internal::{Recorder, Tape};
use sinew_ops_core::{Error, Result, Tensor};

use crate::tree::{Tree, leaves, leaves_like, map_leaves, rebuild};

/// The gradient of a function whose result is a scalar float. It has the structure of the argument, with zeros for
/// tensors that are unused or aren't floats.
///
/// To differentiate with respect to some arguments only, capture the others:
///
/// ```
/// # use sinew_ops_core::Tensor;
/// # let [w, x] = [2.0f32, 5.0].map(|value| Tensor::new(value, sinew_ops_cpu::cpu()).unwrap());
/// let loss = |w: &Tensor, x: &Tensor| w * x;
/// let d_w = sinew_autodiff::grad(|w| loss(w, &x))(&w)?;
/// assert_eq!(d_w.item::<f32>()?, 5.0);
/// # Ok::<(), sinew_ops_core::Error>(())
/// ```
pub fn grad<A: Tree>(function: impl Fn(&A) -> Result<Tensor>) -> impl Fn(&A) -> Result<A> {
    let both = value_and_grad(function);
    move |argument| Ok(both(argument)?.1)
}

/// Like [`grad`], but gives `(value, gradient)`.
pub fn value_and_grad<A: Tree>(function: impl Fn(&A) -> Result<Tensor>) -> impl Fn(&A) -> Result<(Tensor, A)> {
    let all = value_and_grad_with_aux(move |argument| Ok((function(argument)?, ())));
    move |argument| all(argument).map(|((value, ()), gradient)| (value, gradient))
}

/// Like [`grad`] for a function that returns `(value, extra)`. It gives `(gradient, extra)`.
pub fn grad_with_aux<A: Tree, X: Tree>(function: impl Fn(&A) -> Result<(Tensor, X)>) -> impl Fn(&A) -> Result<(A, X)> {
    let all = value_and_grad_with_aux(function);
    move |argument| all(argument).map(|((_, extra), gradient)| (gradient, extra))
}

/// Like [`grad`] for a function that returns `(value, extra)`. It gives `((value, extra), gradient)`.
pub fn value_and_grad_with_aux<A: Tree, X: Tree>(
    function: impl Fn(&A) -> Result<(Tensor, X)>,
) -> impl Fn(&A) -> Result<((Tensor, X), A)> {
    move |argument| {
        let (value, pullback, extra) = record("grad", &function, argument)?;
        if value.rank() != 0 || !value.dtype().is_float() {
            let meta = value.meta();
            let got = format_args!("{meta}; reduce it with `sum` or `mean`, or use `vjp` or `jacrev`");
            return Err(Error::argument("grad", "function", "a scalar float result", got));
        }
        let gradient = pullback.call_once(&value.ones_like()?)?;
        Ok(((value, extra), gradient))
    }
}

/// Evaluates `function`, and returns its result with the map from that result's cotangent to the argument's gradient.
pub fn vjp<A: Tree, R: Tree>(function: impl FnOnce(&A) -> Result<R>, argument: &A) -> Result<(R, Pullback<A, R>)> {
    let (result, pullback, ()) = vjp_with_aux(|argument| Ok((function(argument)?, ())), argument)?;
    Ok((result, pullback))
}

/// Like [`vjp`] for a function that returns `(result, extra)`. The extra is passed on and not differentiated.
pub fn vjp_with_aux<A: Tree, R: Tree, X: Tree>(
    function: impl FnOnce(&A) -> Result<(R, X)>,
    argument: &A,
) -> Result<(R, Pullback<A, R>, X)> {
    record("vjp", function, argument)
}

fn record<A: Tree, R: Tree, X: Tree>(
    transform: &'static str,
    function: impl FnOnce(&A) -> Result<(R, X)>,
    argument: &A,
) -> Result<(R, Pullback<A, R>, X)> {
    let (mut recorder, inputs) = (Recorder::new(transform), leaves(argument));
    let (result, extra) = function(&rebuild(argument, inputs.iter().map(|input| recorder.watch(input)).collect()))?;
    let extra = rebuild(&extra, leaves(&extra).iter().map(|leaf| recorder.release(leaf)).collect());
    let (outputs, tape) = recorder.finish(&leaves(&result));
    let ends = Ends { argument: rebuild(argument, inputs), result: rebuild(&result, outputs.clone()) };
    Ok((rebuild(&result, outputs), Pullback { tape, ends }, extra))
}

/// Turns a cotangent of a function's result into the gradient of its argument. It holds the values that this needs.
pub struct Pullback<A, R> {
    tape: Tape,
    ends: Ends<A, R>,
}

struct Ends<A, R> {
    argument: A,
    result: R,
}

impl<A: Tree, R: Tree> Pullback<A, R> {
    /// The gradient for `cotangent`, which has the structure, shapes and dtypes of the result.
    pub fn call(&self, cotangent: &R) -> Result<A> {
        self.ends.gradient(self.tape.pull(&self.ends.seeds(cotangent)?)?)
    }

    /// Like [`call`](Self::call), but frees each held value as soon as it has served.
    pub fn call_once(self, cotangent: &R) -> Result<A> {
        self.ends.gradient(self.tape.pull_once(&self.ends.seeds(cotangent)?)?)
    }
}

impl<A: Tree, R: Tree> Ends<A, R> {
    fn seeds(&self, cotangent: &R) -> Result<Derivatives> {
        Ok(leaves_like("vjp", "cotangent", cotangent, &self.result)?.into_iter().map(Some).collect())
    }

    fn gradient(&self, gradients: Derivatives) -> Result<A> {
        Ok(rebuild(&self.argument, or_zeros(gradients, &leaves(&self.argument))?))
    }
}

/// Spells out the derivatives that are zero.
pub(crate) fn or_zeros(
    derivatives: impl IntoIterator<Item = Option<Tensor>>,
    values: &[Tensor],
) -> Result<Vec<Tensor>> {
    derivatives
        .into_iter()
        .zip(values)
        .map(|(derivative, value)| derivative.map_or_else(|| value.zeros_like(), Ok))
        .collect()
}

/// The same values, treated as constants by every derivative.
pub fn stop_gradient<T: Tree>(tree: &T) -> Result<T> {
    map_leaves([tree], |[leaf]| leaf.stop_gradient())
}

impl<A, R> std::fmt::Debug for Pullback<A, R> {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_struct("Pullback").finish_non_exhaustive()
    }
}
