//! Ops on `f16` and `bf16` that have no kernel of their own: widen the inputs, run in `f32`, and round the outputs.

use crate::extend::{Meta, Primitive, apply};
use crate::{DType, Result, Tensor};

/// Whether some input is in half precision, and the op would take it as `f32`. An element-wise program would not.
pub(crate) fn suits(op: &dyn Primitive, inputs: &[&Tensor]) -> bool {
    inputs.iter().any(|input| input.dtype().is_half()) && op.may_widen() && {
        let metas: Vec<Meta> = inputs.iter().map(|x| x.meta().with_dtype(x.dtype().computed_in())).collect();
        op.infer(&metas.iter().collect::<Vec<_>>()).is_ok()
    }
}

#[cold]
pub(crate) fn run(op: &dyn Primitive, inputs: &[&Tensor], outputs: &[Meta]) -> Result<Vec<Tensor>> {
    around(inputs, outputs, &|wide| apply(op, wide))
}

/// The [decomposition](Primitive::decompose) of `op`, for a transform that lacks a rule. Like [`apply`], it computes
/// half-precision inputs in `f32`.
pub fn decompose(op: &dyn Primitive, inputs: &[&Tensor]) -> Result<Vec<Tensor>> {
    if !suits(op, inputs) {
        return op.decompose(inputs);
    }
    let outputs = op.infer(&inputs.iter().map(|input| input.meta()).collect::<Vec<_>>())?;
    around(inputs, &outputs, &|wide| op.decompose(wide))
}

type Compute<'a> = dyn Fn(&[&Tensor]) -> Result<Vec<Tensor>> + 'a;

fn around(inputs: &[&Tensor], outputs: &[Meta], compute: &Compute<'_>) -> Result<Vec<Tensor>> {
    let wide = inputs.iter().map(|input| input.widen()).collect::<Result<Vec<_>>>()?;
    let results = compute(&wide.iter().collect::<Vec<_>>())?;
    drop(wide);
    results.into_iter().zip(outputs).map(|(result, output)| result.cast(output.dtype)).collect()
}

/// # Half precision
impl Tensor {
    /// This tensor as `f32` if it is `f16` or `bf16`, and otherwise unchanged. Each op rounds its result, so widen
    /// first where several in a row should round only once.
    pub fn widen(&self) -> Result<Self> {
        if self.dtype().is_half() { self.cast(DType::F32) } else { Ok(self.clone()) }
    }
}
