//! Sequences stored end to end.

use std::borrow::Borrow;

use super::{Lengths, row_numbers, rows_of};
use crate::{Error, Index, Result, Tensor};

/// Sequences stored end to end along the first axis of one tensor. A sequence may be empty, and so may the batch.
#[derive(Clone, Debug)]
pub struct Ragged {
    data: Tensor,
    lengths: Lengths,
}

impl Ragged {
    /// Cuts the rows of `data` into sequences. `lengths` must add up to their number.
    pub fn new<I: Index>(data: Tensor, lengths: impl AsRef<[I]>) -> Result<Self> {
        Self::from_parts(data, Lengths::checked("ragged", lengths.as_ref())?)
    }

    /// Like [`new`](Self::new), but shares lengths that exist already.
    pub fn from_parts(data: Tensor, lengths: Lengths) -> Result<Self> {
        lengths.expect_total("ragged", rows_of("ragged", "data", data.meta())?)?;
        Ok(Self { data, lengths })
    }

    /// Joins sequences whose rows have one shape and dtype. There must be at least one, to tell that shape.
    pub fn from_list(sequences: &[impl Borrow<Tensor>]) -> Result<Self> {
        Self::join("ragged", &sequences.iter().map(Borrow::borrow).collect::<Vec<_>>())
    }

    /// The rows of all sequences.
    pub fn data(&self) -> &Tensor {
        &self.data
    }

    /// The length of each sequence.
    pub fn lengths(&self) -> &Lengths {
        &self.lengths
    }

    /// The data and the lengths.
    pub fn into_parts(self) -> (Tensor, Lengths) {
        (self.data, self.lengths)
    }

    /// The number of sequences.
    pub fn len(&self) -> usize {
        self.lengths.len()
    }

    /// Whether there are no sequences.
    pub fn is_empty(&self) -> bool {
        self.lengths.is_empty()
    }

    /// The same lengths over other data, which has as many rows.
    pub fn with_data(&self, data: Tensor) -> Result<Self> {
        Self::from_parts(data, self.lengths.clone())
    }

    /// For transforms: `vmap` adds an axis to the data, or takes one away. Ops refuse data that no longer fits.
    #[doc(hidden)]
    #[must_use]
    pub fn with_data_unchecked(&self, data: Tensor) -> Self {
        Self { data, lengths: self.lengths.clone() }
    }

    /// A view of each sequence.
    pub fn to_list(&self) -> Result<Vec<Tensor>> {
        self.rows()?.split(&self.lengths, 0)
    }

    /// Each sequence from its last row to its first.
    pub fn reverse(&self) -> Result<Self> {
        let rows = self.lengths.ranges().flat_map(Iterator::rev);
        self.with_data(self.rows()?.take(&row_numbers(self.lengths.total(), rows, self.data.device())?, 0)?)
    }

    /// The data, if it still has the rows that the lengths describe.
    pub(super) fn rows(&self) -> Result<&Tensor> {
        self.lengths.expect_total("ragged", rows_of("ragged", "data", self.data.meta())?).map(|()| &self.data)
    }

    pub(super) fn join(op: &str, sequences: &[&Tensor]) -> Result<Self> {
        let lengths = list_lengths(op, sequences)?;
        Self::from_parts(Tensor::concat(sequences, 0)?, lengths)
    }
}

/// Checks that `sequences` can be joined, and gives their lengths.
pub(super) fn list_lengths(op: &str, sequences: &[&Tensor]) -> Result<Lengths> {
    let Some(first) = sequences.first() else {
        return Err(Error::argument(op, "sequences", "at least one sequence", format_args!("none")));
    };
    rows_of(op, "sequences[0]", first.meta())?;
    let row_shape = &first.shape()[1..];
    let length = |(position, x): (usize, &&Tensor)| match x.shape().split_first() {
        Some((&length, shape)) if shape == row_shape && x.dtype() == first.dtype() => Ok(length),
        _ => {
            let expected = format_args!("{} rows of shape {row_shape:?}, like the first", first.dtype());
            Err(Error::argument(op, format_args!("sequences[{position}]"), expected, x.meta()))
        }
    };
    Lengths::checked(op, &sequences.iter().enumerate().map(length).collect::<Result<Vec<_>>>()?)
}
