//! Wide activations times a half-precision weight.

use sinew_ops_core::fusion::Epilogue;
use sinew_ops_core::{DType, Result, Tensor};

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

/// [`half_linear`] for a `bf16` weight, with `x` rounded to `bf16` too. The sums and the result keep their precision.
///
/// AMD's processors from Zen 4 on multiply many rows so up to twice as fast, and take subnormal numbers for zero.
/// Elsewhere it is as fast as `half_linear`. Derivatives pass straight through the rounding.
///
/// ```
/// use sinew_quant::ops::fusion::Epilogue;
/// use sinew_quant::{DType, Tensor, bf16_linear, cpu};
///
/// let weight = Tensor::new([[1.0f32, -1.0], [0.25, 0.5]], cpu())?.cast(DType::BF16)?;
/// let y = bf16_linear(&Tensor::new([0.5f32, 2.001], cpu())?, &weight, Epilogue::new())?;
/// assert_eq!(y.to_vec::<f32>()?, [-1.5, 1.125]);
/// # Ok::<(), sinew_quant::Error>(())
/// ```
pub fn bf16_linear(x: &Tensor, weight: &Tensor, epilogue: Epilogue<'_>) -> Result<Tensor> {
    Ok(narrow_linears(x, &[(NarrowWeight::Bf16(weight), epilogue)])?.remove(0))
}

/// `x` rounded to `bf16`, with the derivatives of `x`.
pub(super) fn rounded(x: &Tensor) -> Result<Tensor> {
    let still = x.stop_gradient()?;
    // An infinity less itself would be NaN.
    let carrier = still.is_finite()?.select(&x.sub(&still)?, 0)?;
    still.cast(DType::BF16)?.cast(x.dtype())?.add(&carrier)
}
