//! Descriptors, which are lists of attributes. As in the real library, their values are only checked when used.

use std::collections::BTreeMap;

use super::{INVALID_VALUE, call};
use crate::ffi::{Handle, Out, Table, put_or};
use crate::status::{Code, Result, require};

/// An attribute's number, its size in bytes, and its default.
#[derive(Clone, Copy)]
pub(super) struct Attribute(u32, usize, i64);

macro_rules! attributes {
    ($list:ident: $($name:ident = $number:literal, $ty:ty, $default:expr;)*) => {
        $(pub(super) const $name: Attribute = Attribute($number, size_of::<$ty>(), $default);)*
        const $list: &[Attribute] = &[$($name),*];
    };
}

attributes! { OF_OPERATION:
    COMPUTE_TYPE = 0, i32, 0;
    SCALE_TYPE = 1, i32, 0;
    POINTER_MODE = 2, i32, 0;
    TRANSPOSE_A = 3, i32, 0;
    TRANSPOSE_B = 4, i32, 0;
    EPILOGUE = 7, u32, 1;
    BIAS_POINTER = 8, u64, 0;
    BIAS_BATCH_STRIDE = 10, i64, 0;
    BIAS_TYPE = 26, i32, -1;
}

attributes! { OF_LAYOUT:
    TYPE = 0, u32, 0;
    ORDER = 1, i32, 0;
    ROWS = 2, u64, 0;
    COLUMNS = 3, u64, 0;
    LEADING_DIMENSION = 4, i64, 0;
    BATCH_COUNT = 5, i32, 1;
    BATCH_STRIDE = 6, i64, 0;
}

attributes! { OF_PREFERENCE:
    MAX_WORKSPACE = 1, u64, 0;
    REDUCTION_SCHEMES = 3, u32, 7;
    ALIGNMENT_A = 5, u32, 256;
    ALIGNMENT_B = 6, u32, 256;
    ALIGNMENT_C = 7, u32, 256;
    ALIGNMENT_D = 8, u32, 256;
}

#[derive(Clone, Default)]
pub(super) struct Descriptor(BTreeMap<u32, i64>);

pub(super) type Descriptors = Table<Descriptor, INVALID_VALUE>;

impl Descriptor {
    pub(super) fn get(&self, Attribute(number, _, default): Attribute) -> i64 {
        self.0.get(&number).copied().unwrap_or(default)
    }

    /// # Safety
    /// `value` is null or points to `size` bytes.
    unsafe fn set(&mut self, known: &[Attribute], number: u32, value: *const u8, size: usize) -> Result {
        let expected = known.iter().find(|attribute| attribute.0 == number).map(|attribute| attribute.1);
        require!(expected.is_some(), INVALID_VALUE, "cuBLASLt attribute {number} is not simulated");
        require!(
            expected == Some(size) && !value.is_null(),
            INVALID_VALUE,
            "cuBLASLt attribute {number} of {size} bytes"
        );
        // SAFETY: as the caller promises.
        let value = unsafe {
            if size == 4 { value.cast::<i32>().read_unaligned().into() } else { value.cast::<i64>().read_unaligned() }
        };
        self.0.insert(number, value);
        Ok(())
    }
}

fn create(descriptors: &mut Descriptors, out: Out<Handle>, values: &[(Attribute, i64)]) -> Result {
    let descriptor = Descriptor(values.iter().map(|(attribute, value)| (attribute.0, *value)).collect());
    put_or(out, descriptors.add(descriptor), INVALID_VALUE)
}

#[unsafe(no_mangle)]
extern "C" fn cublasLtMatmulDescCreate(out: Out<Handle>, compute: i32, scale: i32) -> Code {
    call(|library| create(&mut library.operations, out, &[(COMPUTE_TYPE, compute.into()), (SCALE_TYPE, scale.into())]))
}

#[unsafe(no_mangle)]
extern "C" fn cublasLtMatrixLayoutCreate(out: Out<Handle>, ty: i32, rows: i64, columns: i64, leading: i64) -> Code {
    let values = [(TYPE, ty.into()), (ROWS, rows), (COLUMNS, columns), (LEADING_DIMENSION, leading)];
    call(|library| create(&mut library.layouts, out, &values))
}

#[unsafe(no_mangle)]
extern "C" fn cublasLtMatmulPreferenceCreate(out: Out<Handle>) -> Code {
    call(|library| create(&mut library.preferences, out, &[]))
}

macro_rules! set_and_destroy {
    ($($table:ident, $known:ident: $set:ident, $destroy:ident;)*) => {$(
        #[unsafe(no_mangle)]
        unsafe extern "C" fn $set(descriptor: Handle, attribute: u32, value: *const u8, size: usize) -> Code {
            // SAFETY: the caller's value has `size` bytes.
            call(|library| unsafe { library.$table.get(descriptor)?.set($known, attribute, value, size) })
        }

        #[unsafe(no_mangle)]
        extern "C" fn $destroy(descriptor: Handle) -> Code {
            call(|library| library.$table.remove(descriptor).map(drop))
        }
    )*};
}

set_and_destroy! {
    operations, OF_OPERATION: cublasLtMatmulDescSetAttribute, cublasLtMatmulDescDestroy;
    layouts, OF_LAYOUT: cublasLtMatrixLayoutSetAttribute, cublasLtMatrixLayoutDestroy;
    preferences, OF_PREFERENCE: cublasLtMatmulPreferenceSetAttribute, cublasLtMatmulPreferenceDestroy;
}
