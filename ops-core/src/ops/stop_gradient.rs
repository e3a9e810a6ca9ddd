//! Cutting derivatives off.

use crate::extend::{Meta, Primitive, apply, apply_one, arity};
use crate::{Result, Tensor};

impl Tensor {
    /// The same value, treated as a constant by every derivative.
    pub fn stop_gradient(&self) -> Result<Self> {
        if self.tracer().is_none() { Ok(self.clone()) } else { apply_one(&StopGradient, &[self]) }
    }
}

#[derive(Clone, Debug, PartialEq)]
struct StopGradient;

impl Primitive for StopGradient {
    fn name(&self) -> &'static str {
        "stop_gradient"
    }

    fn infer(&self, inputs: &[&Meta]) -> Result<Vec<Meta>> {
        let [x] = arity(self, inputs)?;
        Ok(vec![x.clone()])
    }

    fn kernel(&self, inputs: &[&Tensor], _: &[Meta]) -> Result<Option<Vec<Tensor>>> {
        Ok(Some(vec![inputs[0].clone()]))
    }

    fn is_differentiable(&self) -> bool {
        false
    }

    fn batch(&self, inputs: &[&Tensor], _: &[bool]) -> Result<Vec<Tensor>> {
        apply(self, inputs)
    }
}
