//! Descriptors. As in the real library, their values are only checked when used.

use super::{INVALID_VALUE, call};
use crate::ffi::{Handle, Out, put_or};
use crate::status::{Code, Result, refuse, require};

pub(super) const NO_EPILOGUE: i32 = 1;

pub(super) struct Operation {
    pub(super) compute: i32,
    pub(super) scale: i32,
    /// Of A and B.
    pub(super) transposes: [i32; 2],
    pub(super) epilogue: i32,
    pub(super) bias: u64,
}

/// A batch of column-major matrices.
#[derive(Clone, Copy)]
pub(super) struct Matrices {
    pub(super) ty: i32,
    pub(super) rows: i64,
    pub(super) columns: i64,
    pub(super) leading: i64,
    pub(super) batch: i32,
    pub(super) batch_stride: i64,
}

pub(super) struct Preference {
    pub(super) max_workspace: u64,
    /// Of A, B, C and D.
    pub(super) alignments: [u32; 4],
}

/// Reads an attribute's value, which must have the size of the integer `T`.
///
/// # Safety
/// `value` is null or points to `size` bytes.
unsafe fn read<T>(attribute: u32, value: *const u8, size: usize) -> Result<T> {
    require!(
        size == size_of::<T>() && !value.is_null(),
        INVALID_VALUE,
        "cuBLASLt attribute {attribute} of {size} bytes"
    );
    // SAFETY: as the caller promises, and any bits are an integer.
    Ok(unsafe { value.cast::<T>().read_unaligned() })
}

fn not_simulated(attribute: u32) -> Code {
    refuse(INVALID_VALUE, format_args!("cuBLASLt attribute {attribute} is not simulated"))
}

#[unsafe(no_mangle)]
extern "C" fn cublasLtMatmulDescCreate(out: Out<Handle>, compute: i32, scale: i32) -> Code {
    let operation = Operation { compute, scale, transposes: [0; 2], epilogue: NO_EPILOGUE, bias: 0 };
    call(|library| put_or(out, library.operations.add(operation), INVALID_VALUE))
}

#[unsafe(no_mangle)]
unsafe extern "C" fn cublasLtMatmulDescSetAttribute(
    operation: Handle,
    attribute: u32,
    value: *const u8,
    size: usize,
) -> Code {
    // SAFETY: the caller's value has `size` bytes.
    call(|library| unsafe {
        let operation = library.operations.get(operation)?;
        match attribute {
            3 => operation.transposes[0] = read(attribute, value, size)?,
            4 => operation.transposes[1] = read(attribute, value, size)?,
            7 => operation.epilogue = read(attribute, value, size)?,
            8 => operation.bias = read(attribute, value, size)?,
            _ => return Err(not_simulated(attribute)),
        }
        Ok(())
    })
}

#[unsafe(no_mangle)]
extern "C" fn cublasLtMatmulDescDestroy(operation: Handle) -> Code {
    call(|library| library.operations.remove(operation).map(drop))
}

#[unsafe(no_mangle)]
extern "C" fn cublasLtMatrixLayoutCreate(out: Out<Handle>, ty: i32, rows: i64, columns: i64, leading: i64) -> Code {
    let layout = Matrices { ty, rows, columns, leading, batch: 1, batch_stride: 0 };
    call(|library| put_or(out, library.layouts.add(layout), INVALID_VALUE))
}

#[unsafe(no_mangle)]
unsafe extern "C" fn cublasLtMatrixLayoutSetAttribute(
    layout: Handle,
    attribute: u32,
    value: *const u8,
    size: usize,
) -> Code {
    // SAFETY: the caller's value has `size` bytes.
    call(|library| unsafe {
        let layout = library.layouts.get(layout)?;
        match attribute {
            5 => layout.batch = read(attribute, value, size)?,
            6 => layout.batch_stride = read(attribute, value, size)?,
            _ => return Err(not_simulated(attribute)),
        }
        Ok(())
    })
}

#[unsafe(no_mangle)]
extern "C" fn cublasLtMatrixLayoutDestroy(layout: Handle) -> Code {
    call(|library| library.layouts.remove(layout).map(drop))
}

#[unsafe(no_mangle)]
extern "C" fn cublasLtMatmulPreferenceCreate(out: Out<Handle>) -> Code {
    let preference = Preference { max_workspace: 0, alignments: [256; 4] };
    call(|library| put_or(out, library.preferences.add(preference), INVALID_VALUE))
}

#[unsafe(no_mangle)]
unsafe extern "C" fn cublasLtMatmulPreferenceSetAttribute(
    preference: Handle,
    attribute: u32,
    value: *const u8,
    size: usize,
) -> Code {
    // SAFETY: the caller's value has `size` bytes.
    call(|library| unsafe {
        let preference = library.preferences.get(preference)?;
        match attribute {
            1 => preference.max_workspace = read(attribute, value, size)?,
            // The ways in which a sum may be split. None is split here, which every choice allows.
            3 => _ = read::<u32>(attribute, value, size)?,
            5 => preference.alignments[0] = read(attribute, value, size)?,
            6 => preference.alignments[1] = read(attribute, value, size)?,
            _ => return Err(not_simulated(attribute)),
        }
        Ok(())
    })
}

#[unsafe(no_mangle)]
extern "C" fn cublasLtMatmulPreferenceDestroy(preference: Handle) -> Code {
    call(|library| library.preferences.remove(preference).map(drop))
}
