//! Kernels of the sequence ops. They serve `f32`; other floats take the ops' decompositions.

pub(super) mod embed;
mod first_max;
pub(super) mod hash;
pub(super) mod lstm;
pub(super) mod maxout;
pub(super) mod mean;
pub(super) mod seq2col;

pub(super) use first_max::sequence_argmax;

use sinew_ops_core::{DType, Tensor};

use crate::toolkit::{Simd, for_vectors, load, store};

/// Whether the kernels here serve an op with this first input.
fn serves(x: &Tensor) -> bool {
    x.dtype() == DType::F32 && !x.is_empty()
}

/// Adds the start of `term` to `total`.
#[inline(always)]
fn add_to<S: Simd>(simd: S, total: &mut [f32], term: &[f32]) {
    let term = &term[..total.len()];
    for_vectors(
        simd,
        total.len(),
        #[inline(always)]
        |at| store(simd, load(simd, &total[at.clone()], 0.0) + load(simd, &term[at.clone()], 0.0), &mut total[at]),
    );
}
