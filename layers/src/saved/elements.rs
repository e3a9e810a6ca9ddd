//! Tensors as little-endian bytes.

use safetensors::Dtype;
use sinew_ops_core::{DType, Tensor};
use sinew_ops_cpu::cpu;

use crate::{Error, Result};

macro_rules! stored_dtypes {
    ($($variant:ident $type:ident $numpy:literal),+) => {
        /// Each dtype that can be saved, with its names in safetensors and in NumPy.
        pub(super) const DTYPES: &[(DType, Dtype, &str)] = &[$((DType::$variant, Dtype::$variant, $numpy)),+];

        pub(super) fn to_bytes(x: &Tensor) -> Result<Vec<u8>> {
            let x = x.to_device(cpu())?.contiguous()?;
            match x.dtype() {
                $(DType::$variant => Ok(x.as_slice::<$type>()?.iter().flat_map(|x| x.to_le_bytes()).collect()),)+
                other => Err(unsupported(other)),
            }
        }

        pub(super) fn from_bytes(bytes: &[u8], shape: &[usize], dtype: DType) -> Result<Tensor> {
            let length = shape.iter().fold(dtype.size(), |length, &size| length.saturating_mul(size));
            if length != bytes.len() {
                let found = bytes.len();
                return Err(Error::invalid(format!("expected {length} bytes for {dtype} {shape:?}, found {found}")));
            }
            match dtype {
                $(DType::$variant => {
                    let elements = bytes.as_chunks().0.iter().map(|bytes| $type::from_le_bytes(*bytes));
                    Tensor::from_vec(elements.collect(), shape, cpu())
                })+
                other => Err(unsupported(other)),
            }
        }
    };
}

stored_dtypes!(F32 f32 "<f4", F64 f64 "<f8", I8 i8 "|i1", I32 i32 "<i4", I64 i64 "<i8", U8 u8 "|u1", U32 u32 "<u4", U64 u64 "<u8");

/// The names of a tensor's dtype in safetensors and in NumPy.
pub(super) fn names_of(dtype: DType) -> Result<(Dtype, &'static str)> {
    let found = DTYPES.iter().find(|(known, ..)| *known == dtype);
    found.map(|&(_, safetensors, numpy)| (safetensors, numpy)).ok_or_else(|| unsupported(dtype))
}

pub(super) fn unsupported(dtype: impl std::fmt::Debug) -> Error {
    Error::invalid(format!("a saved parameter cannot have the dtype {dtype:?}"))
}
