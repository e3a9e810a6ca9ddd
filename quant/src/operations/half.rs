//! Wide activations times a half-precision weight.

use sinew_ops_core::fusion::Epilogue;
use sinew_ops_core::{Result, Tensor};

use super::linears::{NarrowWeight, narrow_linears};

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
    Ok(narrow_linears(x, &[(NarrowWeight::Half(weight), epilogue)])?.remove(0))
}
