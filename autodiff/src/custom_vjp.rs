//! A function with a derivative of the user's choosing.

use std::fmt::{self, Debug};
use std::sync::Arc;

use sinew_ops_core::extend::{Call, Derivatives, Meta, Primitive, apply, map_all};
use sinew_ops_core::internal::widen_f16;
use sinew_ops_core::{Error, Result, Tensor};

use crate::jit::stage;
use crate::reverse::or_zeros;
use crate::tree::{Tree, leaves, leaves_like, rebuild};
use crate::{vjp, vmap};

/// A function whose vjp is `backward`.
///
/// `forward` gives the result and whatever `backward` needs of it. `backward` turns that and the result's cotangent
/// into the argument's gradient. It must be linear in the cotangent: forward mode uses its transpose. Under a
/// transform, `forward` is traced as under [`jit`](crate::jit), and it must get every traced value as an argument.
///
/// So that small gradients survive, `backward` may get `f32` in place of `f16`, in the cotangent and the saved values
/// alike. Save any other tensor that it needs, or cast that to the cotangent's dtype.
///
/// ```
/// # use sinew_ops_core::Tensor;
/// use sinew_autodiff::{custom_vjp, grad};
///
/// // Rounds, but lets the gradient straight through.
/// let round = custom_vjp(|x: &Tensor| Ok((x.round()?, ())), |(), dy: &Tensor| Ok(dy.clone()));
/// let x = Tensor::new(2.7f32, sinew_ops_cpu::cpu())?;
/// assert_eq!(grad(|x| round(x)?.square())(&x)?.item::<f32>()?, 6.0);
/// # Ok::<(), sinew_ops_core::Error>(())
/// ```
pub fn custom_vjp<A, R, S>(
    forward: impl Fn(&A) -> Result<(R, S)>,
    backward: impl Fn(&S, &R) -> Result<A> + Send + Sync + 'static,
) -> impl Fn(&A) -> Result<R>
where
    A: Tree + Send + Sync + 'static,
    R: Tree + Send + Sync + 'static,
    S: Tree + Send + Sync + 'static,
{
    let backward = Arc::new(backward);
    move |argument| {
        let inputs = leaves(argument);
        if inputs.iter().all(|input| input.tracer().is_none()) {
            return Ok(forward(argument)?.0);
        }
        // The templates hold the ended tracers of this tracing, and so no data.
        let (mut graph, (template, (result, saved))) =
            stage("custom_vjp", |argument| Ok((rebuild(argument, leaves(argument)), forward(argument)?)), argument)?;
        if !graph.lift_tracers().is_empty() {
            return Err(Error::invalid(
                "custom_vjp: `forward` captures a traced value, whose derivative would be lost; pass it as an argument",
            ));
        }
        let (arguments, results, empty_result) =
            (inputs.len(), leaves(&result).len(), rebuild(&result, leaves(&result)));
        let backward = backward.clone();
        let rule = move |values: &[Tensor]| {
            let (cotangents, kept) = values.split_at(results);
            let gradient = backward(&rebuild(&saved, kept.to_vec()), &rebuild(&result, cotangents.to_vec()))?;
            leaves_like("custom_vjp", "backward", &gradient, &template)
        };
        let values = graph.run(inputs)?;
        let outputs = apply(&Attach { rule: Arc::new(rule), arguments, results }, &values.iter().collect::<Vec<_>>())?;
        Ok(rebuild(&empty_result, outputs))
    }
}

/// From the cotangents followed by the saved values, to the arguments' gradients.
type Rule = dyn Fn(&[Tensor]) -> Result<Vec<Tensor>> + Send + Sync;

/// Takes a function's arguments, results and saved values. It passes the results on, but their derivatives come from
/// the arguments by `rule`.
#[derive(Clone)]
struct Attach {
    rule: Arc<Rule>,
    arguments: usize,
    results: usize,
}

impl Attach {
    fn results<'a, T>(&self, inputs: &'a [T]) -> &'a [T] {
        &inputs[self.arguments..][..self.results]
    }

    fn saved<'a>(&self, call: &Call<'a>) -> &'a [Tensor] {
        &call.inputs[self.arguments + self.results..]
    }

    fn pull(&self, cotangents: &[Tensor], saved: &[Tensor]) -> Result<Vec<Tensor>> {
        (self.rule)(&[cotangents, saved].concat())
    }
}

/// The arguments' gradients, and none for the other inputs.
fn of_every_input(gradients: Vec<Tensor>, call: &Call<'_>) -> Derivatives {
    gradients.into_iter().map(Some).chain(std::iter::repeat(None)).take(call.inputs.len()).collect()
}

impl Primitive for Attach {
    fn name(&self) -> &'static str {
        "custom_vjp"
    }

    fn infer(&self, inputs: &[&Meta]) -> Result<Vec<Meta>> {
        Ok(self.results(inputs).iter().copied().cloned().collect())
    }

    fn kernel(&self, inputs: &[&Tensor], _: &[Meta]) -> Result<Option<Vec<Tensor>>> {
        Ok(Some(self.results(inputs).iter().copied().cloned().collect()))
    }

    fn may_widen(&self) -> bool {
        false
    }

    fn vjp(&self, call: &Call<'_>, cotangents: &[Option<Tensor>], _: &[bool]) -> Result<Derivatives> {
        let cotangents = or_zeros(cotangents.iter().cloned(), call.outputs)?;
        Ok(of_every_input(self.pull(&cotangents, self.saved(call))?, call))
    }

    fn wide_vjp(&self, call: &Call<'_>, cotangents: &[Option<Tensor>], _: &[bool]) -> Result<Derivatives> {
        let widen = |tensors: &[Tensor]| tensors.iter().map(widen_f16).collect::<Result<Vec<_>>>();
        let cotangents = widen(&or_zeros(cotangents.iter().cloned(), call.outputs)?)?;
        Ok(of_every_input(widen(&self.pull(&cotangents, &widen(self.saved(call))?)?)?, call))
    }

    fn jvp(&self, call: &Call<'_>, tangents: &[Option<Tensor>]) -> Result<Derivatives> {
        let origin = or_zeros(std::iter::repeat(None), call.outputs)?;
        let (_, transpose) = vjp(|cotangents: &Vec<Tensor>| self.pull(cotangents, self.saved(call)), &origin)?;
        let tangents = or_zeros(tangents.iter().cloned(), &call.inputs[..self.arguments])?;
        Ok(transpose.call_once(&tangents)?.into_iter().map(Some).collect())
    }

    fn batch(&self, inputs: &[&Tensor], mapped: &[bool]) -> Result<Vec<Tensor>> {
        let rule = self.rule.clone();
        let rule = Arc::new(move |values: &[Tensor]| vmap(|values: &Vec<Tensor>| rule(values))(&values.to_vec()));
        apply(&Self { rule, ..*self }, &map_all(inputs, mapped)?.iter().collect::<Vec<_>>())
    }
}

impl PartialEq for Attach {
    fn eq(&self, other: &Self) -> bool {
        Arc::ptr_eq(&self.rule, &other.rule)
    }
}

impl Debug for Attach {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("CustomVjp")
    }
}
