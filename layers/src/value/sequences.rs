//! Moving between the three containers of a batch of sequences.

use sinew_ops_core::{Lengths, Padded, Ragged, Tensor};

use super::Value;
use crate::Result;

impl Value {
    /// The sequences of a ragged batch, a padded batch or a non-empty list of arrays, end to end.
    pub fn to_ragged(&self) -> Result<Ragged> {
        match self {
            Self::Ragged(x) => Ok(x.clone()),
            Self::Padded(x) => x.to_ragged(),
            Self::List(items) => Ragged::from_list(&tensors_of(items)?),
            _ => Err(self.mismatch("sequences: a list of arrays, or a ragged or padded batch")),
        }
    }

    /// Applies `change` to the sequences, and returns them in the container that they came in.
    pub fn map_ragged(&self, change: impl FnOnce(Ragged) -> Result<Ragged>) -> Result<Self> {
        if self.is_empty_list() { Ok(self.clone()) } else { self.repack(change(self.to_ragged()?)?) }
    }

    /// An empty list has no width, so there is nothing that a layer inside could be run on.
    pub(crate) fn is_empty_list(&self) -> bool {
        matches!(self, Self::List(items) if items.is_empty())
    }

    /// `sequences` in the same kind of container as this value.
    pub(crate) fn repack(&self, sequences: Ragged) -> Result<Self> {
        match self {
            Self::Padded(like) => pad_like(&sequences, like).map(Self::Padded),
            Self::List(_) => sequences.to_list().map(Self::from),
            _ => Ok(Self::Ragged(sequences)),
        }
    }
}

/// Keeps the slots and the steps of `like` if the lengths allow, even where `to_padded` would choose others.
fn pad_like(sequences: &Ragged, like: &Padded) -> Result<Padded> {
    let padded = sequences.to_padded()?;
    let same_lengths =
        like.indices().iter().map(|&index| sequences.lengths().get(index)).eq(like.lengths().iter().map(Some));
    let spare_steps = like.data().shape()[0].saturating_sub(padded.data().shape()[0]);
    if !same_lengths || like.len() != padded.len() || (padded.indices() == like.indices() && spare_steps == 0) {
        return Ok(padded);
    }
    let mut slot_of = vec![0; like.len()];
    padded.indices().iter().zip(0i64..).for_each(|(&sequence, slot)| slot_of[sequence] = slot);
    let slots = like.indices().iter().map(|&sequence| slot_of[sequence]).collect();
    let data = padded.data().take(&Tensor::from_vec(slots, [like.len()], like.data().device())?, 1)?;
    let mut widths = vec![(0, 0); data.rank()];
    widths[0].1 = spare_steps;
    like.with_data(data.pad(widths, 0)?)
}

pub(crate) fn tensors_of(items: &[Value]) -> Result<Vec<&Tensor>> {
    items.iter().map(Value::array).collect()
}

/// The number of rows in each array of a list.
pub(crate) fn lengths_of(items: &[Value]) -> Result<Lengths> {
    Lengths::new(items.iter().map(|item| item.array()?.size(0)).collect::<Result<Vec<_>>>()?)
}

/// The sequences of any container, as a list.
pub(crate) fn list_of(x: &Value) -> Result<Value> {
    if matches!(x, Value::List(_)) { Ok(x.clone()) } else { x.to_ragged()?.to_list().map(Value::from) }
}
