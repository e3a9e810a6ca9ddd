//! The vjp of an op on `f16` values, with cotangents in `f32`. `bf16` has the range of `f32`, and needs none of this.

use crate::extend::{Call, Derivatives, Meta, Primitive};
use crate::internal::{Recorder, Tape};
use crate::tape::like_cotangent;
use crate::{DType, Result, Tensor};

pub(crate) fn cotangent_dtype(value: DType) -> DType {
    if value == DType::F16 { DType::F32 } else { value }
}

pub(crate) fn cotangent_meta(value: &Meta) -> Meta {
    value.with_dtype(cotangent_dtype(value.dtype))
}

/// An `f16` tensor in `f32`, and any other as it is.
pub fn widen_f16(x: &Tensor) -> Result<Tensor> {
    if x.dtype() == DType::F16 { x.cast(DType::F32) } else { Ok(x.clone()) }
}

/// The op's own rule, on `f32` copies of the call if it takes those. Otherwise the cotangents are rounded for it.
pub(crate) fn by_casting(
    op: &dyn Primitive,
    call: &Call<'_>,
    cotangents: &[Option<Tensor>],
    wanted: &[bool],
) -> Result<Derivatives> {
    if takes_f32(op, call) {
        let widen = |tensors: &[Tensor]| tensors.iter().map(like_cotangent).collect::<Result<Vec<_>>>();
        return op.vjp(&Call { inputs: &widen(call.inputs)?, outputs: &widen(call.outputs)? }, cotangents, wanted);
    }
    let round =
        |(cotangent, y): (&Option<Tensor>, &Tensor)| cotangent.as_ref().map(|dy| dy.cast(y.dtype())).transpose();
    let cotangents = cotangents.iter().zip(call.outputs).map(round).collect::<Result<Vec<_>>>()?;
    op.vjp(call, &cotangents, wanted)?.iter().map(|dx| dx.as_ref().map(widen_f16).transpose()).collect()
}

fn takes_f32(op: &dyn Primitive, call: &Call<'_>) -> bool {
    let metas = |tensors: &[Tensor]| tensors.iter().map(|x| cotangent_meta(x.meta())).collect::<Vec<_>>();
    op.may_widen() && op.infer(&Vec::from_iter(&metas(call.inputs))).is_ok_and(|outputs| outputs == metas(call.outputs))
}

/// The vjp of an op that wraps a function: `pull` is applied to a new recording of its decomposition.
pub fn vjp_by_replay(
    op: &dyn Primitive,
    call: &Call<'_>,
    wanted: &[bool],
    pull: impl FnOnce(Tape) -> Result<Derivatives>,
) -> Result<Derivatives> {
    let mut recorder = Recorder::new(op.name());
    let watch = |(input, &wanted): (&Tensor, _)| if wanted { recorder.watch(input) } else { input.clone() };
    let inputs: Vec<_> = call.inputs.iter().zip(wanted).map(watch).collect();
    let (_, tape) = recorder.finish(&op.decompose(&Vec::from_iter(&inputs))?);
    let mut gradients = pull(tape)?.into_iter();
    Ok(wanted.iter().map(|&wanted| if wanted { gradients.next().flatten() } else { None }).collect())
}
