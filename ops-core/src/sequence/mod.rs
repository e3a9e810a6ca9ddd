//! Batches of sequences of unequal length, and the ops of models that read them.
//!
//! A batch is a list of tensors, a [`Ragged`] or a [`Padded`]. Lengths are checked once and stay on the host.
//!
//! ```
//! use sinew_ops_core::{Ragged, Tensor};
//!
//! let rows = Tensor::new([[1.0f32], [3.0], [10.0]], sinew_ops_cpu::cpu())?;
//! let batch = Ragged::new(rows, [2, 0, 1])?;
//! assert_eq!(batch.reduce_mean()?.to_vec::<f32>()?, [2.0, 0.0, 10.0]);
//! assert_eq!(batch.seq2col(1)?.data().to_string(), "[[0, 1, 3],\n [1, 3, 0],\n [0, 10, 0]]");
//! # Ok::<(), sinew_ops_core::Error>(())
//! ```

mod algebra;
pub(crate) mod embed;
pub(crate) mod hash;
mod lengths;
mod lists;
pub(crate) mod lstm;
pub(crate) mod maxout;
pub mod murmur;
mod padded;
pub(crate) mod pool;
mod position;
mod ragged;
pub(crate) mod seq2col;
mod softmax;
mod sparse_linear;

pub use lengths::Lengths;
pub use lists::{flatten, pad, unflatten, unpad};
pub use lstm::{GateOrder, LstmWeights};
pub use padded::Padded;
pub use ragged::Ragged;
pub use sparse_linear::{SparseIndexing, sparse_linear};

use crate::extend::Meta;
use crate::tensor::room_for;
use crate::{Device, Element, Error, Result, Tensor};

/// A vector of the `count` elements that the host works out. Arguments decide `count`, so it may be absurd.
fn host_vector<T: Element>(count: usize, elements: impl Iterator<Item = T>, device: Device) -> Result<Tensor> {
    let mut vector = room_for(count)?;
    vector.extend(elements);
    Tensor::from_vec(vector, [count], device)
}

/// The `i64` vector of `count` row numbers.
fn row_numbers(count: usize, rows: impl Iterator<Item = usize>, device: Device) -> Result<Tensor> {
    host_vector(count, rows.map(|row| row as i64), device)
}

/// Copies `count` rows of `x`. `None` is a row of zeros.
fn take_or_zero(x: &Tensor, count: usize, rows: impl Iterator<Item = Option<usize>>) -> Result<Tensor> {
    let zero = Tensor::zeros(x.meta().shape.with(0, 1), x.dtype(), x.device())?;
    let rows = row_numbers(count, rows.map(|row| row.unwrap_or(x.shape()[0])), x.device())?;
    Tensor::concat(&[x, &zero], 0)?.take(&rows, 0)
}

/// The size of the first axis.
fn rows_of(op: &str, argument: &str, x: &Meta) -> Result<usize> {
    x.shape.first().copied().ok_or_else(|| Error::argument(op, argument, "at least one axis", format_args!("a scalar")))
}

fn matrix(op: &str, argument: &str, x: &Meta) -> Result<[usize; 2]> {
    x.shape[..].try_into().map_err(|_| Error::argument(op, argument, "a matrix", format_args!("shape {:?}", x.shape)))
}
