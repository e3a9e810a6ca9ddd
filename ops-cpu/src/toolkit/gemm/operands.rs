//! The forms that a product's operands take.

use sinew_ops_core::{Error, Result, Tensor};

use super::tile::padded;
use super::{Halves, Packed, Panels, Patches};

/// A borrowed matrix with any strides. Every element lies inside its slice.
#[derive(Clone, Copy, Debug)]
pub struct Matrix<'a> {
    pub(super) data: &'a [f32],
    pub(super) rows: usize,
    pub(super) columns: usize,
    pub(super) row_stride: usize,
    pub(super) column_stride: usize,
}

impl<'a> Matrix<'a> {
    /// The matrix whose element `(i, j)` is `data[i * strides[0] + j * strides[1]]`.
    ///
    /// # Panics
    /// If `data` is too short.
    #[inline]
    pub fn new(data: &'a [f32], [rows, columns]: [usize; 2], [row_stride, column_stride]: [usize; 2]) -> Self {
        if rows > 0 && columns > 0 {
            let last =
                (rows - 1).saturating_mul(row_stride).saturating_add((columns - 1).saturating_mul(column_stride));
            assert!(last < data.len(), "a {rows} x {columns} matrix does not fit in {} elements", data.len());
        }
        Self { data, rows, columns, row_stride, column_stride }
    }

    /// The matrix whose rows follow each other in `data`.
    pub fn row_major(data: &'a [f32], rows: usize, columns: usize) -> Self {
        Self::new(data, [rows, columns], [columns, 1])
    }

    /// The elements of an `f32` tensor of rank 2, where they lie.
    pub fn of(tensor: &'a Tensor) -> Result<Self> {
        match (tensor.shape(), tensor.as_strided()?) {
            (&[rows, columns], (data, &[down, across])) => Ok(Self::new(data, [rows, columns], [down, across])),
            (shape, _) => Err(Error::argument("matrix", "tensor", "rank 2", shape)),
        }
    }

    /// The transpose.
    pub fn t(self) -> Self {
        let Self { data, rows, columns, row_stride, column_stride } = self;
        Self { data, rows: columns, columns: rows, row_stride: column_stride, column_stride: row_stride }
    }

    /// `count` rows from `first`.
    ///
    /// # Panics
    /// If the matrix has fewer.
    pub fn rows(self, first: usize, count: usize) -> Self {
        assert!(first <= self.rows && count <= self.rows - first, "the rows lie outside the matrix");
        Self { data: self.data.get(first * self.row_stride..).unwrap_or(&[]), rows: count, ..self }
    }

    /// `count` columns from `first`, as in [`rows`](Self::rows).
    pub fn columns(self, first: usize, count: usize) -> Self {
        self.t().rows(first, count).t()
    }
}

/// A left operand whose rows are made of equally long segments of a slice, such as a window of words.
#[derive(Clone, Copy)]
pub struct Gathered<'a> {
    /// Where the segments lie.
    pub data: &'a [f32],
    /// The number of rows.
    pub rows: usize,
    /// The number of segments in a row.
    pub segments: usize,
    /// The number of elements in a segment.
    pub segment_len: usize,
    /// Given a row, writes where each of its segments starts in `data`, or [`Gathered::ZEROS`].
    pub locate: &'a (dyn Fn(usize, &mut [usize]) + Sync),
}

impl Gathered<'_> {
    /// Stands for a segment of zeros.
    pub const ZEROS: usize = usize::MAX;
}

/// The left operand of a product.
#[derive(Clone, Copy)]
pub enum Left<'a> {
    /// A plain matrix.
    Matrix(Matrix<'a>),
    /// Rows in segments.
    Gathered(Gathered<'a>),
    /// A view of an image's patches.
    Patches(Patches<'a>),
}

/// The right operand of a product.
#[derive(Clone, Copy)]
pub enum Right<'a> {
    /// A matrix, which the product packs as it goes.
    Matrix(Matrix<'a>),
    /// A matrix that was packed beforehand.
    Packed(Panels<'a>),
    /// A matrix in half precision, which the product widens and packs as it goes.
    Halves(Halves<'a>),
}

impl Left<'_> {
    pub(super) fn shape(&self) -> [usize; 2] {
        match self {
            Self::Matrix(matrix) => [matrix.rows, matrix.columns],
            Self::Gathered(rows) => [rows.rows, rows.segments.saturating_mul(rows.segment_len)],
            Self::Patches(patches) => [patches.rows.len, patches.columns.len],
        }
    }

    /// How many rows from `row` on lie at one distance from each other.
    #[inline]
    pub(super) fn evenly_spaced(&self, row: usize) -> usize {
        match self {
            Self::Matrix(matrix) => matrix.rows - row,
            Self::Gathered(_) => 1,
            Self::Patches(patches) => patches.rows.rest_of_run(row),
        }
    }
}

impl<'a> Right<'a> {
    /// The elements of an `f32` operand that has only one panel.
    pub(super) fn narrow_matrix(self) -> Matrix<'a> {
        match self {
            Self::Matrix(matrix) => matrix,
            Self::Packed(Panels { data, shape }) => Matrix::new(data, shape, [padded(shape[1]), 1]),
            Self::Halves(_) => unreachable!("halves are always packed"),
        }
    }

    pub(super) fn shape(&self) -> [usize; 2] {
        match self {
            Self::Matrix(matrix) => [matrix.rows, matrix.columns],
            Self::Packed(packed) => packed.shape,
            Self::Halves(halves) => halves.shape,
        }
    }
}

impl<'a> From<Matrix<'a>> for Left<'a> {
    fn from(matrix: Matrix<'a>) -> Self {
        Self::Matrix(matrix)
    }
}

impl<'a> From<Gathered<'a>> for Left<'a> {
    fn from(rows: Gathered<'a>) -> Self {
        Self::Gathered(rows)
    }
}

impl<'a> From<Patches<'a>> for Left<'a> {
    fn from(patches: Patches<'a>) -> Self {
        patches.as_matrix().map_or(Self::Patches(patches), Self::Matrix)
    }
}

impl<'a> From<Matrix<'a>> for Right<'a> {
    fn from(matrix: Matrix<'a>) -> Self {
        Self::Matrix(matrix)
    }
}

impl<'a> From<&'a Packed> for Right<'a> {
    fn from(packed: &'a Packed) -> Self {
        Self::Packed(packed.panels())
    }
}

impl<'a> From<Panels<'a>> for Right<'a> {
    fn from(panels: Panels<'a>) -> Self {
        Self::Packed(panels)
    }
}

impl<'a> From<Halves<'a>> for Right<'a> {
    fn from(halves: Halves<'a>) -> Self {
        Self::Halves(halves)
    }
}
