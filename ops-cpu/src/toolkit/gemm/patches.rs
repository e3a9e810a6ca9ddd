//! A left operand whose rows and columns each run over several axes of an array.

use std::ops::Range;

use super::Matrix;

/// The matrix of all the patches that a convolution sees, as a view of the image: rows run over batch, height and
/// width, and columns over the kernel's height, its width and the channels. Every element lies inside its slice.
#[derive(Clone, Copy, Debug)]
pub struct Patches<'a> {
    pub(super) data: &'a [f32],
    pub(super) rows: Grid,
    pub(super) columns: Grid,
}

impl<'a> Patches<'a> {
    /// Takes the `(size, stride)` of each axis, outermost first. An element's row and column offsets add up.
    ///
    /// # Panics
    /// If `data` is too short, or an axis is empty.
    pub fn new(data: &'a [f32], rows: [(usize, usize); 3], columns: [(usize, usize); 3]) -> Self {
        let reach =
            |&(size, stride): &(usize, usize)| size.checked_sub(1).map_or(usize::MAX, |n| n.saturating_mul(stride));
        let last = rows.iter().chain(&columns).map(reach).fold(0, usize::saturating_add);
        assert!(last < data.len(), "patches of {rows:?} by {columns:?} do not fit in {} elements", data.len());
        Self { data, rows: Grid::new(rows), columns: Grid::new(columns) }
    }

    /// The transpose.
    pub fn t(self) -> Self {
        Self { rows: self.columns, columns: self.rows, ..self }
    }

    /// `count` rows from `first`.
    ///
    /// # Panics
    /// If there are fewer.
    pub fn rows(self, first: usize, count: usize) -> Self {
        assert!(first <= self.rows.len && count <= self.rows.len - first, "the rows lie outside the patches");
        Self { rows: Grid { first: self.rows.first + first, len: count, ..self.rows }, ..self }
    }

    /// The same elements, if rows and columns are each evenly spaced, as those of a 1 × 1 kernel are.
    pub(super) fn as_matrix(self) -> Option<Matrix<'a>> {
        let Self { data, rows, columns } = self;
        let is_even = |grid: Grid| grid.len > 0 && grid.first + grid.len <= grid.run_len();
        (is_even(rows) && is_even(columns)).then(|| {
            let corner = rows.first * rows.step() + columns.first * columns.step();
            Matrix::new(&data[corner..], [rows.len, columns.len], [rows.step(), columns.step()])
        })
    }
}

/// `len` row-major positions of three axes, from `first`.
#[derive(Clone, Copy, Debug)]
pub(super) struct Grid {
    /// The size and stride of each axis, innermost first, with neighbours merged where they can be.
    axes: [(usize, usize); 3],
    first: usize,
    pub(super) len: usize,
}

impl Grid {
    fn new(given: [(usize, usize); 3]) -> Self {
        let (mut axes, mut count) = ([(1, 1); 3], 0);
        for (size, stride) in given.into_iter().rev().filter(|&(size, _)| size > 1) {
            match axes[..count].last_mut() {
                Some((inner, step)) if *inner * *step == stride => *inner = inner.saturating_mul(size),
                _ => (axes[count], count) = ((size, stride), count + 1),
            }
        }
        Self { axes, first: 0, len: given.iter().fold(1, |len, &(size, _)| len.saturating_mul(size)) }
    }

    /// The distance between the positions of a run.
    #[inline]
    pub(super) fn step(&self) -> usize {
        self.axes[0].1
    }

    /// The number of positions in a whole run.
    pub(super) fn run_len(&self) -> usize {
        self.axes[0].0
    }

    /// The number of positions from this one to the end of its run.
    #[inline]
    pub(super) fn rest_of_run(&self, position: usize) -> usize {
        self.run_len() - (self.first + position) % self.run_len()
    }

    /// Calls `visit` with the offset and the length of each evenly spaced run among `positions`.
    #[inline(always)]
    pub(super) fn for_each_run(&self, positions: Range<usize>, mut visit: impl FnMut(usize, usize)) {
        let [(inner, step), (middle, middle_step), (_, outer_step)] = self.axes;
        let (start, mut left) = (self.first + positions.start, positions.len());
        let [mut i, mut j, mut k] =
            if start < inner { [start, 0, 0] } else { [start % inner, start / inner % middle, start / inner / middle] };
        while left > 0 {
            let len = left.min(inner - i);
            visit(i * step + j * middle_step + k * outer_step, len);
            left -= len;
            [i, j, k] = if j + 1 < middle { [0, j + 1, k] } else { [0, 0, k + 1] };
        }
    }
}
