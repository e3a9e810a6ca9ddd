//! Checks that descriptors make a product which cuBLASLt documents.

use super::descriptors::{Matrices, NO_EPILOGUE};
use super::{INVALID_VALUE, Library, NOT_SUPPORTED};
use crate::ffi::Handle;
use crate::libraries::array::{Array, Element, Layout};
use crate::libraries::product::Precision;
use crate::status::{Result, refuse, require};

const BIAS_EPILOGUE: i32 = 4;

pub(super) struct Problem {
    /// A, B, C and D, each as batch, rows and columns, after any transposition.
    pub(super) layouts: [Layout; 4],
    pub(super) precision: Precision,
    pub(super) scale: Element,
    /// Spread to D's shape.
    pub(super) bias: Option<Array>,
}

/// From a `cudaDataType_t`.
fn element(ty: i32) -> Result<Element> {
    Ok(match ty {
        0 => Element::F32,
        1 => Element::F64,
        2 => Element::F16,
        14 => Element::BF16,
        _ => return Err(refuse(NOT_SUPPORTED, format_args!("cuBLASLt: data type {ty} is not simulated"))),
    })
}

fn layout(name: char, matrices: Matrices, transpose: i32) -> Result<Layout> {
    let Matrices { ty, rows, columns, leading, batch, batch_stride } = matrices;
    require!((0..=1).contains(&transpose), INVALID_VALUE, "cuBLASLt: operation {transpose} on {name} is not simulated");
    let (mut dims, mut strides) = ([batch.into(), rows, columns], [batch_stride, 1, leading]);
    require!(dims.iter().all(|dim| (1..1 << 31).contains(dim)), NOT_SUPPORTED, "cuBLASLt: {name} is {dims:?}");
    require!(leading >= rows, INVALID_VALUE, "cuBLASLt: {name} has leading dimension {leading}, below {rows}");
    require!(batch_stride >= 0, NOT_SUPPORTED, "cuBLASLt: {name} has a negative batch stride");
    if transpose != 0 {
        dims.swap(1, 2);
        strides.swap(1, 2);
    }
    let [dims, strides] = [dims, strides].map(|sizes| sizes.map(|size| size as usize).to_vec());
    Ok(Layout { element: element(ty)?, dims, strides })
}

fn precision(compute: i32, scale: Element, matrices: [Element; 4]) -> Result<Precision> {
    use Element::{BF16, F16, F32, F64};
    const COMPUTE_32F: i32 = 68;
    const COMPUTE_64F: i32 = 70;
    const COMPUTE_32F_FAST_TF32: i32 = 77;
    match (compute, scale, matrices) {
        (COMPUTE_32F, F32, [F32, F32, F32, F32] | [F16, F16, F16, F16] | [BF16, BF16, BF16, BF16]) => {
            Ok(Precision::Single)
        }
        (COMPUTE_32F_FAST_TF32, F32, [F32, F32, F32, F32]) => Ok(Precision::Tf32),
        (COMPUTE_64F, F64, [F64, F64, F64, F64]) => Ok(Precision::Double),
        _ => {
            let types = format!("compute type {compute}, scale {scale:?} and matrices {matrices:?}");
            Err(refuse(NOT_SUPPORTED, format_args!("cuBLASLt: {types} are not simulated")))
        }
    }
}

impl Library {
    pub(super) fn problem(&mut self, operation: Handle, layouts: [Handle; 4]) -> Result<Problem> {
        let operation = self.operations.get(operation)?;
        let transposes = [operation.transposes[0], operation.transposes[1], 0, 0];
        let mut describe =
            |index: usize| layout(b"ABCD"[index].into(), *self.layouts.get(layouts[index])?, transposes[index]);
        let (a, b, c, d) = (describe(0)?, describe(1)?, describe(2)?, describe(3)?);
        let [batch, m, n, k] = [d.dims[0], d.dims[1], d.dims[2], a.dims[2]];
        let shapes = [&a.dims, &b.dims, &c.dims, &d.dims];
        let fits = a.dims == [batch, m, k] && b.dims == [batch, k, n] && c.dims == d.dims;
        require!(fits, INVALID_VALUE, "cuBLASLt: the shapes {shapes:?} make no product");
        require!(batch < 1 << 16, NOT_SUPPORTED, "cuBLASLt: not every kernel takes a batch of {batch}");
        require!(!d.overlaps_itself(), INVALID_VALUE, "cuBLASLt: the matrices of D overlap: {d:?}");
        let scale = element(operation.scale)?;
        let precision = precision(operation.compute, scale, [&a, &b, &c, &d].map(|x| x.element))?;
        let bias = match operation.epilogue {
            NO_EPILOGUE => None,
            BIAS_EPILOGUE => {
                Some(Array { address: operation.bias, layout: Layout { strides: vec![0, 1, 0], ..d.clone() } })
            }
            other => return Err(refuse(NOT_SUPPORTED, format_args!("cuBLASLt: epilogue {other} is not simulated"))),
        };
        Ok(Problem { layouts: [a, b, c, d], precision, scale, bias })
    }
}
