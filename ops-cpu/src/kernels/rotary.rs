//! Rotary positions for `f32`. The heads of a step share its sines and cosines.

use sinew_ops_core::extend::Meta;
use sinew_ops_core::internal::primitives::Rotary;
use sinew_ops_core::{DType, Tensor};

use super::{Outputs, one};
use crate::toolkit::{Buffer, Simd, for_each_chunk, for_vectors, load, math, rows_per_task, store};
use crate::vectorize;

pub(super) fn rotary(op: &Rotary, inputs: &[&Tensor], outputs: &[Meta]) -> Outputs {
    let &[.., heads, width] = inputs[0].shape() else { return Ok(None) };
    if inputs[0].dtype() != DType::F32 || inputs[1].dtype() == DType::U64 {
        return Ok(None);
    }
    // A slice of a fused projection has gaps between its steps alone, and is read in place.
    let mut x = inputs[0].reshape([inputs[1].len(), heads * width])?;
    if x.as_strided::<f32>()?.1[1] != 1 {
        x = x.contiguous()?;
    }
    let (x, strides) = x.as_strided::<f32>()?;
    let positions = inputs[1].cast(DType::I64)?.contiguous()?;
    let positions = positions.as_slice::<i64>()?;
    let (len, mut y) = (heads * width, Buffer::new(outputs[0].len())?);
    for_each_chunk(&mut y, rows_per_task(len) * len, |start, y| {
        vectorize!(simd => for (step, y) in (start / len..).zip(y.chunks_exact_mut(len)) {
            rotate(simd, &op.frequencies, positions[step] as f32, width, &x[step * strides[0]..][..len], y);
        });
    });
    one(y.into_tensor(&outputs[0].shape)?)
}

/// Rotates the heads of one step.
#[inline(always)]
fn rotate<S: Simd>(simd: S, frequencies: &[f32], position: f32, width: usize, x: &[f32], y: &mut [f32]) {
    let pairs = frequencies.len();
    if 2 * pairs < width {
        y.copy_from_slice(x);
    }
    for_vectors(
        simd,
        pairs,
        #[inline(always)]
        |at| {
            let angles = load(simd, &frequencies[at.clone()], 0.0) * position;
            let (cos, sin) = (math::cos(simd, angles), math::sin(simd, angles));
            let partners = pairs + at.start..pairs + at.end;
            for (x, y) in x.chunks_exact(width).zip(y.chunks_exact_mut(width)) {
                let (first, second) = (load(simd, &x[at.clone()], 0.0), load(simd, &x[partners.clone()], 0.0));
                store(simd, first * cos - second * sin, &mut y[at.clone()]);
                store(simd, second * cos + first * sin, &mut y[partners.clone()]);
            }
        },
    );
}
