//! Sequences stored step by step.

use std::borrow::Borrow;
use std::sync::Arc;

use super::{Lengths, Ragged, row_numbers, take_or_zero};
use crate::{Error, Index, Result, Tensor};

/// Sequences in a `[step, slot, …]` tensor, so that one step of all of them lies together.
///
/// Slots run from the longest sequence to the shortest. Slot `s` has `lengths()[s]` steps, and is sequence
/// `indices()[s]` of the batch.
#[derive(Clone, Debug)]
pub struct Padded {
    data: Tensor,
    lengths: Lengths,
    indices: Arc<[usize]>,
}

impl Padded {
    /// Describes `data`. The slots' `lengths` never rise, and `indices` names each sequence once.
    pub fn new<I: Index, J: Index>(data: Tensor, lengths: impl AsRef<[I]>, indices: impl AsRef<[J]>) -> Result<Self> {
        let (lengths, indices) = (Lengths::checked("padded", lengths.as_ref())?, indices.as_ref());
        if !lengths.is_sorted_by(|longer, shorter| longer >= shorter) {
            return Err(Error::argument("padded", "lengths", "the longest first", lengths));
        }
        let indices: Vec<isize> = indices.iter().map(|index| index.to_isize()).collect();
        let mut sorted = indices.clone();
        sorted.sort_unstable();
        if !sorted.into_iter().eq(0..lengths.len() as isize) {
            return Err(Error::argument(
                "padded",
                "indices",
                format_args!("each of 0..{} once", lengths.len()),
                indices,
            ));
        }
        Self::checked(data, lengths, indices.into_iter().map(|index| index as usize).collect())
    }

    /// Pads sequences with zeros. Of two with one length, the later takes the earlier slot.
    pub fn from_list(sequences: &[impl Borrow<Tensor>]) -> Result<Self> {
        Ragged::join("padded", &sequences.iter().map(Borrow::borrow).collect::<Vec<_>>())?.to_padded()
    }

    /// The `[step, slot, …]` tensor.
    pub fn data(&self) -> &Tensor {
        &self.data
    }

    /// The length of each slot.
    pub fn lengths(&self) -> &Lengths {
        &self.lengths
    }

    /// The place in the batch of each slot's sequence.
    pub fn indices(&self) -> &[usize] {
        &self.indices
    }

    /// For each step, the number of slots that reach it.
    pub fn size_at_t(&self) -> impl ExactSizeIterator<Item = usize> {
        let steps = self.data.shape().first().copied().unwrap_or(0);
        (0..steps).map(|step| self.lengths.partition_point(|&length| length > step))
    }

    /// The number of sequences.
    pub fn len(&self) -> usize {
        self.lengths.len()
    }

    /// Whether there are no sequences.
    pub fn is_empty(&self) -> bool {
        self.lengths.is_empty()
    }

    /// The same slots over other data.
    pub fn with_data(&self, data: Tensor) -> Result<Self> {
        Self::checked(data, self.lengths.clone(), self.indices.clone())
    }

    /// For transforms, on the terms of [`Ragged::with_data_unchecked`].
    #[doc(hidden)]
    #[must_use]
    pub fn with_data_unchecked(&self, data: Tensor) -> Self {
        Self { data, ..self.clone() }
    }

    /// The sequences in the batch's order, without padding.
    pub fn to_ragged(&self) -> Result<Ragged> {
        self.with_data(self.data.clone())?;
        let mut slots: Vec<usize> = (0..self.len()).collect();
        slots.sort_unstable_by_key(|&slot| self.indices[slot]);
        let rows = slots.iter().flat_map(|&slot| (0..self.lengths[slot]).map(move |step| step * self.len() + slot));
        let data = self.data.flatten(0, 1)?.take(&row_numbers(self.lengths.total(), rows, self.data.device())?, 0)?;
        Ragged::new(data, slots.iter().map(|&slot| self.lengths[slot]).collect::<Vec<_>>())
    }

    /// The sequences in the batch's order, without padding.
    pub fn to_list(&self) -> Result<Vec<Tensor>> {
        self.to_ragged()?.to_list()
    }

    fn checked(data: Tensor, lengths: Lengths, indices: Arc<[usize]>) -> Result<Self> {
        match *data.shape() {
            [steps, slots, ..] if steps >= lengths.longest() && slots == lengths.len() => {
                Ok(Self { data, lengths, indices })
            }
            _ => {
                let expected = format_args!("shape [at least {} steps, {} slots, …]", lengths.longest(), lengths.len());
                Err(Error::argument("padded", "data", expected, data.shape()))
            }
        }
    }
}

impl Ragged {
    /// The sequences, padded with zeros as by [`Padded::from_list`].
    pub fn to_padded(&self) -> Result<Padded> {
        let (order, steps) = (self.lengths().longest_first(), self.lengths().longest());
        let ranges: Vec<_> = self.lengths().ranges().collect();
        let slots: Vec<_> = order.iter().map(|&sequence| ranges[sequence].clone()).collect();
        let rows = (0..steps).flat_map(|step| slots.iter().map(move |rows| rows.clone().nth(step)));
        let data = take_or_zero(self.rows()?, steps.saturating_mul(self.len()), rows)?;
        let lengths = Lengths::new(slots.iter().map(ExactSizeIterator::len).collect::<Vec<_>>())?;
        Padded::checked(data.reshape(data.meta().shape.splice(0, &[steps, self.len()]))?, lengths, order.into())
    }
}
