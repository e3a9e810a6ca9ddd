//! One row for each sequence, in one launch. The width alone fixes the order of a sum.

use sinew_ops_core::extend::Meta;
use sinew_ops_core::internal::primitives::{SequenceArgMax, SequenceSum};
use sinew_ops_core::{Lengths, Tensor};

use crate::kernels::{Gpu, Outputs, one};
use crate::launch;
use crate::toolkit::{Grid, Source};

static SOURCE: Source = Source::new("pool.cu", include_str!("pool.cu"));

/// A few threads go through a sequence. For a longer one, the decomposition keeps more of the card busy.
const LONGEST: usize = 1 << 14;

pub(crate) fn sum(op: &SequenceSum, gpu: Gpu, inputs: &[&Tensor], outputs: &[Meta]) -> Outputs {
    if op.lengths.longest() > LONGEST {
        return Ok(None);
    }
    run(gpu, if op.backward { "repeat" } else { "sum" }, &op.lengths, inputs[0], &outputs[0])
}

pub(crate) fn arg_max(op: &SequenceArgMax, gpu: Gpu, inputs: &[&Tensor], outputs: &[Meta]) -> Outputs {
    run(gpu, "arg_max", &op.lengths, inputs[0], &outputs[0])
}

fn run(gpu: Gpu, name: &str, lengths: &Lengths, x: &Tensor, output: &Meta) -> Outputs {
    let (x, y, offsets) = (x.contiguous()?, gpu.empty(output)?, lengths.offsets(gpu.device())?);
    let (kernel, width) = (gpu.kernel(&SOURCE, format_args!("{name}<{}>", x.dtype()))?, y.len() / y.size(0)?);
    let grid = Grid::columns(width, 32, 32).repeated(lengths.len().min(u16::MAX.into()));
    // SAFETY: both are contiguous rows of that width, as many as the op has checked, and `y` is new.
    unsafe { launch!(kernel, grid, &y, &x, &offsets, lengths.len(), width)? };
    one(y)
}
