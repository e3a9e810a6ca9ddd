//! The transform of the products, to finished pixels.

use std::ops::Range;
use std::slice;
use std::sync::atomic::Ordering::Relaxed;

use sinew_ops_cpu::toolkit::{Simd, SimdBase, lanes};

use super::{PATCH, PLACES, TILE, Winograd};
use crate::kernels::dot::{line, put};
use crate::kernels::product::ending::{Ending, finish_pixel};

/// Its product with 9 is 1, modulo 2³².
const NINTH: i32 = 0x38e3_8e39;

impl Winograd<'_> {
    /// Finishes some `channels` of a tile, from `V` vectors of `products` for each place, which it overwrites.
    ///
    /// # Safety
    /// Nothing else touches these channels of this tile of the output.
    #[inline(always)]
    pub(super) unsafe fn transform_output<S: Simd, const V: usize>(
        &self,
        simd: S,
        tile: usize,
        channels: &Range<usize>,
        products: &mut [i32],
    ) {
        let (len, zero) = (V * lanes::<S>(), S::i32s::splat(simd, 0));
        let (products, row_len) = (&mut products[..PLACES * len], PATCH * len);
        for first in (0..PATCH * V).map(|vector| vector * lanes::<S>()) {
            for (row, value) in along::<S>(simd, &products[first..], row_len).into_iter().enumerate() {
                put::<S>(value, &mut products[first + row * row_len..]);
            }
        }

        let ([image, top, left], [_, stride, height, width]) = (self.corner(tile), self.plan.output);
        let &Ending { starts, factors, finisher, residual, size } = self.ending;
        let (starts, factors) = (line::<S, V>(simd, &starts[channels.start..]), &factors[channels.start..][..len]);
        let out = self.out.load(Relaxed);
        for (y, row) in (top..height).zip(products.chunks_exact(row_len).take(TILE)) {
            let mut pixels = [[zero; V]; TILE];
            for vector in 0..V {
                for (pixel, scaled) in pixels.iter_mut().zip(along::<S>(simd, &row[vector * lanes::<S>()..], len)) {
                    pixel[vector] = ((scaled * NINTH) >> 6) + starts[vector];
                }
            }
            // A loop would index the sums, and so move them from registers to memory.
            macro_rules! finish_pixels {
                ($($column:literal)+) => {$(
                    if left + $column < width {
                        let at = ((image * height + y) * width + left + $column) * stride + channels.start;
                        // SAFETY: the pixel lies in the output and in the tile, for which the caller vouches.
                        let to = unsafe { slice::from_raw_parts_mut(out.add(at * size), channels.len() * size) };
                        let residual = residual.map(|residual| &residual[at..]);
                        finish_pixel(simd, pixels[$column], factors, finisher.as_ref(), residual, to);
                    }
                )+};
            }
            finish_pixels!(0 1 2 3);
        }
    }
}

/// Winograd's Aᵀ, with the factor that the weights left to it, on six vectors that lie `stride` words apart.
#[inline(always)]
fn along<S: Simd>(simd: S, words: &[i32], stride: usize) -> [S::i32s; TILE] {
    let mut values = [S::i32s::splat(simd, 0); PATCH];
    for (at, value) in values.iter_mut().enumerate() {
        [*value] = line(simd, &words[at * stride..]);
    }
    let [a, b, c, d, e, f] = values;
    let (near_sum, near_gap, far_sum, far_gap) = (b + c, b - c, d + e, (d - e) << 1);
    [a + near_sum + far_sum, near_gap + far_gap, near_sum + (far_sum << 2), near_gap + ((far_gap + f) << 2)]
}
