//! Checks that descriptors make a product which cuBLASLt documents.

use super::descriptors::{self as attribute, Descriptor};
use super::{INVALID_VALUE, Library, NOT_SUPPORTED};
use crate::ffi::Handle;
use crate::libraries::array::{Array, Element, Layout};
use crate::libraries::product::Precision;
use crate::status::{Result, refuse, require};

const DEFAULT: i64 = 1;
const RELU: i64 = 2;
const BIAS: i64 = 4;

pub(super) struct Problem {
    /// A, B, C and D, each as batch, rows and columns, after any transposition.
    pub(super) layouts: [Layout; 4],
    pub(super) precision: Precision,
    pub(super) scale: Element,
    pub(super) bias: Option<Array>,
    pub(super) relu: bool,
}

/// From a `cudaDataType_t`.
fn element(ty: i64) -> Result<Element> {
    Ok(match ty {
        0 => Element::F32,
        1 => Element::F64,
        2 => Element::F16,
        3 => Element::I8,
        10 => Element::I32,
        14 => Element::BF16,
        _ => return Err(refuse(NOT_SUPPORTED, format_args!("cuBLASLt: data type {ty}"))),
    })
}

fn layout(name: char, descriptor: &Descriptor, transpose: i64) -> Result<Layout> {
    use attribute::{BATCH_COUNT, BATCH_STRIDE, COLUMNS, LEADING_DIMENSION, ORDER, ROWS, TYPE};
    let [order, batch, batch_stride, rows, columns, leading] =
        [ORDER, BATCH_COUNT, BATCH_STRIDE, ROWS, COLUMNS, LEADING_DIMENSION].map(|attribute| descriptor.get(attribute));
    require!((0..=2).contains(&transpose), INVALID_VALUE, "cuBLASLt: operation {transpose} on {name}");
    require!((0..=1).contains(&order), NOT_SUPPORTED, "cuBLASLt: order {order} of {name}");
    let mut dims = [batch, rows, columns];
    require!(dims.iter().all(|dim| (1..1 << 31).contains(dim)), NOT_SUPPORTED, "cuBLASLt: {name} is {dims:?}");
    let (mut strides, least) =
        if order == 0 { ([batch_stride, 1, leading], rows) } else { ([batch_stride, leading, 1], columns) };
    require!(leading >= least, INVALID_VALUE, "cuBLASLt: {name} has leading dimension {leading}, below {least}");
    require!(batch_stride >= 0, NOT_SUPPORTED, "cuBLASLt: {name} has a negative batch stride");
    if transpose != 0 {
        dims.swap(1, 2);
        strides.swap(1, 2);
    }
    let [dims, strides] = [dims, strides].map(|sizes| sizes.map(|size| size as usize).to_vec());
    Ok(Layout { element: element(descriptor.get(TYPE))?, dims, strides })
}

fn precision(compute: i64, scale: Element, [a, b, c, d]: [Element; 4]) -> Result<Precision> {
    use Element::{BF16, F16, F32, F64, I8, I32};
    let precision = match (compute, scale, a, c) {
        _ if a != b || c != d => None,
        // 32F and 32F_PEDANTIC
        (68 | 69, F32, F32 | F16 | BF16, F32) | (68 | 69, F32, F16, F16) | (68 | 69, F32, BF16, BF16) => {
            Some(Precision::Single)
        }
        // 32F_FAST_TF32
        (77, F32, F32, F32) => Some(Precision::Tf32),
        // 64F, 32I and their pedantic forms
        (70 | 71, F64, F64, F64) | (72 | 73, I32, I8, I32) => Some(Precision::Double),
        _ => None,
    };
    precision.ok_or_else(|| {
        refuse(
            NOT_SUPPORTED,
            format_args!("cuBLASLt: compute type {compute}, scale {scale:?}, matrices {:?}", [a, b, c, d]),
        )
    })
}

impl Library {
    pub(super) fn problem(&mut self, operation: Handle, layouts: [Handle; 4]) -> Result<Problem> {
        let operation = self.operations.get(operation)?;
        let transposes = [operation.get(attribute::TRANSPOSE_A), operation.get(attribute::TRANSPOSE_B), 0, 0];
        let mut describe =
            |index: usize| layout(b"ABCD"[index].into(), self.layouts.get(layouts[index])?, transposes[index]);
        let (a, b, c, d) = (describe(0)?, describe(1)?, describe(2)?, describe(3)?);
        let [batch, m, n, k] = [d.dims[0], d.dims[1], d.dims[2], a.dims[2]];
        let shapes = [&a.dims, &b.dims, &c.dims, &d.dims];
        let fits = a.dims == [batch, m, k] && b.dims == [batch, k, n] && c.dims == d.dims;
        require!(fits, INVALID_VALUE, "cuBLASLt: the shapes {shapes:?} make no product");
        require!(!d.overlaps_itself(), INVALID_VALUE, "cuBLASLt: the matrices of D overlap: {d:?}");
        require!(
            operation.get(attribute::POINTER_MODE) == 0,
            NOT_SUPPORTED,
            "cuBLASLt: only host scales are simulated"
        );
        let scale = element(operation.get(attribute::SCALE_TYPE))?;
        let precision = precision(operation.get(attribute::COMPUTE_TYPE), scale, [&a, &b, &c, &d].map(|x| x.element))?;

        let epilogue = operation.get(attribute::EPILOGUE);
        let [c_order, d_order] = [2, 3].map(|index| self.layouts.0[&layouts[index]].get(attribute::ORDER));
        require!(c_order == d_order, NOT_SUPPORTED, "cuBLASLt: C and D differ in order");
        require!(
            [DEFAULT, RELU, BIAS, RELU | BIAS].contains(&epilogue),
            NOT_SUPPORTED,
            "cuBLASLt: epilogue {epilogue}"
        );
        require!(epilogue == DEFAULT || d_order == 0, NOT_SUPPORTED, "cuBLASLt: an epilogue needs a column-major D");
        if a.element == Element::I8 {
            let sizes = [m, k, a.strides[1], b.strides[2], d.strides[2]];
            let regular = a.strides[2] == 1 && b.strides[1] == 1 && sizes.iter().all(|size| size.is_multiple_of(4));
            require!(regular, NOT_SUPPORTED, "cuBLASLt: int8 needs TN, with m, k and leading dimensions in fours");
            require!(epilogue == DEFAULT, NOT_SUPPORTED, "cuBLASLt: an int32 result takes no epilogue");
        }
        let bias_type = operation.get(attribute::BIAS_TYPE);
        require!(
            bias_type == -1 || element(bias_type)? == d.element,
            NOT_SUPPORTED,
            "cuBLASLt: the bias must have D's type"
        );
        let bias = (epilogue & BIAS != 0).then(|| Array {
            address: operation.get(attribute::BIAS_POINTER) as u64,
            layout: Layout { strides: vec![operation.get(attribute::BIAS_BATCH_STRIDE) as usize, 1, 0], ..d.clone() },
        });
        Ok(Problem { layouts: [a, b, c, d], precision, scale, bias, relu: epilogue & RELU != 0 })
    }
}
