//! Products under the names that Thinc gives them.

use super::matrix;
use crate::{Error, Result, Tensor};

/// # Thinc's products
impl Tensor {
    /// The product of two matrices, each transposed first if its flag is set.
    pub fn gemm(&self, b: &Self, transpose_a: bool, transpose_b: bool) -> Result<Self> {
        product("gemm", self, b, transpose_a, transpose_b)
    }

    /// `self · bᵀ`: the dot product of every row of this matrix with every row of `b`.
    pub fn batch_dot(&self, b: &Self) -> Result<Self> {
        product("batch_dot", self, b, false, true)
    }

    /// `selfᵀ · b`: the sum of the outer products of the two matrices' corresponding rows.
    pub fn batch_outer(&self, b: &Self) -> Result<Self> {
        product("batch_outer", self, b, true, false)
    }

    /// NumPy's `dot` of vectors and matrices. For stacks of matrices, use [`matmul`](Self::matmul).
    pub fn dot(&self, b: &Self) -> Result<Self> {
        if !matches!(b.rank(), 1 | 2) || self.shape().last() != b.shape().first() {
            let expected = format!("a vector or matrix to follow shape {:?}", self.shape());
            return Err(Error::argument("dot", "b", expected, format_args!("shape {:?}", b.shape())));
        }
        self.matmul(b)
    }
}

fn product(op: &str, a: &Tensor, b: &Tensor, transpose_a: bool, transpose_b: bool) -> Result<Tensor> {
    let inner = matrix(op, "a", a.meta())?[usize::from(!transpose_a)];
    if matrix(op, "b", b.meta())?[usize::from(transpose_b)] != inner {
        let expected = format_args!("{inner} {}", if transpose_b { "columns" } else { "rows" });
        return Err(Error::argument(op, "b", expected, format_args!("shape {:?}", b.shape())));
    }
    let a = if transpose_a { a.t()? } else { a.clone() };
    if transpose_b { a.linear(b, None) } else { a.matmul(b) }
}
