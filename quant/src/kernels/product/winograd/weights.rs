//! The transformed weights.

use sinew_ops_core::{Result, Tensor};
use sinew_ops_cpu::toolkit::{Buffer, for_each};

use super::{CENTRE, PATCH, PLACES};
use crate::Format;
use crate::kernels::product::packed::{Totals, channels_last, word_of_pair};
use crate::kernels::product::plan::Packing;

pub(super) struct Weights {
    /// For each panel, for each place, for each pair of input channels: a word for each of the panel's columns.
    /// Only the last panel is narrower, and its columns are filled up to whole vectors with zeros.
    pub(super) words: Buffer<i32>,
    pub(super) totals: Totals,
}

impl Weights {
    /// `None` if a sum could need more than 26 bits.
    pub(super) fn new(weight: &Tensor, format: Format, packing: Packing) -> Result<Option<Self>> {
        let weight = channels_last(weight, format)?;
        let (values, channels) = (weight.as_slice::<i8>()?, weight.shape()[3]);
        let (totals, depth) = (Totals::new(values, 9 * channels), channels.div_ceil(2));
        if totals.magnitudes.iter().any(|&magnitude| magnitude >= (1 << 25) / i32::from(CENTRE)) {
            return Ok(None);
        }
        let mut words = Buffer::zeroed(packing.columns.next_multiple_of(packing.lanes) * PLACES * depth)?;
        let panels = values.chunks(packing.panel * 9 * channels).zip(words.chunks_mut(packing.panel * PLACES * depth));
        for_each(panels, |(values, panel)| {
            let width = panel.len() / (PLACES * depth);
            for pair in 0..depth {
                for (column, values) in values.chunks_exact(9 * channels).enumerate() {
                    let of =
                        |channel| if channel < channels { transform(&values[channel..], channels) } else { [0; _] };
                    let (first, second) = (of(2 * pair), of(2 * pair + 1));
                    for place in 0..PLACES {
                        panel[(place * depth + pair) * width + column] = word_of_pair([first[place], second[place]]);
                    }
                }
            }
        });
        Ok(Some(Self { words, totals }))
    }
}

/// Transforms the nine values that lie `stride` apart. The results are at most 12² × 128.
fn transform(values: &[i8], stride: usize) -> [i16; PLACES] {
    let rows = [0, 3, 6].map(|row| along([0, 1, 2].map(|column| i16::from(values[(row + column) * stride]))));
    let columns: [_; PATCH] = std::array::from_fn(|column| along(rows.map(|row| row[column])));
    std::array::from_fn(|place| columns[place % PATCH][place / PATCH])
}

/// 24 times Winograd's G, but for the last row, which leaves a factor of 4 to the output's transform.
fn along([a, b, c]: [i16; 3]) -> [i16; PATCH] {
    [6 * a, -4 * (a + b + c), -4 * (a - b + c), a + 2 * b + 4 * c, a - 2 * b + 4 * c, 6 * c]
}
