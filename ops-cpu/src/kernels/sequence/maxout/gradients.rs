//! The gradients of the dense maxout layer.
//!
//! Only the piece that won has a gradient, so these visit one line of the weight per output, where a matrix product
//! would visit every piece. Sums stay in registers, and their terms come from a block in the first-level cache.

use sinew_ops_core::extend::{Call, Derivatives};
use sinew_ops_core::internal::primitives::Maxout;
use sinew_ops_core::{Result, Tensor};

use super::super::seq2col::Neighbours;
use super::super::serves;
use super::{input_gradient, weight_gradient};
use crate::toolkit::{Isa, Simd, lanes, load, splat, store};

/// Up to this many, offsets in a block of lines fit in 32 bits.
const MAX_PIECES: usize = 1 << 20;

/// The piece that won each output of each row, with its gradient.
pub(super) struct Winners<'a> {
    pub(super) dy: &'a [f32],
    /// The bits of these are the pieces' numbers.
    pub(super) which: &'a [f32],
    pub(super) neighbours: Neighbours,
    pub(super) rows: usize,
    pub(super) width: usize,
    pub(super) units: usize,
    pub(super) pieces: usize,
    /// The elements in a vector.
    pub(super) lanes: usize,
}

pub(crate) fn backward(
    op: &Maxout,
    call: &Call<'_>,
    cotangents: &[Option<Tensor>],
    wanted: &[bool],
) -> Result<Option<Derivatives>> {
    let ([x, weight, _], [Some(dy), _]) = (call.inputs, cotangents) else { return Ok(None) };
    if !serves(x) || weight.shape()[1] > MAX_PIECES {
        return Ok(None);
    }
    let (dy, which) = (dy.contiguous()?, call.outputs[1].contiguous()?);
    let (units, pieces) = (weight.shape()[0], weight.shape()[1]);
    let winners = Winners {
        dy: dy.as_slice()?,
        which: as_floats(which.as_slice()?),
        neighbours: Neighbours::new(&op.windows),
        rows: x.shape()[0],
        width: x.shape()[1],
        units,
        pieces,
        lanes: Isa::current().lanes(),
    };
    let d_x = || input_gradient::compute(&winners, weight.contiguous()?.as_slice()?)?.into_tensor(x.shape());
    let mut gradients = vec![wanted[0].then(d_x).transpose()?, None, None];
    if wanted[1] || wanted[2] {
        let [d_weight, d_bias] = weight_gradient::compute(&winners, x.contiguous()?.as_slice()?, 0..winners.rows)?;
        gradients[1] = wanted[1].then(|| d_weight.into_tensor(weight.shape())).transpose()?;
        gradients[2] = wanted[2].then(|| d_bias.into_tensor([units, pieces])).transpose()?;
    }
    Ok(Some(gradients))
}

/// The toolkit moves only `f32`.
fn as_floats(numbers: &[i32]) -> &[f32] {
    // SAFETY: both types have the same size and alignment, and any bits are a value of either.
    unsafe { std::slice::from_raw_parts(numbers.as_ptr().cast(), numbers.len()) }
}

#[inline(always)]
pub(super) fn load_line<S: Simd, const N: usize>(simd: S, from: &[f32]) -> [S::f32s; N] {
    let mut line = [splat(simd, 0.0); N];
    if from.len() == N * lanes::<S>() {
        for (vector, from) in line.iter_mut().zip(from.chunks_exact(lanes::<S>())) {
            *vector = load(simd, from, 0.0);
        }
        return line;
    }
    for (position, vector) in line.iter_mut().enumerate() {
        *vector = load(simd, from.get(position * lanes::<S>()..).unwrap_or_default(), 0.0);
    }
    line
}

#[inline(always)]
pub(super) fn store_line<S: Simd, const N: usize>(simd: S, line: &[S::f32s; N], to: &mut [f32]) {
    if to.len() == N * lanes::<S>() {
        for (&vector, to) in line.iter().zip(to.chunks_exact_mut(lanes::<S>())) {
            store(simd, vector, to);
        }
        return;
    }
    for (position, &vector) in line.iter().enumerate() {
        store(simd, vector, to.get_mut(position * lanes::<S>()..).unwrap_or_default());
    }
}
