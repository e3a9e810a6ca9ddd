//! The gradients of the dense maxout layer.
//!
//! Only the piece that won has a gradient, so these visit one line of the weight per output, where a matrix product
//! would visit every piece. Sums stay in registers, and their terms come from a block in the first-level cache.

use sinew_ops_core::extend::{Call, Derivatives};
use sinew_ops_core::primitives::Maxout;
use sinew_ops_core::{Result, Tensor};

use super::super::seq2col::Neighbours;
use super::super::serves;
use super::{input_gradient, weight_gradient};
use crate::toolkit::{Buffer, Simd, SimdFloat, lanes, splat};
use crate::vectorize;

/// The elements in a block of terms.
pub(super) const BLOCK: usize = 7 * 1024;

/// The piece that won each output of each row, with its gradient.
pub(super) struct Winners<'a> {
    pub(super) dy: &'a [f32],
    pub(super) which: &'a [i32],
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
    if !serves(x) {
        return Ok(None);
    }
    let (dy, which) = (dy.contiguous()?, call.outputs[1].contiguous()?);
    let (units, pieces) = (weight.shape()[0], weight.shape()[1]);
    let winners = Winners {
        dy: dy.as_slice()?,
        which: which.as_slice()?,
        neighbours: Neighbours::new(&op.windows),
        rows: x.shape()[0],
        width: x.shape()[1],
        units,
        pieces,
        lanes: vectorize!(simd => lanes_of(simd)),
    };
    let d_x = || input_gradient::compute(&winners, weight.contiguous()?.as_slice()?)?.into_tensor(x.shape());
    let d_weight = || weight_gradient::compute(&winners, x.contiguous()?.as_slice()?)?.into_tensor(weight.shape());
    let d_bias = || winners.bias_gradient()?.into_tensor([pieces, units])?.t()?.contiguous();
    Ok(Some(vec![
        wanted[0].then(d_x).transpose()?,
        wanted[1].then(d_weight).transpose()?,
        wanted[2].then(d_bias).transpose()?,
    ]))
}

#[inline(always)]
fn lanes_of<S: Simd>(_: S) -> usize {
    lanes::<S>()
}

impl Winners<'_> {
    /// For `count` outputs of `row` from `first`, the winner's line among theirs, and its gradient.
    #[inline(always)]
    pub(super) fn of(&self, row: usize, first: usize, count: usize) -> impl Iterator<Item = (usize, f32)> {
        let (start, pieces) = (row * self.units + first, self.pieces);
        let winners = self.which[start..][..count].iter().zip(&self.dy[start..][..count]).enumerate();
        winners.map(move |(unit, (&which, &dy))| (unit * pieces + which as usize, dy))
    }

    /// The gradient as `[pieces, units]`.
    fn bias_gradient(&self) -> Result<Buffer<f32>> {
        let mut d_bias = Buffer::<f32>::zeroed(self.pieces * self.units)?;
        vectorize!(_ => for (which, dy) in self.which.chunks_exact(self.units).zip(self.dy.chunks_exact(self.units)) {
            for (sums, piece) in d_bias.chunks_exact_mut(self.units).zip(0..) {
                for ((sum, &which), &dy) in sums.iter_mut().zip(which).zip(dy) {
                    *sum += if which == piece { dy } else { 0.0 };
                }
            }
        });
        Ok(d_bias)
    }
}

#[inline(always)]
pub(super) fn add_scaled<S: Simd, const N: usize>(simd: S, sums: &mut [S::f32s; N], terms: &[S::f32s], factor: f32) {
    let factor = splat(simd, factor);
    for (sum, &term) in sums.iter_mut().zip(&terms[..N]) {
        *sum = factor.mul_add(term, *sum);
    }
}
