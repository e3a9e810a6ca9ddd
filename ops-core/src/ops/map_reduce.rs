//! An element-wise program with a closing reduction, which `jit` makes.

use crate::extend::{Meta, Primitive, apply, apply_one};
use crate::internal::primitives::{Map, Reduce};
use crate::{Error, Result, Tensor};

/// Runs a [`Map`] and reduces its first output without storing it. The other outputs are the map's.
#[derive(Clone, Debug, PartialEq)]
pub struct MapReduce {
    /// The element-wise work.
    pub map: Map,
    /// What happens to its first output.
    pub reduce: Reduce,
}

impl Primitive for MapReduce {
    fn name(&self) -> &'static str {
        "map_reduce"
    }

    fn infer(&self, inputs: &[&Meta]) -> Result<Vec<Meta>> {
        let mut outputs = self.map.infer(inputs)?;
        let first = outputs.first_mut().ok_or_else(|| Error::argument(self.name(), "map", "an output", 0))?;
        first.check_size(self.name())?;
        *first = self.reduce.infer(&[first])?.remove(0);
        Ok(outputs)
    }

    fn decompose(&self, inputs: &[&Tensor]) -> Result<Vec<Tensor>> {
        let mut outputs = apply(&self.map, inputs)?;
        outputs[0] = apply_one(&self.reduce, &[&outputs[0]])?;
        Ok(outputs)
    }
}
