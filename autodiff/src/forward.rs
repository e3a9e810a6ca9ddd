//! Forward mode.

use sinew_ops_core::extend::{Call, Meta, Primitive, apply};
use sinew_ops_core::internal::{Scope, Trace, decompose};
use sinew_ops_core::{Error, Result, Tensor};

use crate::reverse::or_zeros;
use crate::run::{Identity, Run, if_supported};
use crate::tree::{Tree, leaves, leaves_like, rebuild};

/// Evaluates `function`, and its derivative in the direction `tangent`, which has the structure, shapes and dtypes of
/// `argument`. It returns `(result, result's tangent)`. Tangents of tensors that aren't floats are ignored.
pub fn jvp<A: Tree, R: Tree>(function: impl FnOnce(&A) -> Result<R>, argument: &A, tangent: &A) -> Result<(R, R)> {
    let run = Run::start("jvp", Forward);
    let inputs = run.enter(leaves(argument), leaves_like("jvp", "tangent", tangent, argument)?)?;
    let result = function(&rebuild(argument, inputs))?;
    let (values, tangents) = run.leave(&leaves(&result))?;
    Ok((rebuild(&result, values), rebuild(&result, tangents)))
}

struct Forward(Identity);

impl Forward {
    fn enter(&self, values: Vec<Tensor>, tangents: Vec<Tensor>) -> Result<Vec<Tensor>> {
        let pairs = values.into_iter().zip(tangents).enumerate();
        pairs.map(|(position, (value, tangent))| self.pair("jvp", position, value, Some(tangent))).collect()
    }

    fn leave(&self, results: &[Tensor]) -> Result<(Vec<Tensor>, Vec<Tensor>)> {
        let values: Vec<_> = results.iter().map(|result| self.scope().lower(result).clone()).collect();
        let tangents = or_zeros(results.iter().map(|result| self.tangent(result)), &values)?;
        Ok((values, tangents))
    }

    /// A value whose tangent is zero needs no tracer.
    fn pair(&self, op: &str, position: usize, value: Tensor, tangent: Option<Tensor>) -> Result<Tensor> {
        let Some(tangent) = tangent.filter(|_| value.dtype().is_float()) else { return Ok(value) };
        if tangent.meta() != value.meta() {
            tangent.meta().expect_like(op, &format!("tangent[{position}]"), value.meta())?;
        }
        Ok(self.0.tracer(value.meta().clone(), 0, Some(value), Some(tangent)))
    }

    fn tangent(&self, tensor: &Tensor) -> Option<Tensor> {
        self.scope().tracer(tensor)?.tangent.clone()
    }
}

impl Trace for Forward {
    fn scope(&self) -> &Scope {
        &self.0.scope
    }

    fn process(&self, op: &dyn Primitive, inputs: &[&Tensor], _: Vec<Meta>) -> Result<Vec<Tensor>> {
        let values: Vec<Tensor> = inputs.iter().map(|input| self.scope().lower(input).clone()).collect();
        let outputs = apply(op, &values.iter().collect::<Vec<_>>())?;
        if !op.is_differentiable() || !outputs.iter().any(|output| output.dtype().is_float()) {
            return Ok(outputs);
        }
        let tangents: Vec<_> = inputs.iter().map(|input| self.tangent(input)).collect();
        let Some(tangents) = if_supported(op, op.jvp(&Call::new(&values, &outputs), &tangents))? else {
            return if_supported(op, decompose(op, inputs))?.ok_or_else(|| Error::unsupported(op.name(), "jvp rule"));
        };
        if tangents.len() != outputs.len() {
            let expected = format!("a jvp rule that gives {} tangents", outputs.len());
            return Err(Error::argument(op.name(), "tangents", expected, tangents.len()));
        }
        let pairs = outputs.into_iter().zip(tangents).enumerate();
        pairs.map(|(position, (output, tangent))| self.pair(op.name(), position, output, tangent)).collect()
    }
}
