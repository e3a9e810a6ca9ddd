//! Kernels of the sequence ops. They serve `f32`; other floats take the ops' decompositions.

pub(super) mod embed;
mod first_max;
pub(super) mod hash;
pub(super) mod lstm;
pub(super) mod maxout;
pub(super) mod seq2col;

pub(super) use first_max::sequence_argmax;

use std::sync::OnceLock;

use sinew_ops_core::{DType, Result, Tensor};

use crate::toolkit::{Simd, for_each, for_vectors, load, store};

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

/// [`for_each`] with tasks that can fail. It returns one of the errors.
fn try_for_each<T: Send>(items: impl IntoIterator<Item = T>, task: impl Fn(T) -> Result<()> + Sync) -> Result<()> {
    let failure = OnceLock::new();
    for_each(items, |item| drop(task(item).map_err(|error| failure.set(error))));
    failure.into_inner().map_or(Ok(()), Err)
}
