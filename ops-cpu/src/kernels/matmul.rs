//! Matrix products: `f32` on our own tiles, and the rest through ndarray, which may call OpenBLAS.

use std::sync::{Arc, OnceLock};

use ndarray::linalg::general_mat_mul;
use ndarray::{ArrayView2, ArrayViewMut2, LinalgScalar, ShapeBuilder};
use sinew_ops_core::extend::{Meta, apply_one};
use sinew_ops_core::internal::primitives::MatMul;
use sinew_ops_core::{DType, Element, Error, Result, Tensor};
use smallvec::SmallVec;

use super::{Outputs, one};
use crate::toolkit::gemm::{Matrix, Packed, Product, Right, tiny};
use crate::toolkit::{Buffer, Isa, activation, derived_on_reuse, for_each, for_each_chunk, rows_per_task};
use crate::vectorize;

/// A product adds up its passes over the inner axis in order, so a longer one is the sum of two halves.
const LONGEST_SUM: usize = 1 << 16;

pub(super) fn matmul(op: &MatMul, inputs: &[&Tensor], outputs: &[Meta]) -> Outputs {
    let (output, plain) = (&outputs[0], op.epilogue.is_empty());
    match output.dtype {
        DType::F32 | DType::F64 if inputs[0].rank() != inputs[1].rank() => one(op.over_rows(inputs, output)?),
        _ if !activation::is_fused(op.epilogue.activation) => Ok(None),
        DType::F32 if inputs[0].size(-1)? > LONGEST_SUM => {
            if plain {
                one(by_halves(op, inputs[0], inputs[1])?)
            } else {
                Ok(None)
            }
        }
        DType::F32 if !cfg!(feature = "openblas") => one(tiled(op, inputs, output)?),
        DType::F32 if plain => one(through_ndarray::<f32>(op, inputs, output)?),
        DType::F64 if plain => one(through_ndarray::<f64>(op, inputs, output)?),
        _ => Ok(None),
    }
}

fn by_halves(op: &MatMul, a: &Tensor, b: &Tensor) -> Result<Tensor> {
    let (inner, b_axis) = (a.size(-1)?, if op.transpose_b { -1 } else { -2 });
    let part = |start: usize, len: usize| apply_one(op, &[&a.narrow(-1, start, len)?, &b.narrow(b_axis, start, len)?]);
    part(0, inner / 2)? + part(inner / 2, inner - inner / 2)?
}

/// The matrices in the last two axes of a tensor.
struct Stack<'a, T> {
    elements: &'a [T],
    batch: (&'a [usize], &'a [usize]),
    shape: [usize; 2],
    strides: [usize; 2],
}

impl<'a, T: Element> Stack<'a, T> {
    fn new(x: &'a Tensor, transpose: bool) -> Result<Self> {
        let ((elements, strides), axes) = (x.as_strided()?, x.rank() - 2);
        let last = |all: &[usize]| if transpose { [all[axes + 1], all[axes]] } else { [all[axes], all[axes + 1]] };
        Ok(Self {
            elements,
            batch: (&x.shape()[..axes], &strides[..axes]),
            shape: last(x.shape()),
            strides: last(strides),
        })
    }

    /// The memory from the start of the `nth` matrix on.
    #[inline]
    fn from(&self, mut nth: usize) -> &'a [T] {
        let mut offset = 0;
        for (size, stride) in self.batch.0.iter().zip(self.batch.1).skip(1).rev() {
            offset += nth % size * stride;
            nth /= size;
        }
        // The outermost axis needs no division, which would take as long as a tiny product.
        offset += nth * self.batch.1.first().unwrap_or(&0);
        self.elements.get(offset..).unwrap_or_default()
    }
}

impl<'a> Stack<'a, f32> {
    #[inline]
    fn matrix(&self, nth: usize) -> Matrix<'a> {
        Matrix::new(self.from(nth), self.shape, self.strides)
    }
}

/// The packed form of `matrix`, which is `weight` or its transpose, from the second time that it is asked for.
pub(super) fn packed_on_reuse(weight: &Tensor, transposed: bool, matrix: Matrix<'_>) -> Result<Option<Arc<Packed>>> {
    derived_on_reuse(weight, transposed, || Packed::new(matrix))
}

fn tiled(op: &MatMul, inputs: &[&Tensor], output: &Meta) -> Result<Tensor> {
    let (a, b) = (Stack::new(inputs[0], false)?, Stack::new(inputs[1], op.transpose_b)?);
    let (rows, columns, mut y) = (a.shape[0], b.shape[1], Buffer::new(output.len())?);
    if output.len() > rows * columns {
        stacked(op, &a, &b, &mut y)?;
        return y.into_tensor(&output.shape);
    }

    // Few columns would leave most lanes idle, so the lanes run down the contiguous columns of `a` instead.
    if op.epilogue.is_empty()
        && a.strides[0] == 1
        && a.strides[1] > 1
        && 2 * columns <= Isa::current().lanes().min(rows)
    {
        Product::new(b.matrix(0).t(), a.matrix(0).t()).run(&mut y, rows)?;
        return y.into_tensor([columns, rows])?.t()?.contiguous()?.reshape(&output.shape);
    }

    let takes_dots = Product::new(a.matrix(0), b.matrix(0)).takes_dots();
    let packed = if takes_dots { None } else { packed_on_reuse(inputs[1], op.transpose_b, b.matrix(0))? };
    let right = packed.as_deref().map_or(Right::Matrix(b.matrix(0)), Right::from);
    let terms = inputs[2..].iter().map(|term| term.contiguous()).collect::<Result<SmallVec<[_; 3]>>>()?;
    let terms = terms.iter().map(Tensor::as_slice).collect::<Result<SmallVec<[_; 3]>>>()?;
    Product::new(a.matrix(0), right).epilogue(op.epilogue.with_terms(terms), columns).run(&mut y, columns)?;
    y.into_tensor(&output.shape)
}

/// Products that run side by side each stay on one thread; a few large ones are each spread instead.
fn stacked(op: &MatMul, a: &Stack<'_, f32>, b: &Stack<'_, f32>, y: &mut [f32]) -> Result<()> {
    let ([rows, inner], columns) = (a.shape, b.shape[1]);
    let len = rows * columns;
    let (count, failure) = (y.len() / len, OnceLock::new());
    let per_task = if count < 2 * crate::threads() { count } else { rows_per_task(len * inner / 16 + 64) };
    let is_tiny = op.epilogue.is_empty() && tiny::suits(a.matrix(0), b.matrix(0));
    for_each_chunk(y, per_task * len, |start, y| {
        let results = y.chunks_exact_mut(len).zip(start / len..);
        if is_tiny {
            return vectorize!(simd => for (y, nth) in results {
                tiny::multiply(simd, a.matrix(nth), b.matrix(nth), y);
            });
        }
        for (y, nth) in results {
            let product = Product::new(a.matrix(nth), b.matrix(nth)).activation(op.epilogue.activation);
            let done = if per_task == count { product.run(y, columns) } else { product.run_serial(y, columns) };
            done.unwrap_or_else(|error| drop(failure.set(error)));
        }
    });
    failure.into_inner().map_or(Ok(()), Err)
}

/// Bands of rows go to our own threads, so that the limit on threads holds and the bits don't depend on it.
fn through_ndarray<T: Element + LinalgScalar>(op: &MatMul, inputs: &[&Tensor], output: &Meta) -> Result<Tensor> {
    const BAND: usize = 128;
    #[cfg(feature = "openblas")]
    openblas::use_calling_thread_only();
    let (a, b) = (Stack::<T>::new(inputs[0], false)?, Stack::<T>::new(inputs[1], op.transpose_b)?);
    let ([rows, inner], columns, mut y) = (a.shape, b.shape[1], Buffer::zeroed(output.len())?);
    let mut bands = Vec::new();
    for (nth, y) in y.chunks_exact_mut(rows * columns).enumerate().filter(|_| inner > 0) {
        for (band, y) in y.chunks_mut(BAND * columns).enumerate() {
            let (height, a_elements) = (y.len() / columns, &a.from(nth)[band * BAND * a.strides[0]..]);
            let a = ArrayView2::from_shape([height, inner].strides(a.strides), a_elements).map_err(Error::invalid)?;
            let b = ArrayView2::from_shape(b.shape.strides(b.strides), b.from(nth)).map_err(Error::invalid)?;
            bands.push((a, b, ArrayViewMut2::from_shape([height, columns], y).map_err(Error::invalid)?));
        }
    }
    for_each(bands, |(a, b, mut y)| general_mat_mul(T::one(), &a, &b, T::zero(), &mut y));
    y.into_tensor(&output.shape)
}

#[cfg(feature = "openblas")]
mod openblas {
    use std::ffi::c_int;
    use std::sync::Once;

    use blas_src as _;

    // SAFETY: this is the signature in OpenBLAS's `cblas.h`, and it accepts any number.
    unsafe extern "C" {
        safe fn openblas_set_num_threads(count: c_int);
    }

    pub(super) fn use_calling_thread_only() {
        static ONCE: Once = Once::new();
        ONCE.call_once(|| openblas_set_num_threads(1));
    }
}
