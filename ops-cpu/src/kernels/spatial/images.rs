//! Images that lie channels last, and the copy that makes them so.

use sinew_ops_core::internal::Layout;
use sinew_ops_core::{Result, Tensor};

use crate::toolkit::strided::copy_run;
use crate::toolkit::{Buffer, for_each_chunk, rows_per_task, transpose};

/// A batch of images whose pixels follow each other without gaps. No axis is empty.
#[derive(Clone, Copy)]
pub(super) struct Images<'a> {
    pub(super) data: &'a [f32],
    pub(super) count: usize,
    pub(super) size: [usize; 2],
    pub(super) channels: usize,
}

impl<'a> Images<'a> {
    /// The elements of a result of [`channels_last`] or [`window`].
    pub(super) fn of(x: &'a Tensor) -> Result<Self> {
        let shape = x.shape();
        Ok(Self { data: x.as_strided()?.0, count: shape[0], size: [shape[2], shape[3]], channels: shape[1] })
    }

    pub(super) fn pixels(&self) -> usize {
        self.count * self.size[0] * self.size[1]
    }

    #[inline(always)]
    pub(super) fn row_len(&self) -> usize {
        self.size[1] * self.channels
    }

    #[inline(always)]
    pub(super) fn row(&self, image: usize, y: usize) -> &'a [f32] {
        &self.data[(image * self.size[0] + y) * self.row_len()..][..self.row_len()]
    }

    /// Like [`row`](Self::row), but empty outside the image.
    #[inline(always)]
    pub(super) fn row_or_empty(&self, image: usize, y: isize) -> &'a [f32] {
        if (y as usize) < self.size[0] { self.row(image, y as usize) } else { &[] }
    }
}

/// The tensor of an NCHW `shape` whose elements lie channels last in `buffer`.
pub(super) fn into_images(buffer: Buffer<f32>, shape: &[usize]) -> Result<Tensor> {
    let (channels, row) = (shape[1], shape[3] * shape[1]);
    buffer.into_view(shape, Layout { strides: [shape[2] * row, 1, row, channels][..].into(), offset: 0 })
}

/// `x`, or a copy of it if it doesn't lie channels last.
pub(super) fn channels_last(x: &Tensor) -> Result<Tensor> {
    window(x, [0, 0], [x.shape()[2], x.shape()[3]])
}

/// At least `size` pixels of each image from `start`, channels last, with zeros for those outside it.
pub(super) fn window(x: &Tensor, start: [isize; 2], size: [usize; 2]) -> Result<Tensor> {
    let ((data, strides), shape) = (x.as_strided::<f32>()?, x.shape());
    let (channels, height, width) = (shape[1], shape[2], shape[3]);
    let dense = [height * width * channels, 1, width * channels, channels];
    let lies_dense = |axis: usize| shape[axis] == 1 || strides[axis] == dense[axis];
    if start == [0, 0] && size[0] <= height && size[1] <= width && (0..4).all(lies_dense) {
        return Ok(x.clone());
    }
    // The columns of the window that lie in the image.
    let inside = [0, width as isize].map(|edge| (edge - start[1]).clamp(0, size[1] as isize) as usize);
    let (count, first) = (inside[1] - inside[0], start[1].max(0) as usize);
    let mut copy = Buffer::new([shape[0], channels, size[0], size[1]].into_iter().fold(1, usize::saturating_mul))?;
    for_each_row(&mut copy, size[0], size[1] * channels, 1, &|image, y, row| {
        let y = (y as isize + start[0]) as usize;
        if y >= height || count == 0 {
            return row.fill(0.0);
        }
        row[..inside[0] * channels].fill(0.0);
        row[inside[1] * channels..].fill(0.0);
        let from = &data[image * strides[0] + y * strides[2] + first * strides[3]..];
        let to = &mut row[inside[0] * channels..inside[1] * channels];
        if lies_dense(1) && lies_dense(3) {
            to.copy_from_slice(&from[..to.len()]);
        } else if strides[3] == 1 && channels == 3 {
            interleave_colours([0, 1, 2].map(|channel| &from[channel * strides[1]..][..count]), to);
        } else if strides[3] == 1 {
            transpose(from, strides[1], to, channels, [channels, count]);
        } else {
            for (x, pixel) in to.chunks_exact_mut(channels).enumerate() {
                copy_run(&from[x * strides[3]..], strides[1], pixel);
            }
        }
    });
    into_images(copy, &[shape[0], channels, size[0], size[1]])
}

/// Three planes would fill too little of the squares that [`transpose`] works in.
fn interleave_colours([red, green, blue]: [&[f32]; 3], pixels: &mut [f32]) {
    for (((pixel, &red), &green), &blue) in pixels.as_chunks_mut().0.iter_mut().zip(red).zip(green).zip(blue) {
        *pixel = [red, green, blue];
    }
}

/// Calls `task` with the image, the position and the elements of each row of `images`, in parallel. Making an element
/// costs about `cost` additions.
pub(super) fn for_each_row(
    images: &mut [f32],
    height: usize,
    row_len: usize,
    cost: usize,
    task: &(dyn Fn(usize, usize, &mut [f32]) + Sync),
) {
    for_each_chunk(images, rows_per_task(row_len.saturating_mul(cost)) * row_len, |start, rows| {
        for (row, index) in rows.chunks_exact_mut(row_len).zip(start / row_len..) {
            task(index / height, index % height, row);
        }
    });
}
