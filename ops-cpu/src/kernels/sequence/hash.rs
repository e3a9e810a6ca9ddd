//! Hashes of ids.

use sinew_ops_core::extend::Meta;
use sinew_ops_core::internal::primitives::Murmur;
use sinew_ops_core::sequence::murmur;
use sinew_ops_core::{Element, Result, Tensor};

use crate::kernels::{Outputs, one};
use crate::toolkit::{Buffer, for_each_chunk, rows_per_task};

/// A hash costs about as much as adding this many elements.
const COST: usize = 8;

pub(crate) fn forward(op: &Murmur, inputs: &[&Tensor], outputs: &[Meta]) -> Outputs {
    let (ids, output) = (inputs[0].contiguous()?, &outputs[0]);
    let (shape, ids) = (ids.shape(), ids.as_slice::<u64>()?);
    let hashes = match *op {
        Murmur::X64 { seed, .. } => tabulate(output, |at| murmur::x64_128(&ids[at].to_le_bytes(), seed)),
        Murmur::X86 { seed, .. } => tabulate(output, |at| [murmur::x86_32(&ids[at].to_le_bytes(), seed)]),
        Murmur::Ngrams { n, .. } => {
            let bytes: Vec<u8> = ids.iter().flat_map(|id| id.to_le_bytes()).collect();
            let len = shape[shape.len() - 1];
            let runs = len - n + 1;
            tabulate(output, |at| [murmur::hash64a(&bytes[8 * (at / runs * len + at % runs)..][..8 * n], 0)])
        }
        _ => return Ok(None),
    };
    one(hashes?)
}

fn tabulate<T: Element, const WORDS: usize>(
    output: &Meta,
    hash: impl Fn(usize) -> [T; WORDS] + Sync,
) -> Result<Tensor> {
    let mut hashes = Buffer::<T>::new(output.len())?;
    for_each_chunk(hashes.as_chunks_mut().0, rows_per_task(COST), |start, hashes| {
        hashes.iter_mut().zip(start..).for_each(|(words, at)| *words = hash(at));
    });
    hashes.into_tensor(&output.shape)
}
