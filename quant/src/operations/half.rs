//! Wide activations times a half-precision weight.

use sinew_ops_core::extend::{Meta, Primitive, apply_one};
use sinew_ops_core::fusion::Epilogue;
use sinew_ops_core::{Error, Result, Tensor};
use smallvec::SmallVec;

use super::narrow;
use crate::kernels;

/// `x · weightᵀ` and its epilogue, for float `x` of `[…, inputs]` and a `bf16` or `f16` weight of `[outputs, inputs]`.
///
/// It is [`Tensor::linear_with`] of the weight in the dtype of `x`, but for `f32` on the CPU no such copy is made. Up to
/// 24 rows read the weight as it is stored, and sum in another order than more rows do.
///
/// ```
/// use sinew_quant::ops::fusion::Epilogue;
/// use sinew_quant::{DType, Tensor, cpu, half_linear};
///
/// let weight = Tensor::new([[1.0f32, -1.0], [0.25, 0.5]], cpu())?.cast(DType::BF16)?;
/// let y = half_linear(&Tensor::new([0.5f32, 2.0], cpu())?, &weight, Epilogue::new())?;
/// assert_eq!(y.to_vec::<f32>()?, [-1.5, 1.125]);
/// # Ok::<(), sinew_quant::Error>(())
/// ```
pub fn half_linear(x: &Tensor, weight: &Tensor, epilogue: Epilogue<'_>) -> Result<Tensor> {
    let inputs: SmallVec<[_; 5]> = [x, weight].into_iter().chain(epilogue.terms()).collect();
    apply_one(&HalfLinear(epilogue.steps()), &inputs)
}

/// Takes `x`, the weight and the terms of its epilogue.
#[derive(Clone, Debug, PartialEq)]
struct HalfLinear(Epilogue<'static, ()>);

impl Primitive for HalfLinear {
    fn name(&self) -> &'static str {
        "half_linear"
    }

    fn infer(&self, inputs: &[&Meta]) -> Result<Vec<Meta>> {
        let name = self.name();
        let (x, weight) = (inputs[0], inputs[1]);
        x.expect_float(name, "x")?;
        let Some(&width @ 1..) = x.shape.last() else {
            return Err(Error::argument(name, "x", "rows of at least one number", x));
        };
        match weight.shape[..] {
            [outputs, count] if count == width && weight.dtype.is_half() => {
                narrow::infer(name, x, outputs, self.0.with_terms(inputs[2..].iter().copied()))
            }
            _ => Err(Error::argument(name, "weight", format_args!("bf16 or f16 of [outputs, {width}]"), weight)),
        }
    }

    fn kernel(&self, inputs: &[&Tensor], outputs: &[Meta]) -> Result<Option<Vec<Tensor>>> {
        let epilogue = self.0.with_terms(inputs[2..].iter().copied());
        narrow::run(inputs[0], epilogue, |epilogue| kernels::half_linear(inputs[0], inputs[1], epilogue, &outputs[0]))
    }

    fn decompose(&self, inputs: &[&Tensor]) -> Result<Vec<Tensor>> {
        let x = inputs[0];
        Ok(vec![x.linear_with(&inputs[1].cast(x.dtype())?, self.0.with_terms(inputs[2..].iter().copied()))?])
    }

    fn batch(&self, inputs: &[&Tensor], mapped: &[bool]) -> Result<Vec<Tensor>> {
        narrow::batch(self, self.0, inputs, mapped)
    }
}
