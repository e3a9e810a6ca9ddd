//! Checking an op's kernels and rules against each other.

use sinew_ops_core::extend::{Primitive, apply};
use sinew_ops_core::internal::decompose;
use sinew_ops_core::{DType, Error, Result, Tensor};

use crate::check::directions;
use crate::run::if_supported;
use crate::{check_grads, jvp, vjp, vmap_axes};

/// Checks everything that a [`Primitive`] gives for speed, at these inputs. The error says which part is wrong.
///
/// | Part | Must agree with |
/// |---|---|
/// | the kernel | the decomposition, and itself on views that have gaps |
/// | the batching rule | a loop, over the inputs and the same reversed along their first axes |
/// | the vjp and the jvp | those of the decomposition; without one, finite differences as in [`check_grads`] |
///
/// Floats may differ by 1e-9 of the largest result in `f64`, 1e-4 in `f32` and 2e-2 in half precision.
/// Call it once for each dtype and device that has a kernel of its own.
pub fn check_primitive(op: &dyn Primitive, inputs: &[&Tensor]) -> Result<()> {
    let inputs: Vec<Tensor> = inputs.iter().copied().cloned().collect();
    let run = |inputs: &Vec<Tensor>| apply(op, &Vec::from_iter(inputs));
    let reference = |inputs: &Vec<Tensor>| decompose(op, &Vec::from_iter(inputs));
    let (outputs, decomposed) = (run(&inputs)?, if_supported(op, reference(&inputs))?);
    if let Some(decomposed) = &decomposed {
        compare(op, ("the kernel", &outputs), ("the decomposition", decomposed))?;
    }
    let views = inputs.iter().map(with_gaps).collect::<Result<_>>()?;
    let on_views = run(&views).map_err(|error| error.within(format_args!("{} on views", op.name())))?;
    compare(op, ("the kernel on views", &on_views), ("the first call", &outputs))?;

    let positions = || 0..inputs.len();
    for alone in positions().map(Some).chain((inputs.len() > 1).then_some(None)) {
        check_batch(op, &inputs, &outputs, &Vec::from_iter(positions().map(|at| alone.is_none_or(|one| one == at))))?;
    }

    if !op.is_differentiable() {
        return Ok(());
    }
    if decomposed.is_none() {
        return check_grads(run, &inputs, 1).map_err(|error| error.within(op.name()));
    }
    let (tangents, cotangents) = (directions(&inputs, 0)?, directions(&outputs, 1)?);
    let pulled = [vjp(run, &inputs)?.1.call_once(&cotangents)?, vjp(reference, &inputs)?.1.call_once(&cotangents)?];
    compare(op, ("the vjp", &pulled[0]), ("the decomposition's", &pulled[1]))?;
    let pushed = [jvp(run, &inputs, &tangents)?.1, jvp(reference, &inputs, &tangents)?.1];
    compare(op, ("the jvp", &pushed[0]), ("the decomposition's", &pushed[1]))
}

/// The same elements, at an offset and two apart.
fn with_gaps(x: &Tensor) -> Result<Tensor> {
    Tensor::stack(&[&x.zeros_like()?, x], -1)?.contiguous()?.at(-1, 1)
}

fn check_batch(op: &dyn Primitive, first: &[Tensor], outputs: &[Tensor], mapped: &[bool]) -> Result<()> {
    let run = |inputs: &Vec<Tensor>| apply(op, &Vec::from_iter(inputs));
    let (mut second, mut batch) = (Vec::new(), Vec::new());
    for (x, &mapped) in first.iter().zip(mapped) {
        let other = if mapped && x.rank() > 0 { x.flip(0)? } else { x.clone() };
        batch.push(if mapped { Tensor::stack(&[x, &other], 0)? } else { x.clone() });
        second.push(other);
    }
    let looped = outputs.iter().zip(&run(&second)?).map(|(a, b)| Tensor::stack(&[a, b], 0)).collect::<Result<Vec<_>>>();
    let axes = Vec::from_iter(mapped.iter().map(|&mapped| mapped.then_some(0)));
    let part = format!("the batching rule, with {mapped:?} mapped,");
    compare(op, (&part, &vmap_axes(run, axes, 0)(&batch)?), ("a loop", &looped?))
}

type Source<'a> = (&'a str, &'a [Tensor]);

fn compare(op: &dyn Primitive, (part, results): Source<'_>, (reference, expected): Source<'_>) -> Result<()> {
    let differ = |got: &dyn std::fmt::Display, expected: &dyn std::fmt::Display, place: &str| {
        Err(Error::invalid(format_args!("{}: {part} gives {got}{place}, but {reference} gives {expected}", op.name())))
    };
    if results.len() != expected.len() {
        return differ(&results.len(), &expected.len(), " tensors");
    }
    for (number, (got, expected)) in results.iter().zip(expected).enumerate() {
        if got.meta() != expected.meta() {
            return differ(got.meta(), expected.meta(), &format!(" as tensor {number}"));
        }
        if let Some(at) = first_difference(got, expected)? {
            let element = |x: &Tensor| x.reshape([x.len()])?.at(0, at);
            return differ(&element(got)?, &element(expected)?, &format!(" at element {at} of tensor {number}"));
        }
    }
    Ok(())
}

fn first_difference(got: &Tensor, expected: &Tensor) -> Result<Option<usize>> {
    let tolerance = match got.dtype() {
        DType::F64 => 1e-9,
        DType::F32 => 1e-4,
        half if half.is_half() => 2e-2,
        _ => return Ok(got.ne(expected)?.to_vec::<bool>()?.iter().position(|&differs| differs)),
    };
    let (got, expected) = (got.cast(DType::F64)?.to_vec::<f64>()?, expected.cast(DType::F64)?.to_vec::<f64>()?);
    // A sum that cancels keeps the rounding of its terms, so an element's own size is no measure.
    let largest = expected.iter().filter(|x| x.is_finite()).fold(0.0, |largest, x| x.abs().max(largest));
    let agree = |a: f64, b: f64| a == b || (a - b).abs() <= tolerance * largest || (a.is_nan() && b.is_nan());
    Ok(got.iter().zip(&expected).position(|(&a, &b)| !agree(a, b)))
}
