//! The images as tiles read them: unsigned, channels last, and padded with the zero point.

use std::ops::Deref;

use sinew_ops_core::{Result, Tensor};
use sinew_ops_cpu::toolkit::{Buffer, for_each_chunk, rows_per_task};
use sinew_ops_cpu::vectorize;

use super::plan::Plan;
use crate::kernels::bytes::{Unsigned, WIDEST, strided};

pub(super) enum Staged<'a> {
    /// The input needed no change.
    InPlace(&'a [u8]),
    /// A copy, with room for reading a vector past its end.
    Copied(Buffer<u8>),
}

impl Deref for Staged<'_> {
    type Target = [u8];

    fn deref(&self) -> &[u8] {
        match self {
            Self::InPlace(bytes) => bytes,
            Self::Copied(bytes) => bytes,
        }
    }
}

impl<'a> Staged<'a> {
    pub(super) fn new(x: &'a Tensor, unsigned: Unsigned, plan: &Plan) -> Result<Self> {
        let (source, [batch, _, height, _]) = (Source::new(x, plan)?, plan.image);
        let reads_exactly = !plan.depthwise && plan.packing.run.is_multiple_of(plan.unit);
        if source.is_dense()
            && reads_exactly
            && (unsigned.flip, plan.value_size, plan.options.padding) == (0, 1, [0; 2])
        {
            return Ok(Self::InPlace(source.bytes));
        }

        let ([image, line, _], [top, left], rows) = (plan.strides(), plan.options.padding, plan.padded()[0]);
        let mut staged = Buffer::new(batch.saturating_mul(image).saturating_add(WIDEST))?;
        // Only zero weights meet these bytes, but a checker of unwritten memory cannot know that.
        staged[batch * image..].fill(0);
        let cost = if source.is_dense() { line / 4 } else { line };
        for_each_chunk(&mut staged[..batch * image], rows_per_task(cost) * line, |start, to| {
            let mut narrow = vec![0; if plan.value_size == 1 { 0 } else { line / 2 }];
            for (to, index) in to.chunks_exact_mut(line).zip(start / line..) {
                let y = (index % rows).checked_sub(top).filter(|&y| y < height);
                let row = y.map(|y| &source.bytes[index / rows * source.image + y * source.row..]);
                if plan.value_size == 1 {
                    vectorize!(_ => source.pad_row(row, left, unsigned, to));
                } else {
                    source.pad_row(row, left, unsigned, &mut narrow);
                    to.as_chunks_mut().0.iter_mut().zip(&narrow).for_each(|(to, &x)| *to = u16::from(x).to_ne_bytes());
                }
            }
        });
        Ok(Self::Copied(staged))
    }
}

/// Images in any layout. Channel `c` of a pixel is `c / 4 * four + c % 4 * channel` bytes after its first.
struct Source<'a> {
    bytes: &'a [u8],
    shape: [usize; 4],
    image: usize,
    row: usize,
    pixel: usize,
    four: usize,
    channel: usize,
}

impl<'a> Source<'a> {
    fn new(x: &'a Tensor, plan: &Plan) -> Result<Self> {
        let ((bytes, strides), shape @ [batch, channels, height, width]) = (strided(x)?, plan.image);
        // An axis of one position can have any stride, so it gets the one that keeps the images dense.
        let or_dense = |size: usize, stride: usize, dense: usize| if size == 1 { dense } else { stride };
        let channel = or_dense(channels, *strides.get(4).unwrap_or(&strides[1]), 1);
        Ok(Self {
            bytes,
            shape,
            image: or_dense(batch, strides[0], height * width * channels),
            row: or_dense(height, strides[2], width * channels),
            pixel: or_dense(width, strides[3], channels),
            four: if x.rank() == 5 && channels > 4 { strides[1] } else { 4 * channel },
            channel,
        })
    }

    fn has_dense_rows(&self) -> bool {
        (self.channel, self.four, self.pixel) == (1, 4, self.shape[1])
    }

    fn is_dense(&self) -> bool {
        self.has_dense_rows() && self.row == self.shape[3] * self.pixel && self.image == self.shape[2] * self.row
    }

    /// Fills `to` with a row that has `left` pixels of padding on each side, or with padding alone.
    #[inline(always)]
    fn pad_row(&self, row: Option<&[u8]>, left: usize, unsigned: Unsigned, to: &mut [u8]) {
        let Some(row) = row else { return to.fill(unsigned.zero) };
        let (before, rest) = to.split_at_mut(left * self.shape[1]);
        let (to, after) = rest.split_at_mut(self.shape[3] * self.shape[1]);
        before.fill(unsigned.zero);
        after.fill(unsigned.zero);
        if self.has_dense_rows() {
            to.copy_from_slice(&row[..to.len()]);
        } else {
            self.gather(row, to);
        }
        if unsigned.flip != 0 {
            to.iter_mut().for_each(|byte| *byte ^= unsigned.flip);
        }
    }

    /// Brings each pixel's channels together, four at a time while there are that many.
    #[inline(always)]
    fn gather(&self, row: &[u8], to: &mut [u8]) {
        let channels = self.shape[1];
        if (channels, self.pixel) == (3, 1) {
            // Planes of red, green and blue. The compiler interleaves them in vectors.
            let planes = row.iter().zip(&row[self.channel..]).zip(&row[2 * self.channel..]);
            return to.as_chunks_mut().0.iter_mut().zip(planes).for_each(|(to, ((&a, &b), &c))| *to = [a, b, c]);
        }
        for (stretch, to) in to.chunks_mut(WIDEST * channels).enumerate() {
            let (row, count) = (&row[stretch * WIDEST * self.pixel..], to.len() / channels);
            let mut fours = [[0; 4]; WIDEST];
            for first in (0..channels).step_by(4) {
                let len = (channels - first).min(4);
                self.read_fours(&row[first / 4 * self.four..], len, &mut fours[..count]);
                let pixels = to.chunks_exact_mut(channels).zip(&fours);
                match len {
                    4 => pixels.for_each(|(to, four)| to[first..first + 4].copy_from_slice(four)),
                    3 => pixels.for_each(|(to, four)| to[first..first + 3].copy_from_slice(&four[..3])),
                    2 => pixels.for_each(|(to, four)| to[first..first + 2].copy_from_slice(&four[..2])),
                    _ => pixels.for_each(|(to, four)| to[first] = four[0]),
                }
            }
        }
    }

    /// Reads `len` channels of some pixels. The last of them stands in for any others.
    #[inline(always)]
    fn read_fours(&self, from: &[u8], len: usize, fours: &mut [[u8; 4]]) {
        let [a, b, c, d] = [0, 1, 2, 3].map(|channel: usize| &from[channel.min(len - 1) * self.channel..]);
        match (self.pixel, self.channel, len) {
            (4, 1, 4) => fours.copy_from_slice(&from.as_chunks().0[..fours.len()]),
            (1, ..) => {
                for ((((four, &a), &b), &c), &d) in fours.iter_mut().zip(a).zip(b).zip(c).zip(d) {
                    *four = (u32::from(a) | u32::from(b) << 8 | u32::from(c) << 16 | u32::from(d) << 24).to_le_bytes();
                }
            }
            _ => fours.iter_mut().enumerate().for_each(|(x, four)| *four = [a, b, c, d].map(|at| at[x * self.pixel])),
        }
    }
}
