//! Dynamic quantization: int8 weights, and inputs that are rounded as they come, so that nothing is calibrated.

use sinew_ops_core::elementwise::Formula;
use sinew_ops_core::fusion::Epilogue;
use sinew_ops_core::{DType, Error, Keep, Result, Tensor};
use sinew_ops_cpu::toolkit::{Buffer, for_each, release_pages};
use sinew_ops_cpu::{cpu, vectorize};

use super::linears::{NarrowWeight, narrow_linears};

/// The most that the positive or the negative weights of a [`headroom`] group may add up to: 255 times this fits `i16`.
pub(crate) const MAX_GROUP_SUM: f32 = 128.0;

/// The `i8` values and the `f32` scales that [`dynamic_linear`] takes for a weight of `[outputs, inputs]`.
///
/// Each output has a scale of its own. It is as fine as AVX2's fastest instructions allow without saturating, which
/// leaves a little over seven bits. A weight that isn't finite is an error.
pub fn dynamic_weight(weight: &Tensor) -> Result<[Tensor; 2]> {
    const OP: &str = "dynamic_weight";
    weight.meta().expect_float(OP, "weight")?;
    let &[outputs, inputs @ (1..)] = weight.shape() else {
        return Err(Error::argument(OP, "weight", "shape [outputs, inputs] with at least one input", weight.shape()));
    };
    let floats = weight.to_device(cpu())?.cast(DType::F32)?.contiguous()?;
    let mut values = Buffer::<i8>::new(weight.len())?;
    let mut scales = vec![0.0; outputs];
    let rows = floats.as_slice::<f32>()?.chunks_exact(inputs).zip(values.chunks_exact_mut(inputs));
    for_each(rows.zip(&mut scales), |((row, values), scale)| *scale = vectorize!(_ => round_row(row, values)));
    release_pages(weight);
    if let Some(row) = scales.iter().position(|scale| !scale.is_finite()) {
        return Err(Error::argument(OP, "weight", "finite values", format_args!("another in row {row}")));
    }
    let values = values.into_tensor(weight.shape())?.to_device(weight.device())?;
    Ok([values, Tensor::from_vec(scales, [outputs], weight.device())?])
}

/// Returns the scale.
#[inline(always)]
fn round_row(row: &[f32], values: &mut [i8]) -> f32 {
    // The bits of magnitudes are ordered as they are, with NaN on top.
    let largest = f32::from_bits(row.iter().fold(0, |largest, weight| largest.max(weight.abs().to_bits())));
    if !largest.is_finite() {
        return largest;
    }
    // Rounding adds up to a half to each of a group's four weights.
    let scale = (largest / 127.0).max(headroom(row) / (MAX_GROUP_SUM - 2.0)).max(f32::MIN_POSITIVE);
    for (value, weight) in values.iter_mut().zip(row) {
        *value = (weight / scale).round_ties_even() as i8;
    }
    scale
}

/// The largest sum of the positive, or of the negative, weights among any four that AVX2 adds in 16 bits: out of each
/// eight, those at 0, 1, 4 and 5, and the others.
#[inline(always)]
pub(crate) fn headroom<T: Copy + Default + Into<f32>>(row: &[T]) -> f32 {
    let (octets, rest) = row.as_chunks::<8>();
    let last: [T; 8] = std::array::from_fn(|at| rest.get(at).copied().unwrap_or_default());
    let mut largest = [0.0f32; 4];
    for octet in octets.iter().chain([&last]) {
        let weights = octet.map(Into::<f32>::into);
        for (group, largest) in largest.iter_mut().enumerate() {
            let sign = if group < 2 { 1.0 } else { -1.0 };
            let sum: f32 = [0, 1, 4, 5].iter().map(|at| (sign * weights[at + group % 2 * 2]).max(0.0)).sum();
            *largest = largest.max(sum);
        }
    }
    largest.into_iter().fold(0.0, f32::max)
}

/// `x · weightᵀ` and its epilogue, for float `x` of `[…, inputs]` and an `i8` weight of `[outputs, inputs]`, whose scales
/// are the epilogue's.
///
/// Each row of `x` is rounded to 256 levels between its own least and greatest element, so its result doesn't depend on
/// the other rows. The sums are exact for any weight. A row that isn't finite gives NaN. Derivatives pass straight
/// through the rounding.
///
/// ```
/// use sinew_quant::ops::fusion::Epilogue;
/// use sinew_quant::{Tensor, cpu, dynamic_linear, dynamic_weight};
///
/// let [weight, scales] = dynamic_weight(&Tensor::new([[1.0f32, -1.0], [0.2, 0.4]], cpu())?)?;
/// let y = dynamic_linear(&Tensor::new([0.5f32, 2.0], cpu())?, &weight, Epilogue::new().scale(&scales))?;
/// assert_eq!(format!("{y:.1}"), "[-1.5, 0.9]");
/// # Ok::<(), sinew_quant::Error>(())
/// ```
pub fn dynamic_linear(x: &Tensor, weight: &Tensor, epilogue: Epilogue<'_>) -> Result<Tensor> {
    Ok(narrow_linears(x, &[(NarrowWeight::Rows(weight), epilogue)])?.remove(0))
}

/// `x` as the kernel rounds it, with the derivatives of `x`.
pub(super) fn rounded(x: &Tensor) -> Result<Tensor> {
    static ROUND: Formula<4> =
        Formula::new("dynamic_linear", ["x", "still", "low", "high"], |[x, still, low, high]| {
            let step = ((high - low) / 255.0).max(f64::from(f32::MIN_POSITIVE));
            [((still - low) * (1.0 / step)).round() * step + low + (x - still)]
        });
    let still = x.stop_gradient()?;
    let (low, high) = (still.min(Keep(-1))?, still.max(Keep(-1))?);
    ROUND.apply([x, &still, &low, &high].map(Into::into))
}
