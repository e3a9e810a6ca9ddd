//! Lists of sequences to one tensor, and back.

use std::borrow::Borrow;

use super::ragged::list_lengths;
use super::{Lengths, Ragged, rows_of, take_or_zero};
use crate::{Error, Index, Result, Tensor};

/// Joins sequences end to end, with `pad` rows of zeros before each one that isn't empty and after the last.
/// If all are empty, so is the result.
pub fn flatten(sequences: &[impl Borrow<Tensor>], pad: usize) -> Result<Tensor> {
    let sequences: Vec<&Tensor> = sequences.iter().map(Borrow::borrow).collect();
    if list_lengths("flatten", &sequences)?.total() == 0 || pad == 0 {
        return Tensor::concat(&sequences, 0);
    }
    let first = sequences[0];
    let gap = Tensor::zeros(first.meta().shape.with(0, pad), first.dtype(), first.device())?;
    let filled = sequences.into_iter().filter(|x| x.shape()[0] > 0);
    Tensor::concat(&filled.flat_map(|x| [&gap, x]).chain([&gap]).collect::<Vec<_>>(), 0)
}

/// Views of the sequences that [`flatten`] joined with this `pad`.
pub fn unflatten<I: Index>(x: &Tensor, lengths: impl AsRef<[I]>, pad: usize) -> Result<Vec<Tensor>> {
    let (lengths, rows) = (Lengths::checked("unflatten", lengths.as_ref())?, rows_of("unflatten", "x", x.meta())?);
    if pad == 0 {
        lengths.expect_total("unflatten", rows)?;
        return x.split(lengths, 0);
    }
    let gap_before = |length: usize| if length == 0 { 0 } else { pad };
    let with_gaps = lengths.iter().flat_map(|&length| [gap_before(length), length]);
    let sizes: Vec<usize> = with_gaps.chain([gap_before(lengths.total())]).collect();
    let total = sizes.iter().fold(0usize, |total, &size| total.saturating_add(size));
    if total != rows {
        let expected = format_args!("lengths that add up to the {rows} rows, with gaps of {pad}");
        return Err(Error::argument("unflatten", "lengths", expected, format_args!("a total of {total}")));
    }
    Ok(x.split(sizes, 0)?.into_iter().skip(1).step_by(2).collect())
}

/// Stacks sequences as `[sequence, step, …]`, filled with zeros to a multiple of `round_to` steps.
pub fn pad(sequences: &[impl Borrow<Tensor>], round_to: usize) -> Result<Tensor> {
    let batch = Ragged::join("pad", &sequences.iter().map(Borrow::borrow).collect::<Vec<_>>())?;
    let Some(steps) = batch.lengths().longest().checked_next_multiple_of(round_to) else {
        return Err(Error::argument("pad", "round_to", "at least 1", round_to));
    };
    let padded = batch.data().meta().with_shape(batch.data().meta().shape.splice(0, &[batch.len(), steps]));
    padded.check_size("pad")?;
    let rows = batch.lengths().ranges().flat_map(|rows| (0..steps).map(move |step| rows.clone().nth(step)));
    take_or_zero(batch.data(), batch.len() * steps, rows)?.reshape(padded.shape)
}

/// The sequences that [`pad`] stacked.
pub fn unpad<I: Index>(x: &Tensor, lengths: impl AsRef<[I]>) -> Result<Vec<Tensor>> {
    let lengths = Lengths::checked("unpad", lengths.as_ref())?;
    let steps = match *x.shape() {
        [sequences, steps, ..] if sequences == lengths.len() && steps >= lengths.longest() => steps,
        _ => {
            let expected = format_args!("shape [{} sequences, at least {} steps, …]", lengths.len(), lengths.longest());
            return Err(Error::argument("unpad", "x", expected, x.shape()));
        }
    };
    let sizes: Vec<usize> = lengths.iter().flat_map(|&length| [length, steps - length]).collect();
    Ok(x.flatten(0, 1)?.split(sizes, 0)?.into_iter().step_by(2).collect())
}
