//! Random bits from Threefry-2x32-20 (Salmon et al., "Parallel random numbers: as easy as 1, 2, 3", 2011).

use sinew_ops_core::extend::Meta;
use sinew_ops_core::internal::primitives::Threefry;
use sinew_ops_core::{DType, Element, Result, Tensor};

use super::{Outputs, one};
use crate::toolkit::{Buffer, for_each_chunk, rows_per_task};
use crate::vectorize;

const ROTATIONS: [[u32; 4]; 2] = [[13, 15, 26, 6], [17, 29, 16, 24]];
const PARITY: u32 = 0x1bd1_1bda;

pub(super) fn threefry(op: &Threefry, inputs: &[&Tensor], outputs: &[Meta]) -> Outputs {
    let keys = inputs[0].contiguous()?;
    one(match op.dtype {
        DType::U32 => generate(op, keys.as_slice()?, &outputs[0], |words| words)?,
        _ => generate(
            op,
            keys.as_slice()?,
            &outputs[0],
            #[inline(always)]
            |[low, high]| [u64::from(high) << 32 | u64::from(low)],
        )?,
    })
}

/// Each block gives `N` elements.
fn generate<T: Element, const N: usize>(
    op: &Threefry,
    keys: &[u64],
    output: &Meta,
    elements: impl Fn([u32; 2]) -> [T; N] + Sync,
) -> Result<Tensor> {
    let mut bits = Buffer::new(output.len())?;
    for (bits, &key) in bits.chunks_exact_mut(output.len() / keys.len()).zip(keys) {
        for_each_chunk(bits, rows_per_task(2), |start, chunk| {
            let (first, (whole, rest)) = (op.first.wrapping_add((start / N) as u64), chunk.as_chunks_mut::<N>());
            vectorize!(_ => for (nth, to) in whole.iter_mut().enumerate() {
                *to = elements(block(key, first.wrapping_add(nth as u64)));
            });
            if !rest.is_empty() {
                rest.copy_from_slice(&elements(block(key, first.wrapping_add(whole.len() as u64)))[..rest.len()]);
            }
        });
    }
    bits.into_tensor(&output.shape)
}

#[inline(always)]
fn block(key: u64, counter: u64) -> [u32; 2] {
    let keys = [key as u32, (key >> 32) as u32, key as u32 ^ (key >> 32) as u32 ^ PARITY];
    let mut words = [(counter as u32).wrapping_add(keys[0]), ((counter >> 32) as u32).wrapping_add(keys[1])];
    for group in 1..6 {
        for rotation in ROTATIONS[(group - 1) % 2] {
            words[0] = words[0].wrapping_add(words[1]);
            words[1] = words[1].rotate_left(rotation) ^ words[0];
        }
        words[0] = words[0].wrapping_add(keys[group % 3]);
        words[1] = words[1].wrapping_add(keys[(group + 1) % 3]).wrapping_add(group as u32);
    }
    words
}

#[cfg(test)]
mod tests {
    #[test]
    fn blocks_match_the_published_test_vectors() {
        assert_eq!(super::block(0, 0), [0x6b20_0159, 0x99ba_4efe]);
        assert_eq!(super::block(u64::MAX, u64::MAX), [0x1cb9_96fc, 0xbb00_2be7]);
        assert_eq!(super::block(0x0370_7344_1319_8a2e, 0x85a3_08d3_243f_6a88), [0xc492_3a9c, 0x483d_f7a0]);
    }
}
