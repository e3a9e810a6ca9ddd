//! Resizing to the very bytes that Pillow or PyTorch gives, since a network's logits are sensitive to them: one pass
//! along each axis, with fixed-point weights and a rounding to 8 bits after each. Only the part that is kept is
//! computed.

use std::ops::Range;

use serde::{Deserialize, Serialize};

use super::Picture;

/// The fractional bits of a weight.
const PRECISION: u32 = 22;

/// How new pixels are mixed from old ones.
#[derive(Clone, Copy, Debug, Deserialize, PartialEq, Serialize)]
#[serde(rename_all = "lowercase")]
#[non_exhaustive]
pub enum Interpolation {
    /// With a triangular kernel.
    Bilinear,
    /// With a cubic one.
    Bicubic,
}

/// Whose arithmetic to follow.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Rounding {
    Pillow,
    /// It has only as many fractional bits as let every weight of an axis fit an `i16`.
    Torch,
}

/// The weights of the pixels from `first` on that make one new pixel.
struct Taps {
    first: usize,
    weights: Vec<i32>,
}

impl Interpolation {
    fn weight(self, distance: f64) -> f64 {
        match (self, distance.abs()) {
            (Self::Bilinear, x) => (1.0 - x).max(0.0),
            (Self::Bicubic, x) if x < 1.0 => (1.5 * x - 2.5) * x * x + 1.0,
            (Self::Bicubic, x) if x < 2.0 => -0.5 * (((x - 5.0) * x + 8.0) * x - 4.0),
            (Self::Bicubic, _) => 0.0,
        }
    }

    /// The first pixel that makes the new one at `position`, along an axis that is resized from `old` to `new`, and the
    /// weights from there on.
    fn weights(self, old: usize, new: usize, position: usize) -> (usize, Vec<f64>) {
        let scale = old as f64 / new as f64;
        // Widening the kernel when shrinking is what keeps aliasing out.
        let stretch = scale.max(1.0);
        let reach = stretch * if self == Self::Bicubic { 2.0 } else { 1.0 };
        let centre = (position as f64 + 0.5) * scale;
        let (first, end) = ((centre - reach + 0.5) as usize, old.min((centre + reach + 0.5) as usize));
        let exact: Vec<_> = (first..end).map(|at| self.weight((at as f64 - centre + 0.5) / stretch)).collect();
        let total: f64 = exact.iter().sum();
        (first, exact.iter().map(|weight| weight / total).collect())
    }

    /// The taps of the positions `kept` along an axis that is resized from `old` to `new`.
    fn taps(self, old: usize, new: usize, kept: Range<usize>, rounding: Rounding) -> Vec<Taps> {
        let mut bits = PRECISION;
        if rounding == Rounding::Torch {
            // Only a thin strip that is stretched has more positions, and their weights repeat those of these.
            let ends = (0..new.min(1 << 14)).flat_map(|position| [position, new - 1 - position]);
            let largest = ends.flat_map(|position| self.weights(old, new, position).1).fold(0.0, f64::max);
            while (largest * f64::from(1 << bits)).round() > f64::from(i16::MAX) {
                bits -= 1;
            }
        }
        let fixed = |weight: &f64| ((weight * f64::from(1 << bits)).round() as i32) << (PRECISION - bits);
        let of = |position: usize| {
            let (first, weights) = self.weights(old, new, position);
            Taps { first, weights: weights.iter().map(fixed).collect() }
        };
        kept.map(of).collect()
    }

    /// The `rows` and `columns` of `picture` resized to `size`, as RGB bytes.
    pub(crate) fn resize(
        self,
        picture: &Picture,
        size: [usize; 2],
        [rows, columns]: [Range<usize>; 2],
        rounding: Rounding,
    ) -> Vec<u8> {
        let [height, width] = picture.size();
        let down = self.taps(height, size[0], rows, rounding);
        let across = self.taps(width, size[1], columns, rounding);
        let (rows, columns) = (reach(&down), reach(&across));
        let seen = picture.rgb().chunks_exact(3 * width).take(rows.end).skip(rows.start);
        let seen: Vec<_> = seen.map(|row| &row[3 * columns.start..3 * columns.end]).collect();
        // The order shows in the rounding. Pillow 13 starts with the height where that shrinks far more.
        if rounding == Rounding::Pillow && size[0] < height && height + 2 * size[1] > size[0] + 2 * width {
            let lower = mix_rows(&seen, &down);
            mix_columns(&lower.chunks_exact(3 * columns.len()).collect::<Vec<_>>(), &across)
        } else {
            let narrower = mix_columns(&seen, &across);
            mix_rows(&narrower.chunks_exact(3 * across.len()).collect::<Vec<_>>(), &down)
        }
    }
}

/// The positions that some taps read.
fn reach(all: &[Taps]) -> Range<usize> {
    all[0].first..all.last().map_or(0, |taps| taps.first + taps.weights.len())
}

/// The `rows` start where the first taps do.
fn mix_columns(rows: &[&[u8]], across: &[Taps]) -> Vec<u8> {
    let mut mixed = Vec::with_capacity(3 * rows.len() * across.len());
    for row in rows {
        for taps in across {
            let mut sums = [0; 3];
            for (pixel, weight) in row.as_chunks::<3>().0[taps.first - across[0].first..].iter().zip(&taps.weights) {
                sums = [0, 1, 2].map(|channel| sums[channel] + i32::from(pixel[channel]) * weight);
            }
            mixed.extend(sums.map(to_byte));
        }
    }
    mixed
}

/// The `rows` are those in the reach of the taps.
fn mix_rows(rows: &[&[u8]], down: &[Taps]) -> Vec<u8> {
    let mut mixed = Vec::with_capacity(down.len() * rows[0].len());
    for taps in down {
        let mut sums = vec![0; rows[0].len()];
        for (row, weight) in rows[taps.first - down[0].first..].iter().zip(&taps.weights) {
            sums.iter_mut().zip(*row).for_each(|(sum, &byte)| *sum += i32::from(byte) * weight);
        }
        mixed.extend(sums.into_iter().map(to_byte));
    }
    mixed
}

fn to_byte(sum: i32) -> u8 {
    ((sum + (1 << (PRECISION - 1))) >> PRECISION).clamp(0, 255) as u8
}
