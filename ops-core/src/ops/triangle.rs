//! The triangles of matrices.

use crate::{DType, Error, Result, Tensor};

/// # Triangles
///
/// These work on the last two axes. Diagonal 0 is the main one, and those above it are positive.
impl Tensor {
    /// The elements on and below `diagonal`, and zeros above it.
    pub fn tril(&self, diagonal: isize) -> Result<Self> {
        self.zeroed_unless(&self.diagonals("tril")?.le(diagonal as i64)?)
    }

    /// The elements on and above `diagonal`, and zeros below it.
    pub fn triu(&self, diagonal: isize) -> Result<Self> {
        self.zeroed_unless(&self.diagonals("triu")?.ge(diagonal as i64)?)
    }

    /// The diagonal that each element of a matrix lies on.
    fn diagonals(&self, op: &str) -> Result<Self> {
        let [.., rows, columns] = *self.shape() else {
            return Err(Error::argument(op, "x", "shape […, rows, columns]", self.shape()));
        };
        Self::iota(columns, self.device())? - Self::iota(rows, self.device())?.unsqueeze(1)?
    }

    fn zeroed_unless(&self, keep: &Self) -> Result<Self> {
        if self.dtype() == DType::Bool { keep.logical_and(self) } else { keep.select(self, 0) }
    }
}
