//! Floats times a weight in blocks.

use sinew_ops_core::elementwise::Formula;
use sinew_ops_core::fusion::Epilogue;
use sinew_ops_core::{Keep, Result, Tensor};

use super::dynamic::MAX_GROUP_SUM;
use super::linears::{NarrowWeight, narrow_linears};
use crate::BlockWeight;
use crate::block_weight::BLOCK;

/// What a block's largest sum of four is scaled to. Rounding adds up to a half to each of them.
pub(crate) const LARGEST_SUM: f32 = MAX_GROUP_SUM - 2.0;

/// `x · weightᵀ` and its epilogue, for float `x` of `[…, inputs]`.
///
/// Each 32 elements of a row are rounded to bytes with a scale of their own, so the few huge activations of a language
/// model cost only their neighbours precision. The scale is as fine as AVX2's fastest instructions allow without
/// saturating. A row's result depends on no other row, and is NaN if the row isn't finite. Derivatives pass straight
/// through the rounding.
///
/// ```
/// use sinew_quant::ops::fusion::Epilogue;
/// use sinew_quant::{Bits, BlockWeight, Tensor, block_linear, cpu};
///
/// let weight = BlockWeight::new(&Tensor::new([[1.0f32, -1.0], [0.2, 0.4]], cpu())?, Bits::Eight)?;
/// let y = block_linear(&Tensor::new([0.5f32, 2.0], cpu())?, &weight, Epilogue::new())?;
/// assert_eq!(format!("{y:.1}"), "[-1.5, 0.9]");
/// # Ok::<(), sinew_quant::Error>(())
/// ```
pub fn block_linear(x: &Tensor, weight: &BlockWeight, epilogue: Epilogue<'_>) -> Result<Tensor> {
    Ok(narrow_linears(x, &[(NarrowWeight::Blocks(weight), epilogue)])?.remove(0))
}

/// `x` as the kernel rounds it, with the derivatives of `x`.
pub(super) fn rounded(x: &Tensor) -> Result<Tensor> {
    static ROUND: Formula<3> = Formula::new("block_linear", ["x", "still", "largest"], |[x, still, largest]| {
        let scale = (largest / f64::from(LARGEST_SUM)).max(f64::from(f32::MIN_POSITIVE));
        [(still * (1.0 / scale)).round() * scale + (x - still)]
    });
    let width = x.size(-1)?;
    let (rows, padded_width) = (x.len() / width, width.next_multiple_of(BLOCK));
    let padded = x.widen()?.reshape([rows, width])?.pad([(0, 0), (0, padded_width - width)], 0)?;
    // The four numbers that AVX2 adds in 16 bits lie along the middle axis.
    let blocks = padded.reshape([padded.len() / BLOCK, 2, 4, 4])?;
    let still = blocks.stop_gradient()?;
    let sums = still.relu()?.sum(Keep(2))?.maximum(&still.neg()?.relu()?.sum(Keep(2))?)?;
    let largest = sums.max(Keep([1, 3]))?;
    let blocks = ROUND.apply([&blocks, &still, &largest].map(Into::into))?;
    blocks.reshape([rows, padded_width])?.narrow(1, 0, width)?.reshape(x.shape())?.cast(x.dtype())
}
