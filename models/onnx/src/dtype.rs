//! ONNX's numbers for element types.

use sinew_ops_core::{DType, Error, Result};

const SUPPORTED: [(i64, DType); 11] = [
    (1, DType::F32),
    (2, DType::U8),
    (3, DType::I8),
    (6, DType::I32),
    (7, DType::I64),
    (9, DType::Bool),
    (10, DType::F16),
    (11, DType::F64),
    (12, DType::U32),
    (13, DType::U64),
    (16, DType::BF16),
];

const UNSUPPORTED: [(i64, &str); 16] = [
    (0, "undefined"),
    (4, "uint16"),
    (5, "int16"),
    (8, "string"),
    (14, "complex64"),
    (15, "complex128"),
    (17, "float8e4m3fn"),
    (18, "float8e4m3fnuz"),
    (19, "float8e5m2"),
    (20, "float8e5m2fnuz"),
    (21, "uint4"),
    (22, "int4"),
    (23, "float4e2m1"),
    (24, "float8e8m0"),
    (25, "uint2"),
    (26, "int2"),
];

pub(crate) fn from_code(code: i64) -> Result<DType> {
    if let Some(&(_, dtype)) = SUPPORTED.iter().find(|(known, _)| *known == code) {
        return Ok(dtype);
    }
    Err(match UNSUPPORTED.iter().find(|(known, _)| *known == code) {
        Some((_, name)) => Error::invalid(format!("dtype {name} is not supported")),
        None => Error::invalid(format!("dtype number {code} is not supported")),
    })
}

pub(crate) fn to_code(dtype: DType) -> Result<i32> {
    let found = SUPPORTED.iter().find(|(_, known)| *known == dtype);
    found.map(|&(code, _)| code as i32).ok_or_else(|| Error::invalid(format!("ONNX has no dtype {dtype}")))
}
