//! The transform of the input.

use std::slice;

use sinew_ops_cpu::toolkit::{Bytes, Simd, SimdBase, SimdWiden, lanes};

use super::{PATCH, PLACES, Winograd};
use crate::kernels::bytes::load;
use crate::kernels::dot::{line, put};

impl Winograd<'_> {
    /// Writes, for each place of a tile's patch, its channels in pairs. They are filled up to whole vectors.
    #[inline(always)]
    pub(super) fn transform_input<S: Simd>(&self, simd: S, tile: usize, to: &mut [i32], scratch: &mut [i32]) {
        let ([image, top, left], [_, channels, height, width]) = (self.corner(tile), self.plan.image);
        let ([above, before], words) = (self.plan.options.padding, to.len() / PLACES);
        let image = &self.images[image * height * width * channels..][..(height * width - 1) * channels + 2 * words];
        let (padding, halfway) = (&self.padding[..2 * words], &mut scratch[..PLACES * lanes::<S>()]);
        assert!(words.is_multiple_of(lanes::<S>()));

        for first in (0..words).step_by(lanes::<S>()) {
            for (row, halfway) in halfway.chunks_exact_mut(PATCH * lanes::<S>()).enumerate() {
                let (y, mut values) = ((top + row).wrapping_sub(above), [S::i16s::splat(simd, 0); PATCH]);
                for (column, value) in values.iter_mut().enumerate() {
                    let x = (left + column).wrapping_sub(before);
                    let inside =
                        image.as_ptr().wrapping_add(y.wrapping_mul(width).wrapping_add(x).wrapping_mul(channels));
                    let pixel = if (y < height) & (x < width) { inside } else { padding.as_ptr() };
                    // SAFETY: slicing checked that the padding and each pixel of the image have two bytes for each word.
                    let bytes = unsafe { slice::from_raw_parts(pixel.add(2 * first), 2 * lanes::<S>()) };
                    *value = (load::<S, 2>(simd, bytes) ^ self.flip).bitcast::<S::i8s>().widen().0;
                }
                for (value, to) in along::<S>(values).iter().zip(halfway.chunks_exact_mut(lanes::<S>())) {
                    put::<S>(value.bitcast(), to);
                }
            }
            for column in 0..PATCH {
                let mut values = [S::i16s::splat(simd, 0); PATCH];
                for (row, value) in values.iter_mut().enumerate() {
                    *value = line::<S, 1>(simd, &halfway[(row * PATCH + column) * lanes::<S>()..])[0].bitcast();
                }
                for (row, value) in along::<S>(values).iter().enumerate() {
                    let at = (row * PATCH + column) * words + first;
                    // SAFETY: `to` has `words` for each place, which are whole vectors.
                    put::<S>(value.bitcast(), unsafe { to.get_unchecked_mut(at..at + lanes::<S>()) });
                }
            }
        }
    }
}

/// Winograd's Bᵀ. It multiplies magnitudes by at most 10.
#[inline(always)]
fn along<S: Simd>([a, b, c, d, e, f]: [S::i16s; PATCH]) -> [S::i16s; PATCH] {
    let (even, odd, wide_even, wide_odd) = (e - c, d - b, e - (c << 2), d - (b << 2));
    [
        ((a - c) << 2) + even,
        wide_even + wide_odd,
        wide_even - wide_odd,
        even + (odd << 1),
        even - (odd << 1),
        f - d - (odd << 2),
    ]
}
