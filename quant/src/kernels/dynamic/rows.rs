//! Rounding each row of the input to bytes, over its own range.

use sinew_ops_core::{Result, Tensor};
use sinew_ops_cpu::internal::{CACHE_LINE, prefetch};
use sinew_ops_cpu::toolkit::{Buffer, Bytes, Simd, SimdBase, for_each, for_vectors, lanes, load, rows_per_task, splat};
use sinew_ops_cpu::vectorize;

use super::tile::MAX_ROWS;
use crate::kernels::bytes::{narrow, store};
use crate::kernels::finisher::ROUNDER;

/// The byte `q` stands for `q * step + low`.
#[derive(Clone, Copy, Default)]
pub(super) struct Levels {
    pub(super) step: f32,
    pub(super) low: f32,
}

/// Zeros fill each row up to a multiple of eight bytes, and the rows up to whole tiles.
pub(super) struct Rows {
    pub(super) bytes: Buffer<u8>,
    pub(super) levels: Vec<Levels>,
}

impl Rows {
    pub(super) fn new(x: &Tensor) -> Result<Self> {
        let (dense, inputs) = (x.contiguous()?, x.size(-1)?);
        let (count, depth) = (x.len() / inputs, inputs.next_multiple_of(8));
        let mut bytes = Buffer::new(count.next_multiple_of(MAX_ROWS) * depth)?;
        bytes[count * depth..].fill(0);
        let mut levels = vec![Levels::default(); count];
        let per_task = rows_per_task(inputs);
        let bands = dense.as_slice::<f32>()?.chunks(per_task * inputs).zip(bytes.chunks_mut(per_task * depth));
        for_each(bands.zip(levels.chunks_mut(per_task)), |((x, bytes), levels)| {
            for ((x, bytes), levels) in x.chunks_exact(inputs).zip(bytes.chunks_exact_mut(depth)).zip(levels) {
                let (bytes, padding) = bytes.split_at_mut(inputs);
                *levels = vectorize!(simd => round(simd, x, bytes));
                padding.iter_mut().for_each(|byte| *byte = 0);
            }
        });
        Ok(Self { bytes, levels })
    }
}

#[inline(always)]
fn round<S: Simd>(simd: S, x: &[f32], bytes: &mut [u8]) -> Levels {
    let Levels { step, low } = levels(simd, x);
    let factor = 1.0 / step;
    let row_len = x.len();
    for (x, bytes) in x.chunks(4 * lanes::<S>()).zip(bytes.chunks_mut(4 * lanes::<S>())) {
        // This pass finds its row in the cache, so memory is free for the next.
        for line in 0..4 * lanes::<S>() / CACHE_LINE {
            prefetch(x.as_ptr().wrapping_add(row_len + line * CACHE_LINE));
        }
        let mut rounded = [S::u32s::splat(simd, 0); 4];
        for (at, rounded) in rounded.iter_mut().enumerate() {
            let x = load(simd, x.get(at * lanes::<S>()..).unwrap_or_default(), low);
            *rounded = ((x - low) * factor + ROUNDER).bitcast();
        }
        store::<S, 4>(simd, narrow::<S, 4>(rounded), bytes);
    }
    Levels { step, low }
}

/// The step is NaN if an element isn't finite.
#[inline(always)]
fn levels<S: Simd>(simd: S, x: &[f32]) -> Levels {
    let (mut low, mut high) = (splat(simd, x[0]), splat(simd, x[0]));
    // Zero times an element has a bit of the exponent set only if it is NaN.
    let mut zeros = S::u32s::splat(simd, 0);
    for_vectors(
        simd,
        x.len(),
        #[inline(always)]
        |at| {
            let elements = load(simd, &x[at], x[0]);
            low = low.min(elements);
            high = high.max(elements);
            zeros |= (elements * 0.0).bitcast::<S::u32s>();
        },
    );
    let low = low.reduce_min();
    let step = ((high.reduce_max() - low) / 255.0).max(f32::MIN_POSITIVE);
    let is_finite = zeros.as_slice().iter().fold(0, |all, bits| all | bits) << 1 == 0;
    Levels { step: if is_finite { step } else { f32::NAN }, low }
}
