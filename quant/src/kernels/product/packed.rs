//! Weights in the order that tiles read them.

use sinew_ops_core::{Result, Tensor};
use sinew_ops_cpu::toolkit::{Buffer, for_each};
use sinew_ops_cpu::vectorize;

use super::plan::Packing;
use crate::Format;

pub(super) struct Packed {
    /// For each group, for each panel of it, for each word of a sum: that word for each of the panel's columns.
    /// Only a group's last panel is narrower, and its columns are filled up to whole vectors with zeros.
    pub(super) words: Buffer<i32>,
    pub(super) totals: Totals,
}

impl Packed {
    pub(super) fn new(weight: &Tensor, format: Format, packing: Packing) -> Result<Self> {
        let weight = channels_last(weight, format)?;
        let (values, terms, depth) = (weight.as_slice::<i8>()?, packing.run * packing.runs, packing.depth());
        let groups = values.chunks_exact(packing.columns * terms);
        let mut words = Buffer::zeroed(groups.len() * packing.group_len())?;
        let panels = groups.zip(words.chunks_exact_mut(packing.group_len())).flat_map(|(values, words)| {
            values.chunks(packing.panel * terms).zip(words.chunks_mut(packing.panel * depth))
        });
        for_each(panels, |(values, panel)| {
            let width = panel.len() / depth;
            for (column, values) in values.chunks_exact(terms).enumerate() {
                let in_words = values.chunks_exact(packing.run).flat_map(|run| run.chunks(packing.per_word));
                for (line, values) in in_words.enumerate() {
                    panel[line * width + column] = word(values, packing.per_word);
                }
            }
        });
        Ok(Self { words, totals: Totals::new(values, terms) })
    }
}

pub(super) struct Totals {
    /// The sum of each output channel's weights.
    pub(super) sums: Vec<i32>,
    /// The sum of their magnitudes.
    pub(super) magnitudes: Vec<i32>,
}

impl Totals {
    /// Of weights that have so many `terms` for each output channel.
    pub(super) fn new(values: &[i8], terms: usize) -> Self {
        let add = |(sum, magnitude), &value: &i8| (sum + i32::from(value), magnitude + i32::from(value.unsigned_abs()));
        let totals = |channel: &[i8]| vectorize!(_ => channel.iter().fold((0, 0), add));
        let (sums, magnitudes) = values.chunks_exact(terms).map(totals).unzip();
        Self { sums, magnitudes }
    }
}

/// A weight as a dense `[outputs, height, width, inputs]`.
pub(super) fn channels_last(weight: &Tensor, format: Format) -> Result<Tensor> {
    format.to_nchw(weight)?.permute([0, 2, 3, 1])?.contiguous()
}

fn word(values: &[i8], per_word: usize) -> i32 {
    let value = |at: usize| values.get(at).copied().unwrap_or(0);
    if per_word == 4 {
        return i32::from_ne_bytes([0, 1, 2, 3].map(|at| value(at) as u8));
    }
    word_of_pair([0, 1].map(|at| i16::from(value(at))))
}

pub(super) fn word_of_pair(pair: [i16; 2]) -> i32 {
    let [[a, b], [c, d]] = pair.map(i16::to_ne_bytes);
    i32::from_ne_bytes([a, b, c, d])
}
