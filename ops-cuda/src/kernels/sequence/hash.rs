//! MurmurHash of ids, with the CPU's bits.

use sinew_ops_core::Tensor;
use sinew_ops_core::extend::Meta;
use sinew_ops_core::internal::primitives::Murmur;

use crate::kernels::{Gpu, Outputs, one};
use crate::launch;
use crate::toolkit::{Grid, Source};

static SOURCE: Source = Source::new("hash.cu", include_str!("hash.cu"));

pub(crate) fn murmur(op: &Murmur, gpu: Gpu, inputs: &[&Tensor], outputs: &[Meta]) -> Outputs {
    // A column of a matrix of ids is read where it lies.
    let (ids, y) = (inputs[0].reshape([inputs[0].len()])?, gpu.empty(&outputs[0])?);
    let (count, step) = (ids.len(), ids.stored()?.layout.strides[0]);
    let kernel = |name| gpu.kernel(&SOURCE, name);
    // SAFETY: there are `count` ids, `step` apart, and `y` is new and has the shape that the op gives it.
    unsafe {
        match *op {
            Murmur::X64 { seed, .. } => launch!(kernel("x64_128")?, Grid::for_each(count), &y, &ids, count, step, seed),
            Murmur::X86 { seed, .. } => launch!(kernel("x86_32")?, Grid::for_each(count), &y, &ids, count, step, seed),
            Murmur::Ngrams { n, .. } => {
                launch!(kernel("ngrams")?, Grid::for_each(y.len()), &y, &ids, y.len(), step, y.size(-1)?, n)
            }
            _ => return Ok(None),
        }?;
    }
    one(y)
}
