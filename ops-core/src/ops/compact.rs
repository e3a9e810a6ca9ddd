//! Copying a view into row-major order.

use crate::extend::{Call, Derivatives, Meta, Primitive, Recorded, apply, apply_one, arity};
use crate::{Result, Tensor};

impl Tensor {
    /// The same elements in row-major order without gaps. It copies only if they don't lie so already.
    /// A traced tensor has no layout, and is returned as it is.
    pub fn contiguous(&self) -> Result<Self> {
        let ready = self.tracer().is_some() || self.stored()?.layout.is_row_major(self.shape());
        if ready { Ok(self.clone()) } else { apply_one(&Compact, &[self]) }
    }
}

/// Copies its input into new memory, in row-major order.
#[derive(Clone, Debug, PartialEq)]
pub struct Compact;

impl Primitive for Compact {
    fn name(&self) -> &'static str {
        "contiguous"
    }

    fn infer(&self, inputs: &[&Meta]) -> Result<Vec<Meta>> {
        let [x] = arity(self, inputs)?;
        Ok(vec![x.clone()])
    }

    fn is_linear(&self) -> bool {
        true
    }

    fn vjp(&self, _: &Call<'_>, cotangents: &[Option<Tensor>], _: &[bool]) -> Result<Derivatives> {
        Ok(cotangents.to_vec())
    }

    fn vjp_reads(&self, _: Recorded, _: &[bool]) -> bool {
        false
    }

    fn batch(&self, inputs: &[&Tensor], _: &[bool]) -> Result<Vec<Tensor>> {
        apply(self, inputs)
    }
}
