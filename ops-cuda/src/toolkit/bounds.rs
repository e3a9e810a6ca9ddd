//! Checking that values lie in a range, without reading them.

use std::ops::RangeInclusive;

use sinew_ops_core::{Result, Tensor};

use super::faults::SOURCE;
use super::{Describe, Grid};
use crate::{Cuda, launch};

impl Cuda {
    /// Makes the next read an error of `op` if an element of the float tensor `x` lies outside `range`. NaN passes.
    ///
    /// The fault's numbers are the element's row-major position, the bits of its value as an `f64`, and its index along
    /// the first axis.
    pub fn expect_within(
        &'static self,
        op: &'static str,
        argument: &'static str,
        x: &Tensor,
        range: RangeInclusive<f64>,
        describe: Describe,
    ) -> Result<()> {
        let (x, per_row) = (x.contiguous()?, x.shape().iter().skip(1).product::<usize>());
        let kernel = self.kernel(&SOURCE, format_args!("check_range<{}>", x.dtype()))?;
        let (faults, (least, most)) = (self.faults(op, argument, describe)?, range.into_inner());
        // SAFETY: `x` holds `len` elements in a row, and is only read.
        unsafe { launch!(kernel, Grid::for_each(x.len()), &x, x.len(), per_row, least, most, &faults) }
    }
}
