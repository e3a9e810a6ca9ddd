//! The one entry point of every op.

use smallvec::SmallVec;

use crate::extend::{Meta, Primitive};
use crate::internal::{Trace, Validated, ValidatedInPlace};
use crate::{Error, Result, Tensor, widen};

/// Validates `op`, then hands it to the innermost transform that traces an input, or else runs it.
pub fn apply(op: &dyn Primitive, inputs: &[&Tensor]) -> Result<Vec<Tensor>> {
    let outputs = validate(op, inputs)?;
    match innermost_trace(op, inputs)? {
        Some(trace) => trace.process(op, inputs, outputs),
        None => evaluate(op, inputs, outputs),
    }
}

/// [`apply`] for an op that has one output.
pub fn apply_one(op: &dyn Primitive, inputs: &[&Tensor]) -> Result<Tensor> {
    let mut outputs = apply(op, inputs)?;
    match (outputs.pop(), outputs.len()) {
        (Some(output), 0) => Ok(output),
        _ => Err(Error::invalid(format_args!("{}: this op does not have exactly one output", op.name()))),
    }
}

/// Applies `op` to `targets` followed by `others`, and replaces target `i` with output `i`, which must be like it.
///
/// The targets' memory is reused if nothing shares it. Other tensors never see the change.
pub fn apply_in_place(op: &dyn Primitive, targets: &mut [&mut Tensor], others: &[&Tensor]) -> Result<()> {
    fn join<'a>(targets: &'a [&mut Tensor], others: &[&'a Tensor]) -> SmallVec<[&'a Tensor; 8]> {
        targets.iter().map(|target| &**target).chain(others.iter().copied()).collect()
    }

    let outputs = validate(op, &join(targets, others))?;
    if outputs.len() != targets.len() {
        return Err(Error::argument(op.name(), "targets", format_args!("{} tensors", outputs.len()), targets.len()));
    }
    for (target, output) in targets.iter().zip(&outputs) {
        if target.meta() != output {
            return Err(Error::argument(
                op.name(),
                "dest",
                format_args!("room for the result, {output}"),
                target.meta(),
            ));
        }
    }
    let untraced = join(targets, others).iter().all(|input| input.tracer().is_none());
    if let Some(output) = outputs.iter().find(|output| untraced && !output.is_empty())
        && output.device.backend().run_in_place(ValidatedInPlace { op, targets, others })?
    {
        return Ok(());
    }
    let results = apply(op, &join(targets, others))?;
    targets.iter_mut().zip(results).for_each(|(target, result)| **target = result);
    Ok(())
}

#[inline]
fn validate(op: &dyn Primitive, inputs: &[&Tensor]) -> Result<Vec<Meta>> {
    let mut metas = SmallVec::<[&Meta; 8]>::new();
    for input in inputs {
        let (first, device) = (inputs[0].device(), input.device());
        if device != first {
            let got = format_args!("{first} and {device}; move one with `to_device`");
            return Err(Error::argument(op.name(), "inputs", "tensors on one device", got));
        }
        metas.push(input.meta());
    }
    let outputs = op.infer(&metas)?;
    outputs.iter().try_for_each(|output| output.check_size(op.name()))?;
    Ok(outputs)
}

#[inline]
fn innermost_trace<'a>(op: &dyn Primitive, inputs: &[&'a Tensor]) -> Result<Option<&'a dyn Trace>> {
    let mut innermost: Option<&dyn Trace> = None;
    for tracer in inputs.iter().filter_map(|input| input.tracer()) {
        let scope = tracer.trace.scope();
        scope.expect_active(op.name())?;
        if innermost.is_none_or(|other| scope.is_inside(other.scope())) {
            innermost = Some(&*tracer.trace);
        }
    }
    Ok(innermost)
}

#[inline]
fn evaluate(op: &dyn Primitive, inputs: &[&Tensor], outputs: Vec<Meta>) -> Result<Vec<Tensor>> {
    if outputs.iter().all(Meta::is_empty) {
        op.check_values(inputs)?;
        return outputs.into_iter().map(Tensor::empty).collect();
    }
    let device = inputs.first().map_or(outputs[0].device, |input| input.device());
    let call = Validated { op, inputs, outputs: &outputs };
    if let Some(results) = device.backend().run(&call)? {
        return Ok(results);
    }
    let results = match op.run_kernel(&call)? {
        Some(results) => results,
        None if widen::suits(op, inputs) => widen::run(op, inputs, &outputs)?,
        None => op.decompose(inputs).map_err(|error| match error.is_unsupported(op) && !crate::backward::is(op) {
            true => {
                let dtype = inputs.first().map_or(outputs[0].dtype, |input| input.dtype());
                Error::unsupported(op.name(), format!("kernel for {dtype} on {device}"))
            }
            false => error,
        })?,
    };
    if !results.iter().map(Tensor::meta).eq(&outputs) {
        let got: Vec<_> = results.iter().map(Tensor::meta).collect();
        return Err(Error::invalid(format_args!("{}: the op promised {outputs:?} but computed {got:?}", op.name())));
    }
    Ok(results)
}
