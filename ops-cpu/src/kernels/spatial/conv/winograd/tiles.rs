//! Cutting images into tiles, and moving tiles to the points.

use std::marker::PhantomData;
use std::ops::Range;

use super::transforms::Transform;
use crate::kernels::spatial::conv::sweep::Sweep;
use crate::kernels::spatial::images::Images;
use crate::toolkit::tasks::Shared;
use crate::toolkit::{CACHE_LINE, Simd, for_each_chunk, for_vectors, load, prefetch, rows_per_task, splat, store};
use crate::vectorize;

pub(super) const fn points(side: usize) -> usize {
    (side + 2) * (side + 2)
}

/// The tiles of `M × M` outputs of a sweep, in row-major order.
#[derive(Clone, Copy)]
pub(super) struct Tiles<const M: usize> {
    output: [usize; 2],
    per_image: [usize; 2],
    start: [isize; 2],
    pub(super) count: usize,
}

impl<const M: usize> Tiles<M> {
    pub(super) fn new(sweep: &Sweep) -> Self {
        let per_image = sweep.axes.map(|axis| axis.outputs.div_ceil(M));
        Self {
            output: sweep.axes.map(|axis| axis.outputs),
            per_image,
            start: sweep.axes.map(|axis| axis.start),
            count: sweep.images * per_image[0] * per_image[1],
        }
    }

    /// The image, row and column of a tile's first output.
    #[inline(always)]
    pub(super) fn corner(&self, tile: usize) -> [usize; 3] {
        let [down, across] = self.per_image;
        [tile / across / down, tile / across % down * M, tile % across * M]
    }

    /// How far apart tiles lie at the points. An odd cache line keeps them out of each other's cache sets.
    pub(super) fn stride(channels: usize) -> usize {
        points(M) * channels + 16
    }

    /// Asks for one `point`'s share of the outputs of some tiles, in images that start at `first`. The products have
    /// time to spare for memory, and the transforms would only wait for it.
    pub(super) fn prefetch_outputs(&self, first: *const f32, channels: usize, tiles: Range<usize>, point: usize) {
        self.prefetch(first, self.output, channels, [0; 2], tiles, point);
    }

    /// Likewise for the inputs that the tiles above and to the left haven't read.
    pub(super) fn prefetch_inputs(&self, x: Images<'_>, tiles: Range<usize>, point: usize) {
        self.prefetch(x.data.as_ptr(), x.size, x.channels, self.start.map(|start| start + 2), tiles, point);
    }

    fn prefetch(
        &self,
        first: *const f32,
        size: [usize; 2],
        channels: usize,
        shift: [isize; 2],
        tiles: Range<usize>,
        point: usize,
    ) {
        let rows = M * tiles.end.min(self.count).saturating_sub(tiles.start);
        for nth in rows * point / points(M)..rows * (point + 1) / points(M) {
            let [image, row, column] = self.corner(tiles.start + nth / M);
            let (row, column) = ((row + nth % M).wrapping_add_signed(shift[0]), column.wrapping_add_signed(shift[1]));
            if row < size[0] && column < size[1] {
                let start = first.wrapping_add(((image * size[0] + row) * size[1] + column) * channels);
                (0..M * channels).step_by(CACHE_LINE).for_each(|at| prefetch(start.wrapping_add(at)));
            }
        }
    }

    /// Writes the inputs of the tiles from `first` on to `values`, each as a line of channels for each point.
    pub(super) fn evaluate_inputs(&self, x: Images<'_>, first: usize, values: &mut [f32]) {
        let (channels, stride) = (x.channels, Self::stride(x.channels));
        for_each_chunk(values, rows_per_task(stride) * stride, |start, values| {
            for (values, tile) in values.chunks_exact_mut(stride).zip(first + start / stride..) {
                let [image, row, column] = self.corner(tile);
                let square = Square::new(x, image, [row as isize + self.start[0], column as isize + self.start[1]]);
                vectorize!(simd => for_vectors(simd, channels, #[inline(always)] |at| {
                    Transform::Input.apply::<_, M>(
                        simd,
                        #[inline(always)] |i, j| square.read(simd, i, j, at.clone()),
                        #[inline(always)] |i, j, vector| {
                            store(simd, vector, &mut values[(i * (M + 2) + j) * channels + at.start..][..at.len()]);
                        },
                    );
                }));
            }
        });
    }
}

/// Six rows and columns of an image, which may reach outside it.
pub(super) struct Square<'a> {
    rows: [&'a [f32]; 6],
    first: isize,
    channels: usize,
}

impl<'a> Square<'a> {
    #[inline(always)]
    pub(super) fn new(x: Images<'a>, image: usize, [row, column]: [isize; 2]) -> Self {
        let rows = std::array::from_fn(|i| x.row_or_empty(image, row + i as isize));
        Self { rows, first: column * x.channels as isize, channels: x.channels }
    }

    #[inline(always)]
    pub(super) fn read<S: Simd>(&self, simd: S, i: usize, j: usize, at: Range<usize>) -> S::f32s {
        // Left of the image, the start wraps past every row's end.
        let start = (j * self.channels + at.start).wrapping_add_signed(self.first);
        if start < self.rows[i].len() { load(simd, &self.rows[i][start..][..at.len()], 0.0) } else { splat(simd, 0.0) }
    }
}

/// A slice in which tasks write parts that interleave.
pub(super) struct Interleaved<'a> {
    start: Shared<f32>,
    len: usize,
    borrowed: PhantomData<&'a mut [f32]>,
}

impl<'a> Interleaved<'a> {
    pub(super) fn new(all: &'a mut [f32]) -> Self {
        Self { start: Shared(all.as_mut_ptr()), len: all.len(), borrowed: PhantomData }
    }

    pub(super) fn as_ptr(&self) -> *const f32 {
        self.start.get()
    }

    /// Writes the first `len` lanes of `vector` at `start`.
    ///
    /// # Safety
    /// No other task writes these elements.
    #[inline(always)]
    pub(super) unsafe fn write<S: Simd>(&self, simd: S, vector: S::f32s, start: usize, len: usize) {
        assert!(start <= self.len && len <= self.len - start, "the vector lies outside the slice");
        // SAFETY: the elements lie in the borrowed slice, and the caller promises that they are this task's alone.
        store(simd, vector, unsafe { std::slice::from_raw_parts_mut(self.start.get().add(start), len) });
    }
}
