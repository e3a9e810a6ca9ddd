//! Matrix products.

use sinew_ops_core::{DType, Result, Tensor};

use super::{Op, binary, one};
use crate::attributes::Attributes;
use crate::plan::Kernel;

pub(super) const OPS: &[Op] = &[("MatMul", 2, |_| binary(matmul)), ("Gemm", 3, gemm)];

pub(crate) fn matmul(a: &Tensor, b: &Tensor) -> Result<Tensor> {
    if a.dtype().is_float() {
        return a.matmul(b);
    }
    // Floats would round large integers, so these are multiplied out and summed.
    let rows = if a.rank() == 1 { a.unsqueeze(0)? } else { a.clone() };
    let columns = if b.rank() == 1 { b.unsqueeze(1)? } else { b.clone() };
    let columns = columns.broadcast_to(columns.meta().shape.with(columns.rank().max(2) - 2, rows.size(-1)?))?;
    let mut sums = rows.unsqueeze(-1)?.mul(&columns.unsqueeze(-3)?)?.sum(-2)?.cast(a.dtype())?;
    if a.rank() == 1 {
        sums = sums.squeeze(-2)?;
    }
    if b.rank() == 1 { sums.squeeze(-1) } else { Ok(sums) }
}

#[derive(Clone, Copy)]
pub(crate) struct Gemm {
    pub(crate) alpha: f64,
    pub(crate) beta: f64,
    pub(crate) transposes_a: bool,
    pub(crate) transposes_b: bool,
}

impl Gemm {
    pub(crate) fn new(attributes: &Attributes) -> Result<Self> {
        Ok(Self {
            alpha: attributes.float_or("alpha", 1.0)?,
            beta: attributes.float_or("beta", 1.0)?,
            transposes_a: attributes.flag("transA", false)?,
            transposes_b: attributes.flag("transB", false)?,
        })
    }
}

fn gemm(attributes: &Attributes) -> Result<Kernel> {
    let gemm = Gemm::new(attributes)?;
    let matrix = |x: Tensor, is_transposed: bool| if is_transposed && x.rank() > 1 { x.t() } else { Ok(x) };
    one(move |inputs| {
        let a = matrix(inputs.get(0)?, gemm.transposes_a)?;
        let b = matrix(inputs.get(1)?, gemm.transposes_b)?;
        let c = inputs.maybe(2)?.filter(|_| gemm.beta != 0.0);
        let product = matmul(&a, &b)?;
        let is_scaled = gemm.alpha != 1.0 || gemm.beta != 1.0;
        let dtype = if is_scaled && !a.dtype().is_float() { DType::F64 } else { a.dtype() };
        let scale = |x: &Tensor, factor: f64| if factor == 1.0 { x.cast(dtype) } else { x.cast(dtype)?.mul(factor) };
        let mut sum = scale(&product, gemm.alpha)?;
        if let Some(c) = c {
            sum = sum.add(&scale(&c, gemm.beta)?.broadcast_to(sum.shape())?)?;
        }
        sum.cast(a.dtype())
    })
}
