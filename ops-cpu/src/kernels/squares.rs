//! Sums of squares that stay in range, in one pass. The others are left to the decomposition, which scales them.

use sinew_ops_core::extend::Meta;
use sinew_ops_core::internal::primitives::Squares;
use sinew_ops_core::{DType, Tensor};

use super::{Outputs, one};

pub(super) fn squares(op: &Squares, inputs: &[&Tensor], _: &[Meta]) -> Outputs {
    let x = inputs[0];
    let smallest_normal = match x.dtype() {
        DType::F32 => f32::MIN_POSITIVE.into(),
        DType::F64 => f64::MIN_POSITIVE,
        _ => return Ok(None),
    };
    let factor = Tensor::ones([], x.dtype(), x.device())?;
    let sums = op.sums(x, &factor)?;
    // From here on, the squares that underflowed are less than a rounding of their sum.
    let trusted = smallest_normal * op.sum.count(x.shape()) as f64..f64::INFINITY;
    if !sums.cast(DType::F64)?.to_vec::<f64>()?.iter().all(|sum| trusted.contains(sum)) {
        return Ok(None);
    }
    one(op.finish(&sums, &factor)?)
}
