//! The direct method for small weights, as in mobile networks. A tile then takes so few steps that the general matmul
//! would spend as long on finding it.

use super::epilogue::{Epilogue, Finish, finish_rows};
use super::sweep::Sweep;
use crate::kernels::spatial::images::Images;
use crate::toolkit::gemm::PanelStack;
use crate::toolkit::{Isa, Simd, SimdFloat, for_each_chunk, lanes, load, rows_per_task, splat, store};
use crate::vectorize;

/// The pixels of a strip, which tiles of 6 by 2 vectors, or of 4 by 3, divide among them.
const STRIP: usize = 12;
/// Weights up to this many stay in the second-level cache.
const MAX_WEIGHTS: usize = 1 << 16;

pub(super) fn suits(sweep: &Sweep) -> bool {
    let ([inputs, outputs], across, lanes) = (sweep.channels, sweep.axes[1], Isa::current().lanes());
    let inner = sweep.tap_count() * inputs;
    let is_small = inner <= 1024 && inner * outputs <= MAX_WEIGHTS && outputs >= lanes;
    // AVX-512 has the registers for larger tiles.
    is_small && lanes <= 8 && sweep.groups == 1 && across.dilation == 1 && sweep.pixels() >= 4 * STRIP
}

struct Problem<'a> {
    sweep: &'a Sweep,
    /// With its padding.
    x: Images<'a>,
    layout: PanelStack,
    weights: &'a [f32],
    epilogue: Epilogue<'a>,
}

pub(super) fn forward(
    sweep: &Sweep,
    padded: Images<'_>,
    layout: PanelStack,
    weights: &[f32],
    epilogue: Epilogue<'_>,
    y: &mut [f32],
) {
    let ([down, across], [inputs, outputs]) = (sweep.axes, sweep.channels);
    assert!(down.span() <= padded.size[0] && across.span() <= padded.size[1] && padded.channels == inputs);
    assert!(padded.data.len() >= sweep.images * padded.size[0] * padded.row_len() && weights.len() >= layout.stride());
    assert!(y.len() == sweep.pixels() * outputs);
    let problem = Problem { sweep, x: padded, layout, weights, epilogue };
    let pixels = rows_per_task(outputs * (sweep.tap_count() * inputs).div_ceil(16).max(2)).next_multiple_of(STRIP);
    for_each_chunk(y, pixels * outputs, |start, y| {
        vectorize!(simd => problem.write(simd, start, y));
        finish_rows(&epilogue, y);
    });
}

impl Problem<'_> {
    /// Writes the whole pixels that lie at `start` in the result.
    #[inline(always)]
    fn write<S: Simd>(&self, simd: S, start: usize, y: &mut [f32]) {
        if const { lanes::<S>() > 8 } {
            unreachable!("it does not suit AVX-512");
        }
        let ([down, across], outputs) = (self.sweep.axes, self.sweep.channels[1]);
        let first = start / outputs;
        let (mut column, mut row) = (first % across.outputs, first / across.outputs % down.outputs);
        let mut image = first / across.outputs / down.outputs;
        for (nth, y) in y.chunks_mut(STRIP * outputs).enumerate() {
            // Pixels past the end repeat the image's first, and are not stored.
            let mut corners = [self.x.data.as_ptr(); STRIP];
            for corner in corners.iter_mut().take(y.len().div_ceil(outputs)) {
                let pixel = (image * self.x.size[0] + row * down.stride) * self.x.size[1] + column * across.stride;
                *corner = corner.wrapping_add(pixel * self.x.channels);
                column += 1;
                if column == across.outputs {
                    (column, row) = (0, row + 1);
                }
                if row == down.outputs {
                    (row, image) = (0, image + 1);
                }
            }
            let start = start + nth * STRIP * outputs;
            let mut channel = 0;
            while channel < outputs {
                let vectors = (outputs - channel).div_ceil(lanes::<S>());
                channel += match vectors {
                    1 => self.tiles::<S, 6, 1>(simd, &corners, channel, start, y),
                    3 => self.tiles::<S, 4, 3>(simd, &corners, channel, start, y),
                    _ => self.tiles::<S, 6, 2>(simd, &corners, channel, start, y),
                };
            }
        }
    }

    /// Writes some channels of a strip, from `channel` on, and gives their number.
    #[inline(always)]
    fn tiles<S: Simd, const ROWS: usize, const VECTORS: usize>(
        &self,
        simd: S,
        corners: &[*const f32; STRIP],
        channel: usize,
        start: usize,
        y: &mut [f32],
    ) -> usize {
        let outputs = self.sweep.channels[1];
        for (nth, corners) in corners.as_chunks::<ROWS>().0.iter().enumerate() {
            let offset = nth * ROWS * outputs;
            if offset >= y.len() {
                break;
            }
            let sums = self.sums::<S, ROWS, VECTORS>(simd, corners, channel);
            let is_whole = channel + VECTORS * lanes::<S>() <= outputs && offset + ROWS * outputs <= y.len();
            if is_whole {
                // SAFETY: the tile's rows and whole vectors lie in `y`, as was just tested.
                unsafe { self.store_whole(simd, sums, channel, start + offset, &mut y[offset..]) };
            } else {
                self.store_part(simd, sums.as_flattened(), VECTORS, channel, start + offset, &mut y[offset..]);
            }
        }
        VECTORS * lanes::<S>()
    }

    #[inline(always)]
    fn sums<S: Simd, const ROWS: usize, const VECTORS: usize>(
        &self,
        simd: S,
        corners: &[*const f32; ROWS],
        channel: usize,
    ) -> [[S::f32s; VECTORS]; ROWS] {
        let [down, across] = self.sweep.axes;
        let run = across.taps.count * self.x.channels;
        // A panel has two vectors in each line, and a last one may have one.
        let mut pair = self.weights.as_ptr().wrapping_add(self.layout.offset(0, channel));
        let mut single =
            self.weights.as_ptr().wrapping_add(self.layout.offset(0, channel + VECTORS / 2 * 2 * lanes::<S>()));
        let mut sums = [[splat(simd, 0.0); VECTORS]; ROWS];
        for tap in 0..down.taps.count {
            let first = tap * down.dilation * self.x.row_len();
            for at in first..first + run {
                let mut line = [splat(simd, 0.0); VECTORS];
                for (nth, vector) in line.iter_mut().enumerate() {
                    let from = if nth < VECTORS / 2 * 2 { pair.wrapping_add(nth * lanes::<S>()) } else { single };
                    // SAFETY: the panels have a line of whole vectors for each tap and input.
                    *vector = load(simd, unsafe { std::slice::from_raw_parts(from, lanes::<S>()) }, 0.0);
                }
                pair = pair.wrapping_add(2 * lanes::<S>());
                single = single.wrapping_add(lanes::<S>());
                for (sums, corner) in sums.iter_mut().zip(corners) {
                    // SAFETY: `forward` has checked that the image holds the patch of every output.
                    let factor = splat(simd, unsafe { corner.add(at).read() });
                    for (sum, &vector) in sums.iter_mut().zip(&line) {
                        *sum = factor.mul_add(vector, *sum);
                    }
                }
            }
        }
        sums
    }

    /// # Safety
    /// `y` holds `ROWS` pixels, which have `VECTORS` whole vectors from `channel` on.
    #[inline(always)]
    unsafe fn store_whole<S: Simd, const ROWS: usize, const VECTORS: usize>(
        &self,
        simd: S,
        sums: [[S::f32s; VECTORS]; ROWS],
        channel: usize,
        start: usize,
        y: &mut [f32],
    ) {
        for vector in 0..VECTORS {
            let first = channel + vector * lanes::<S>();
            let finish = Finish::new(simd, &self.epilogue, first..first + lanes::<S>());
            for (row, sums) in sums.iter().enumerate() {
                let to = row * self.sweep.channels[1] + first;
                let values = finish.apply(sums[vector], start + to..start + to + lanes::<S>());
                // SAFETY: the caller's promise.
                store(simd, values, unsafe { y.get_unchecked_mut(to..to + lanes::<S>()) });
            }
        }
    }

    /// Stores what lies inside `y` and its channels.
    #[inline(always)]
    fn store_part<S: Simd>(
        &self,
        simd: S,
        sums: &[S::f32s],
        vectors: usize,
        channel: usize,
        start: usize,
        y: &mut [f32],
    ) {
        let outputs = self.sweep.channels[1];
        for (row, (sums, pixel)) in sums.chunks(vectors).zip(y.chunks_mut(outputs)).enumerate() {
            for (&sum, first) in sums.iter().zip((channel..outputs).step_by(lanes::<S>())) {
                let at = first..outputs.min(first + lanes::<S>());
                let cells = start + row * outputs + at.start..start + row * outputs + at.end;
                store(simd, Finish::new(simd, &self.epilogue, at.clone()).apply(sum, cells), &mut pixel[at]);
            }
        }
    }
}
