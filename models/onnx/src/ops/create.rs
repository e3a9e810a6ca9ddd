//! Tensors from a few numbers, and random ones.

use sinew_layers::cpu;
use sinew_ops_core::{DType, Error, Result, Tensor};

use super::{Op, dims, one, sizes};
use crate::attributes::{Attributes, missing};
use crate::import;
use crate::plan::Kernel;
use crate::run::Inputs;

pub(super) const OPS: &[Op] = &[
    ("ConstantOfShape", 1, constant_of_shape),
    ("Range", 3, |attributes| {
        attributes.ignore(&["stash_type"]);
        one(range)
    }),
    ("EyeLike", 1, eye_like),
    ("RandomNormal", 0, |attributes| random(attributes, true)),
    ("RandomNormalLike", 1, |attributes| random(attributes, true)),
    ("RandomUniform", 0, |attributes| random(attributes, false)),
    ("RandomUniformLike", 1, |attributes| random(attributes, false)),
];

fn constant_of_shape(attributes: &Attributes) -> Result<Kernel> {
    let value = match attributes.tensor("value")? {
        Some(stored) => import::tensor::read(stored, None)?.reshape([0usize; 0])?,
        None => Tensor::new(0f32, cpu())?,
    };
    one(move |inputs| value.broadcast_to(sizes("shape", &inputs.ints(0)?)?))
}

fn range(inputs: &Inputs) -> Result<Tensor> {
    let dtype = inputs.get(0)?.dtype();
    if !dtype.is_float() {
        return Tensor::arange(inputs.int(0)?, inputs.int(1)?, inputs.int(2)?, dtype, inputs.device());
    }
    let ([start], [limit], [step]) = (&inputs.floats(0)?[..], &inputs.floats(1)?[..], &inputs.floats(2)?[..]) else {
        return Err(Error::invalid("the start, the limit and the step must be single numbers"));
    };
    let count = ((limit - start) / step).ceil();
    if !count.is_finite() {
        return Err(Error::invalid(format!("steps of {step} do not lead from {start} to {limit}")));
    }
    Tensor::iota(count as usize, inputs.device())?.cast(DType::F64)?.mul(*step)?.add(*start)?.cast(dtype)
}

fn eye_like(attributes: &Attributes) -> Result<Kernel> {
    let dtype = attributes.dtype("dtype")?;
    let diagonal = attributes.int_or("k", 0)?;
    one(move |inputs| {
        let x = inputs.get(0)?;
        let [rows, columns] = dims(&x)?;
        let wanted = Tensor::iota(rows, x.device())?.add(diagonal)?.unsqueeze(1)?;
        Tensor::iota(columns, x.device())?.eq(&wanted)?.cast(dtype.unwrap_or(x.dtype()))
    })
}

fn random(attributes: &Attributes, is_normal: bool) -> Result<Kernel> {
    let dtype = attributes.dtype("dtype")?;
    let shape = attributes.ints("shape")?;
    let seed = attributes.float_or("seed", 0.0)?.to_bits();
    let offset = attributes.float_or(if is_normal { "mean" } else { "low" }, 0.0)?;
    let scale = if is_normal { attributes.float_or("scale", 1.0)? } else { attributes.float_or("high", 1.0)? - offset };
    one(move |inputs| {
        let like = inputs.maybe(0)?;
        let dtype = dtype.or(like.as_ref().map(Tensor::dtype)).unwrap_or(DType::F32);
        let shape = match &like {
            Some(like) => like.shape().to_vec(),
            None => sizes("shape", shape.as_ref().ok_or_else(|| missing("shape"))?)?,
        };
        let key = inputs.key(seed)?;
        let numbers = if is_normal { key.normal(shape, dtype)? } else { key.uniform(shape, dtype)? };
        formula!(|x, scale, offset| x * scale + offset; &numbers, scale, offset)
    })
}
